"""Everything that draws. Nothing here imports CuPy, and importing this loads no Qt.

The names in `__all__` are the public API.
"""

from ulpscope.gui.showing import show

__all__ = ["show"]
