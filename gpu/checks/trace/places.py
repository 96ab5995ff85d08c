"""Where an operator belongs: in which module call, and on which of the user's lines."""

import sys
from bisect import bisect_right
from functools import cache
from pathlib import Path
from typing import Any

import torch

from ulpscope.gpu.checks.trace.tape import Call, Source

_LIBRARIES = (Path(torch.__file__).parent, Path(__file__).parents[2])


@cache
def _is_users(filename: str) -> bool:
    path = Path(filename)
    return not any(map(path.is_relative_to, _LIBRARIES)) and "triton" not in path.parts and filename[:1] != "<"


class Places:
    def __init__(self, function: Call) -> None:
        self.call = self._function = function  # the one that is running, and the outermost
        self.frame: Any = None  # that made the running call. The frames above it stay on that call's line
        self._node_numbers: list[int] = []  # autograd's nodes up to each of these were made at that place
        self._node_places: list[tuple[Call, Source]] = []

    def users_line(self) -> Source:
        frame: Any = sys._getframe(3)  # the nearer ones are the tracer's own
        caller = self.frame
        while frame:
            if frame is caller:
                return self.call.source
            if _is_users(filename := frame.f_code.co_filename):
                return filename, frame.f_lineno
            frame = frame.f_back
        return "", 0

    def mark_nodes(self, source: Source) -> None:
        """Autograd's nodes since the last mark belong to the current call."""
        number = torch.autograd._get_sequence_nr()
        if not self._node_numbers or number > self._node_numbers[-1]:
            self._node_numbers.append(number)
            self._node_places.append((self.call, source))

    def now(self) -> tuple[Call, bool, Source]:
        """With whether this is the backward pass, where the place is that of the forward operator."""
        node = torch._C._current_autograd_node()
        if node is None or torch.is_grad_enabled() and self.call.root >= 0:  # noqa: RUF021 (checkpoints run forward)
            self.mark_nodes(source := self.users_line())
            return self.call, False, source
        at = bisect_right(self._node_numbers, node._sequence_nr())
        call, source = self._node_places[at] if at < len(self._node_places) else (self._function, ("", 0))
        return call, True, source
