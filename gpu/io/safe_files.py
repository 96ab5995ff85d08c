"""Writes files atomically, so that a failure leaves any earlier one whole, and parses TOML within limits."""

import os
import re
import secrets
import shutil
import tomllib
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.arrays import walk
from ulpscope.gpu.io.process.signals import temporary


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder, and some file systems cannot sync one
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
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
    with atomic_write(path) as file:
        write(file)


def add_array(archive: zipfile.ZipFile, name: str, array: Array) -> None:
    """To an .npz. np.savez would take the name as a keyword, and some are its own."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, array, allow_pickle=False)


def write_npz(path: Path, arrays: Iterable[tuple[str, Array]]) -> None:
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays:
            add_array(archive, name, array)


MOST_BYTES = 200_000
# The parser's time and memory grow with the square of a key's parts. Ours have three at most.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){32}""")
_MOST_BITS = 2000  # hexadecimal can spell a number that is too long to print


def parse_toml(text: str) -> dict[str, Any]:
    """Raises ValueError."""
    if _LONG_KEY.search(text):
        raise ValueError("a key has too many parts")
    try:
        document = tomllib.loads(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if any(number.bit_length() > _MOST_BITS for number in walk(document, int)):
        raise ValueError("a number has too many digits")
    return document
