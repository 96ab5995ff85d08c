"""The worker's side of a formula: it makes the inputs once, calls the kernel on them, and judges its results."""

import importlib.util
import sys
import types
from dataclasses import asdict
from typing import Any

from ulpscope.gpu.checks.formula.arguments import arguments_for, as_inputs, as_set, call, keywords, restored
from ulpscope.gpu.checks.formula.judge import Judge
from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.arrays import Bits, dtype_name, output_bits, to_float64, to_host, to_torch
from ulpscope.gpu.io.process.worker import Message, Worker
from ulpscope.gpu.progress import run_to_end


def _uses_torch(script: types.ModuleType) -> bool:
    names = (
        getattr(item, "__name__" if isinstance(item, types.ModuleType) else "__module__", "")
        for item in vars(script).values()
    )
    return "torch" in sys.modules and any(str(name).partition(".")[0] == "torch" for name in names)


def _for_script(array: Any, script: types.ModuleType) -> Any:
    """A saved input, in the library that the script uses."""
    if isinstance(array, int | float):
        return array
    if _uses_torch(script):
        return to_torch(array)
    return to_host(array) if importlib.util.find_spec("ml_dtypes") else array


class _Case:
    def __init__(self, request: Message, worker: Worker) -> None:
        if request["inputs"]:
            make_inputs = worker.load(request["inputs"])
            if (inputs := make_inputs(**keywords(make_inputs, request["settings"]))) is None:
                raise InputError(
                    f"{request['inputs']} returned nothing. It must return the inputs, as a dict or a tuple."
                )
        else:
            script = worker.script((request["formula"] or request["target"]).rpartition(":")[0])
            inputs = {name: _for_script(array, script) for name, array in request["arrays"].items()}
        self.inputs, self.judge = as_inputs(inputs), None
        if request["formula"]:
            formula = worker.load(request["formula"])
            self.judge = Judge(formula, arguments_for(formula, self.inputs, "formula"), request["arithmetic"])


_case: _Case


def _plain(value: object) -> object:
    return value if isinstance(value, int | float | str) else getattr(value, "__name__", None) or str(value)


def handle(request: Message, worker: Worker) -> Message:
    global _case
    if request["do"] == "list":
        parameters = as_set(worker.load(request["inputs"]), request["settings"])
        return {name: _plain(value) for name, value in parameters.items()}
    if request["do"] == "open":
        _case = _Case(request, worker)
        return {}
    if request["do"] == "call":
        notes: list[str] = []
        with restored(_case.inputs):  # a result may be one of the inputs, so it is copied first
            found = output_bits(call(worker.load(request["target"]), _case.inputs), notes)
            return {"outputs": {name: Bits(it.bits.copy(), it.dtype) for name, it in found.items()}, "notes": notes}
    assert _case.judge
    if request["do"] == "judge":
        outputs = {
            name: (to_float64(it) if isinstance(it, Bits) else it, dtype_name(it))
            for name, it in request["outputs"].items()
        }
        verdicts = run_to_end(_case.judge.judge(outputs), worker.progress)
        return {name: asdict(verdict) for name, verdict in verdicts.items()}
    if request["do"] == "terms":
        return {"found": _case.judge.terms(request["most"])}
    return {"found": _case.judge.expected(request["name"])}
