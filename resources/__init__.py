"""The one door to the files that ship with the program."""

from importlib.resources import files


def read_text(name: str) -> str:
    return (files(__name__) / name).read_text(encoding="utf-8")


def path(name: str) -> str:
    return str(files(__name__) / name)
