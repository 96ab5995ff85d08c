"""Reads texts as runs."""

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.sources.files.options import ReadOptions
from ulpscope.gpu.sources.files.stored import Outputs


def read_texts(
    texts: list[tuple[str, str]], options: ReadOptions, typed: Outputs, notes: list[str]
) -> list[list[Outputs]]:
    if texts:
        raise InputError(f"{texts[0][0]} is text, which is not read.")
    return []
