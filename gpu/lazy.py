"""`cached_property` without Python 3.11's lock.

That lock is one for all instances, so a thread that the engine has left behind would hold up its successor.
"""

import functools
import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property as cached_property  # noqa: TID251
else:

    def cached_property(function):
        made = functools.cached_property(function)  # noqa: TID251
        made.lock = nullcontext()
        return made
