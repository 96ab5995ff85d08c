"""The files of the user's code behind an inquiry, so that a saved edit can be noticed."""

import os
import re
from contextlib import suppress
from pathlib import Path

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.kernel_launch import MOST_SOURCE_BYTES, read_launch
from ulpscope.gpu.request import Inquiry
from ulpscope.gpu.sources.function import split_target

_INCLUDE = re.compile(rb'#[ \t]*include[ \t]*"([^"\n]+)"')


def _with_headers(source: str) -> set[str]:
    """The window calls this on every change, so nothing is parsed. A header that is commented out counts too."""
    found, pending = {source}, [Path(source)]
    while pending:
        path = pending.pop()
        with suppress(OSError, ValueError):  # running it will say what is wrong
            usable = path.is_file() and path.stat().st_size <= MOST_SOURCE_BYTES
            for name in set(_INCLUDE.findall(path.read_bytes())) if usable else ():
                header = path.parent / name.decode(errors="replace")
                if os.path.isfile(header) and (real := str(header.resolve())) not in found:  # noqa: PTH113 (Path raises if a name is too long)
                    found.add(real)
                    pending.append(header)
    return found


def scripts_of(inquiry: Inquiry) -> set[str]:
    names = (inquiry.target, inquiry.reference, inquiry.terms)
    scripts = {parts[0] for name in names if name and (parts := split_target(name))}
    if inquiry.launch_file:
        scripts.add(inquiry.launch_file)
    with suppress(InputError):
        if launch := inquiry.kernel or (read_launch(inquiry.launch_file) if inquiry.launch_file else None):
            scripts |= _with_headers(launch.source)
    return scripts
