"""A first guess at a launch, from a kernel's signature and what its body does with each pointer."""

import re

from ulpscope.gpu.errors import InputError
from ulpscope.gpu.kernel_launch import VERSION, Argument, KernelLaunch
from ulpscope.gpu.sources.kernel.parsing import Kernel, Parameter, Source, words

_BLOCKS, _THREADS = 4, 256
_LOOPS = re.compile(r"loops?|iter|repeat|reps", re.IGNORECASE)


def _argument(source: Source, kernel: Kernel, parameter: Parameter) -> Argument:
    name, size = re.escape(parameter.name), _BLOCKS * _THREADS
    aliases = [
        source.of(item.whole)
        for item in source.declarations
        if item.node.type in ("type_definition", "alias_declaration")
        and {source.of(node) for node in item.name_nodes} & words(parameter.declared)
    ]
    declared = " ".join([parameter.declared, *aliases])
    if not re.search(r"[*\[]", declared):
        whole = not source.reach(declared) & {"float", "double", "half", "__half", "__nv_bfloat16"}
        return Argument(parameter.name, value=(1 if _LOOPS.search(parameter.name) else size) if whole else 1.0)
    subscript = rf"\b{name}\s*\[(?:[^\[\];]|\[[^;]*?\])*\]\s*"
    if re.search(rf"atomicAdd\s*\(\s*&?\s*\(?\s*{name}\b|{subscript}(\+=|\+\+)", kernel.body):
        return Argument(parameter.name, role="accumulator", shape=(size,))
    read_only = re.search(subscript, kernel.body) and not re.search(rf"{subscript}[-*/|&^]?=(?!=)", kernel.body)
    if read_only or re.match(r"[^*]*\bconst\b", parameter.declared):
        return Argument(parameter.name, role="input", shape=(size,), contents="uniform")
    return Argument(parameter.name, role="output", shape=(size,))


def prefill(source: Source, name: str | None = None) -> KernelLaunch:
    """For the named kernel, or the file's first."""
    if not source.kernels:
        raise InputError(f"{source.files[0].name} has no __global__ function.")
    kernel = source.kernel(name or next(iter(source.kernels)))
    needed = [item for item in kernel.template if "=" not in item]
    guesses = [
        "float" if words(item) & {"typename", "class"} else "false" if "bool" in item else str(_THREADS)
        for item in needed
    ]
    arguments = tuple(_argument(source, kernel, parameter) for parameter in kernel.parameters)
    used = source.reach(" ".join([kernel.body, *(item.declared for item in kernel.parameters)]))
    defines: dict[str, str | int] = {key: value for key, value in source.constants.items() if key in used}
    counters = [key for key in (*defines, *(item.name for item in arguments if not item.role)) if _LOOPS.search(key)]
    return KernelLaunch(
        version=VERSION,
        source=str(source.files[0]),
        kernel=f"{kernel.name}<{', '.join(guesses)}>" if kernel.template else kernel.name,
        grid=(_BLOCKS,),
        block=(_THREADS,),
        shared_memory=8 * _THREADS if "extern" in words(kernel.body) else 0,
        loops=counters[0] if counters else None,
        defines=defines,
        arguments=arguments,
    )
