"""Everything that computes. Nothing here imports Qt.

The names in `__all__` are the public API.
"""

from typing import TYPE_CHECKING, Any

from ulpscope.gpu.analysis.report import Report
from ulpscope.gpu.errors import UlpscopeError

if TYPE_CHECKING:
    from ulpscope.gpu.api import check, compare

__all__ = ["Report", "UlpscopeError", "check", "compare"]


def __getattr__(name: str) -> Any:
    """Loaded on first use, so that the window's process stays clear of the back ends."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ulpscope.gpu import api

    return getattr(api, name)
