"""The user's inputs as arguments of their kernel and their formula. It also runs in their own interpreter."""

import ast
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.io.arrays import SOLE_OUTPUT, flatten, library_of

Inputs = Mapping[str, Any] | tuple[Any, ...]
_BY_NAME = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
_SWITCH = {"on": True, "true": True, "yes": True, "1": True, "off": False, "false": False, "no": False, "0": False}


def as_inputs(given: Any) -> Inputs:
    """A dict goes by name, unless its names were made up when it was saved. Anything else goes in order."""
    if not isinstance(given, Mapping):
        return tuple(given) if isinstance(given, tuple | list) else (given,)
    if given and all(re.fullmatch(rf"(arr_)?\d+|{SOLE_OUTPUT}", str(name)) for name in given):
        return tuple(given[name] for name in sorted(given, key=lambda name: (len(str(name)), str(name))))
    return given


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    with suppress(TypeError, ValueError):  # a built-in function may have none
        return inspect.signature(getattr(function, "forward", function))
    return None


def arguments_for(function: Callable[..., Any], inputs: Inputs, role: str) -> Inputs:
    """Those of the inputs that the function takes: a kernel may need a block size that its formula does not."""
    if not (signature := _signature(function)):
        return inputs
    listed = ", ".join(map(str, inputs)) if isinstance(inputs, Mapping) else f"{len(inputs)} in order"
    parameters = signature.parameters.values()
    if isinstance(inputs, Mapping) and all(item.kind is not item.VAR_KEYWORD for item in parameters):
        inputs = {name: value for name, value in inputs.items() if name in signature.parameters}
    try:
        signature.bind(**inputs) if isinstance(inputs, Mapping) else signature.bind(*inputs)
    except TypeError as error:
        takes = ", ".join(signature.parameters)
        raise InputError(f"The {role} takes ({takes}), but the inputs are ({listed}): {error}.") from None
    return inputs


def _copy(array: Any) -> Any:
    return array.detach().clone() if library_of(array) == "torch" else array.copy()


@contextmanager
def restored(inputs: Inputs) -> Iterator[None]:
    """Undo what a kernel that works in place does to its inputs. It gets no copies, whose strides would differ."""
    arrays = [array for array in flatten(inputs).values() if library_of(array) in ("numpy", "cupy", "torch")]
    copies = [_copy(array) for array in arrays]
    try:
        yield
    finally:
        for array, copy in zip(arrays, copies, strict=True):
            target = array.detach() if library_of(array) == "torch" else array
            if ((target != copy) & ((target == target) | (copy == copy))).any():
                target[...] = copy


def call(kernel: Callable[..., Any], inputs: Inputs) -> Any:
    arguments = arguments_for(kernel, inputs, "function")
    return kernel(**arguments) if isinstance(arguments, Mapping) else kernel(*arguments)


def parameters_of(make_inputs: Callable[..., Any]) -> dict[str, Any]:
    """The parameters that can be set, and their defaults. One with no default has `inspect.Parameter.empty`."""
    signature = _signature(make_inputs)
    return {
        name: item.default
        for name, item in (signature.parameters if signature else {}).items()
        if item.kind in _BY_NAME
    }


def _parse(name: str, text: str, default: Any) -> Any:
    """As the type of the default."""
    text = text.strip()
    if isinstance(default, str):
        return text
    try:
        if isinstance(default, bool):
            return _SWITCH[text.lower()]
        if isinstance(default, float):
            return float(text)
        if isinstance(default, int):
            base, _, power = re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", text).partition("^")
            number = float(base) ** int(power or 1)
            return int(number) if number == int(number) else number
        if (library := type(default).__module__) == "torch":  # a dtype
            return getattr(import_module(library), text.removeprefix("torch."))
    except (KeyError, ValueError, OverflowError, ZeroDivisionError, AttributeError):
        kind = "on or off" if isinstance(default, bool) else f"of the same kind as its default, {default}"
        raise InputError(f"{name} must be {kind}, not {text!r}.") from None
    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def parameter_name(key: str) -> str:
    """Of a setting, as it was typed."""
    return key.strip().replace("-", "_")


def as_set(make_inputs: Callable[..., Any], settings: Mapping[str, str]) -> dict[str, Any]:
    """Each parameter's value, even where the settings will be refused: then it is what was typed, or empty."""
    defaults = parameters_of(make_inputs)
    values = {name: "" if value is inspect.Parameter.empty else value for name, value in defaults.items()}
    for key, text in settings.items():
        if (name := parameter_name(key)) in defaults:
            values[name] = text
            with suppress(InputError):
                values[name] = _parse(name, text, defaults[name])
    return values


def keywords(make_inputs: Callable[..., Any], settings: Mapping[str, str]) -> dict[str, Any]:
    """From the settings as they were typed."""
    defaults = parameters_of(make_inputs)
    named = {parameter_name(key): text for key, text in settings.items()}
    if unknown := [name for name in named if name not in defaults]:
        raise InputError(f"The inputs have no parameter {unknown[0]!r}.", defaults or ["none"])
    if missing := [name for name, value in defaults.items() if value is inspect.Parameter.empty and name not in named]:
        raise InputError(f"The inputs' parameter {missing[0]!r} has no default. Give it one, or set it.")
    return {name: _parse(name, text, defaults[name]) for name, text in named.items()}
