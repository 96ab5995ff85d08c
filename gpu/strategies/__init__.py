"""The ways to add terms or claim slots, one to a file."""

from functools import cache

from ulpscope.gpu.discovery import discover
from ulpscope.gpu.strategies.base import Strategy


@cache
def strategies() -> dict[str, type[Strategy]]:
    return discover(__name__, Strategy)
