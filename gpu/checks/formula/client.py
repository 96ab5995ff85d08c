"""Runs the user's formula, inputs and kernel function together in one worker."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from ulpscope.gpu.checks.formula.verdict import Verdict
from ulpscope.gpu.checks.function import HOOKED, OBSERVED_TIME_LIMITS
from ulpscope.gpu.checks.input_files import InputFile
from ulpscope.gpu.errors import InputError, ParameterError, RunError
from ulpscope.gpu.formats import Array
from ulpscope.gpu.io.arrays import HostArray
from ulpscope.gpu.io.process.child import WorkerProcess, require_target
from ulpscope.gpu.progress import Work
from ulpscope.gpu.request import UserRequest, split_target


class UserCode:
    """`target` is the function to check, if there is one. `own_inputs` serves where the request names none."""

    def __init__(
        self, request: UserRequest, target: str | None = None, own_inputs: Callable[[], Mapping[str, Any]] | None = None
    ) -> None:
        if not (request.inputs or own_inputs):
            raise InputError("A formula needs its inputs: a file, or a function that returns them (--inputs).")
        made = request.inputs if split_target(request.inputs or "") else None
        self._functions = [name for name in (target, request.formula, made) if name]
        for name in self._functions:
            require_target(name)
        self._request, self._target, self._made, self._own_inputs = request, target, made, own_inputs
        handler = HOOKED if request.watch or request.shake else "ulpscope.gpu.checks.formula.serve"
        self._worker = WorkerProcess(Path(self._functions[0]).name, request.python, handler)
        self.close, self._opened, self._calls = self._worker.close, False, 0
        self.parameters: dict[str, bool | int | float | str] = {}  # of the inputs' function, as set
        self.notes: list[str] = []
        self._file = InputFile(request.inputs, request) if request.inputs and not made else None

    def _ask(self, do: str, during: str, **fields: Any) -> Work[Any]:
        part = "" if do == "call" else Path(self._request.formula or "").name
        try:
            if not self._opened:
                yield from self.open(dict(self._request.settings))
            return (yield from self._worker.ask({"do": do, **fields}, during, self._request.timeout, part))
        except RunError as error:
            if self._file and self._file.advice and not self._calls:
                raise RunError(f"{error}{self._file.advice}") from None
            raise

    def open(self, settings: Mapping[str, str]) -> Work[None]:
        """Make the inputs. It can be done again with other settings."""
        request, arrays = self._request, None
        if not self._made:
            arrays = self._file.read() if self._file else self._own_inputs and self._own_inputs()
        for name in self._functions:
            yield from self._worker.load(name, request.timeout)
        code = {"target": self._target, "formula": request.formula, "inputs": self._made, "settings": settings}
        how = "while the inputs were made", request.timeout, Path(self._functions[-1]).name
        listed = (yield from self._worker.ask({"do": "list", **code}, *how)) if self._made else {}
        try:
            yield from self._worker.ask(
                {"do": "open", **code, "arrays": arrays, "arithmetic": request.arithmetic}, *how
            )
        except RunError as error:
            raise ParameterError(str(error), listed) from None
        self.parameters, self._opened = listed, True

    def call(self) -> Work[dict[str, HostArray]]:
        reply = yield from self._ask("call", f"in run {self._calls + 1}", target=self._target)
        self._calls, self.notes[:] = self._calls + 1, reply["notes"]
        return {name: HostArray(array) for name, array in reply["outputs"].items()}

    def observed_call(self, during: str, **how: object) -> Work[dict[str, Any]]:
        asked = {"do": "call", "target": self._target, **how}
        return self._worker.ask(asked, during, OBSERVED_TIME_LIMITS * self._request.timeout)

    def judge(self, outputs: Mapping[str, Array]) -> Work[dict[str, Verdict]]:
        reply = yield from self._ask("judge", "while the formula was evaluated", outputs=outputs)
        verdicts = msgspec.convert(reply, dict[str, Verdict])
        remarks = self._file.notes if self._file else []
        return {name: replace(verdict, notes=(*remarks, *verdict.notes)) for name, verdict in verdicts.items()}

    def expected(self, name: str) -> Work[tuple[Array, Array]]:
        truth, allowance = (yield from self._ask("expected", "while the formula was evaluated", name=name))["found"]
        return truth, allowance

    def terms(self, most: int) -> Work[tuple[str, Array, Array] | None]:
        found = (yield from self._ask("terms", "while the formula's terms were listed", most=most))["found"]
        return (found[0], found[1], found[2]) if found else None
