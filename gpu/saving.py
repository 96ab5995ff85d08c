"""Writes a file so that a failure leaves any earlier one whole."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from ulpscope.gpu.errors import InputError


def write_whole(path: Path, write: Callable[[BinaryIO], object]) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            with (draft := Path(folder) / "draft").open("wb") as file:
                write(file)
            draft.replace(path)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
