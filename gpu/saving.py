"""Writes a file so that a failure, a kill or a loss of power leaves any earlier one whole."""

import os
import secrets
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.interrupts import temporary


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot sync one
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place only once all of it is on the disk."""
    target = Path(os.path.realpath(path))  # a link stays a link
    draft = target.parent / f".{target.name[:40]}.{secrets.token_hex(4)}.part"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"{path} cannot be written: it is a folder or a device.")
        with temporary(draft):
            with draft.open("xb") as file:
                with suppress(OSError):
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def write_whole(path: Path, write: Callable[[BinaryIO], object]) -> None:
    with whole_file(path) as file:
        write(file)


def add_array(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    """To an .npz. np.savez would take the name as a keyword, and some are its own."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


def write_npz(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    with whole_file(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            add_array(archive, name, array)
