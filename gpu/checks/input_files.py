"""A formula's inputs as files: reads one, and says what to write where one file cannot hold them."""

import ast
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePath

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.formats import FORMATS, Array
from ulpscope.gpu.io.readers import ReadOptions, read_inputs, read_outputs
from ulpscope.gpu.request import UserRequest, split_target

_LOADERS = {
    ".npy": "np.load({})",
    ".npz": 'np.load({})["NAME"]',
    ".pt": "torch.load({})",
    ".pth": "torch.load({})",
    ".safetensors": 'safetensors.numpy.load_file({})["NAME"]',
    ".csv": 'np.loadtxt({}, DTYPE, delimiter=",")',
    ".txt": "np.loadtxt({}, DTYPE)",
}
_RAW = "np.fromfile({}, DTYPE).reshape(ROWS, COLUMNS)"


def how_to_load(paths: Sequence[str], formula: str | None, dtype: str | None = None) -> str:
    """The `inputs` function for these files, to be copied."""
    script = parts[0] if (parts := split_target(formula or "")) else "case.py"
    fmt = FORMATS.get(dtype or "") or FORMATS["float32"]
    typed = f"{'np' if fmt.in_numpy else 'ml_dtypes'}.{fmt.name}"
    takes = parameter_names(formula)
    spelt = {name.lower(): name for name in takes}
    names = [spelt.get(stem.lower(), stem) for stem in (PurePath(path).stem for path in paths)]
    names = takes if len(takes) == len(paths) and not set(takes) & set(names) else names
    loaders = (_LOADERS.get(PurePath(path).suffix.lower(), _RAW).replace("DTYPE", typed) for path in paths)
    entries = ",\n            ".join(
        f"{json.dumps(name)}: {loader.format(json.dumps(path, ensure_ascii=False))}"
        for name, loader, path in zip(names, loaders, paths, strict=True)
    )
    return (
        f"Add a function like this to {script}, with a key for each of the formula's parameters, and name it as "
        f"--inputs {script}:inputs\n\ndef inputs():\n    return {{{entries}}}"
    )


def several_inputs(paths: Sequence[str], formula: str | None, dtype: str | None = None) -> InputError:
    cause = f"--inputs takes one file or function, not {len(paths):,}."
    if any(map(split_target, paths)):
        return InputError(f"{cause} Have one function return them all, as a dict.")
    return InputError(f"{cause} {how_to_load(paths, formula, dtype)}")


def parameter_names(target: str | None) -> list[str]:
    """Of FILE.py:FUNCTION, found without running it. Empty if that takes more than reading its definition."""
    path, name = split_target(target or "") or ("", "")
    with suppress(OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        for node in reversed(ast.parse(Path(path).read_bytes()).body if Path(path).is_file() else []):
            named = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name
            found = node.value if named and isinstance(node, ast.Assign) else node
            if isinstance(found, ast.Lambda) or (isinstance(found, ast.FunctionDef) and found.name == name):
                return [item.arg for item in (*found.args.posonlyargs, *found.args.args, *found.args.kwonlyargs)]
    return []


def _is_raw(path: str) -> bool:
    try:
        read_outputs(path)
    except InputError as error:
        return "raw binary" in str(error)
    return False


class InputFile:
    def __init__(self, path: str, request: UserRequest) -> None:
        self._path, self._request = path, request
        self.notes: list[str] = []  # such as what was passed over
        self.advice = ""  # for a failure that a guess at its shape may have caused

    def read(self) -> dict[str, Array]:
        path, request = self._path, self._request
        self.notes.clear()
        try:
            arrays = read_inputs(path, request.dtype, self.notes)
        except InputError:
            if _is_raw(path):
                raise InputError(f"{path} does not say its dtype and shape. {self._how_to_load()}") from None
            raise
        if any(values.resolution or values.elided for values in arrays.values()):
            raise InputError(f"{path} is a rounded print-out. A formula needs the bits of its inputs.")
        if request.dtype and _is_raw(path):
            with suppress(InputError):  # the shape is the output's, which an input need not have
                arrays, _ = read_outputs(path, ReadOptions(request.dtype, request.shape, request.runs_axis))
            (only,) = arrays.values()
            self.notes.append(f"The input {path} is raw, and was read as {request.dtype} of shape {only.shape}.")
            self.advice = f"\n{self.notes[-1]} That may be the cause. {self._how_to_load()}"
            self.notes[-1] += " If it has more axes, give --shape." * (request.shape is None)
        return {name: values.read().reshape(values.shape) for name, values in arrays.items()}

    def _how_to_load(self) -> str:
        return how_to_load([self._path], self._request.formula, self._request.dtype)
