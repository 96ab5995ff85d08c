"""Calls the user's function in the worker."""

from pathlib import Path

from ulpscope.gpu.io.arrays import HostArray
from ulpscope.gpu.io.process.child import WorkerProcess, require_target
from ulpscope.gpu.io.process.worker import Message
from ulpscope.gpu.progress import Work

HOOKED = "ulpscope.gpu.checks.watch.serve"  # the worker's handler, where kernels are to be watched or shaken
OBSERVED_TIME_LIMITS = 10  # such a call compiles each kernel again, and waits for every launch


class Function:
    """FILE.py:NAME. `python` is an interpreter or an environment's folder to run it in."""

    def __init__(self, target: str, timeout: float, python: str | None = None, hooked: bool = False) -> None:
        require_target(target)
        self._target, self._timeout, self._calls = target, timeout, 0
        self.notes: list[str] = []  # on what was passed over in its latest result
        self._worker = WorkerProcess(Path(target).name, python, *[HOOKED] * hooked)
        self.close = self._worker.close

    def call(self, advice: str = "") -> Work[dict[str, HostArray]]:
        """`advice` is what to say if it needs arguments, where giving inputs would not help."""
        if not self._calls:
            yield from self._worker.load(self._target, self._timeout)
        asked = {"target": self._target, "advice": advice}
        reply = yield from self._worker.ask(asked, f"in run {self._calls + 1}", self._timeout)
        self._calls += 1
        self.notes[:] = reply["notes"]
        return {name: HostArray(array) for name, array in reply["outputs"].items()}

    def observed_call(self, during: str, **how: object) -> Work[Message]:
        return self._worker.ask({"target": self._target, **how}, during, OBSERVED_TIME_LIMITS * self._timeout)
