"""Makes a copy of the user's source that NVRTC can compile, with every line where it was.

Only what the kernel reaches is kept, which leaves the host code out. Calls of atomicAdd go through a macro.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ulpscope.gpu.kernel_launch import KernelLaunch
from ulpscope.gpu.sources.kernel.parsing import DEFINE, Declaration, Source, blanked, descendants, words

_ON_DEVICE = {"__device__", "__global__", "__constant__", "__managed__", "__shared__", "constexpr"}
_CALL = re.compile(r"(?:(?<![\w>])::\s*)?\batomicAdd(?=\s*\()")
_OTHER_ATOMICS = {"atomicCAS", "atomicExch", "atomicSub", "atomicInc", "atomicDec", "atomicMin", "atomicMax", "asm"}


@dataclass(frozen=True)
class Rewritten:
    text: str  # expects the macro ULPSCOPE_ADD(result_used, address, value)
    uses_results: bool  # of some atomicAdd
    other_atomics: bool  # outside its own atomicAdd overloads
    own_add: bool
    unfilled: tuple[str, ...]  # __constant__ variables that host code would have filled


def _names(source: Source, item: Declaration) -> set[str]:
    if item.node.type == "using_declaration":
        return words(source.of(item.node).rpartition(":")[2]) - {"using", "namespace"}
    return {source.of(node) for node in item.name_nodes}


def _is_for_host(source: Source, item: Declaration) -> bool:
    if item.node.type not in ("function_definition", "declaration", "expression_statement", "ERROR"):
        return False
    header, shape = source.header_words(item), item.node.child_by_field_name("type")
    constant = not item.function and "const" in header and not header & {"string", "vector"}
    return not (header & _ON_DEVICE or constant or (not item.function and shape and shape.child_by_field_name("body")))


def _kept(source: Source, instance: str, defines: Mapping[str, object]) -> list[Declaration]:
    candidates = [item for item in source.declarations if not _is_for_host(source, item)]
    needed = source.reach(" ".join([instance, "std cooperative_groups nvcuda", *map(str, defines.values())]))
    kept: list[Declaration] = []
    while True:
        needed |= {word for item in kept for word in words(item.scope)}
        # What has no name to look for, such as an operator or the use of a macro, may be needed unseen.
        fresh = [
            item
            for item in candidates
            if (names := _names(source, item)) & needed
            or (item.node.type != "static_assert_declaration" and all(name.startswith("operator") for name in names))
        ]
        if not fresh:
            return kept
        kept, candidates = kept + fresh, [item for item in candidates if item not in fresh]
        needed |= source.reach(" ".join(source.of(item.whole) for item in fresh))


def _used_calls(source: Source, item: Declaration, adding_macros: set[str]) -> dict[int, bool]:
    """By where the function's name ends, whether each call's result is used."""
    found = {}
    for call in descendants(item.node):
        function = call.child_by_field_name("function") if call.type == "call_expression" else None
        if function and source.of(function).lstrip(": ") in {"atomicAdd", *adding_macros}:
            parent = call.parent
            discarded = parent and (
                parent.type == "expression_statement" or re.match(r"\(\s*void\s*\)", source.of(parent))
            )
            found[function.end_byte] = not discarded
    return found


def rewrite(source: Source, launch: KernelLaunch) -> Rewritten:
    source.kernel(launch.kernel)
    kept = _kept(source, launch.kernel, launch.defines)
    own = [item for item in kept if item.function and "atomicAdd" in _names(source, item)]
    adding_macros = {name for name, body in source.macros.items() if "atomicAdd" in source.reach(body)}
    edits: list[tuple[int, int, str]] = []
    used: dict[int, bool] = {}
    for item in source.declarations:
        start, end = source.start_of(item), item.whole.end_byte
        if item not in kept:
            edits.append((start, end, blanked(source.text[start:end])))
        elif item in own:
            edits.append((item.name_nodes[0].start_byte, item.name_nodes[0].end_byte, "ulpscope_own_add"))
        else:
            used |= _used_calls(source, item, adding_macros)

    # A call inside a macro counts as used if the macro's text uses it, or if any use of such a macro does.
    through_macro = any(is_used for end, is_used in used.items() if not source.code[:end].endswith("atomicAdd"))
    any_used = any(used.values())
    macros = [match.span() for match in DEFINE.finditer(source.code)]
    for call in _CALL.finditer(source.code):
        is_used = used.get(call.end())
        if macro := next((start for start, end in macros if start <= call.start() < end), None):
            before = source.code[macro : call.start()].rstrip(" \t\n\\")
            is_used = through_macro or bool(re.search(r"([=\[+*,-]|\breturn|\bif\s*\()$", before))
            any_used |= is_used
        if is_used is not None:
            edits.append(
                (
                    call.start(),
                    source.code.index("(", call.end()) + 1,
                    f"ULPSCOPE_ADD({str(is_used).lower()}, "
                    + "\n" * source.code[call.start() : source.code.index("(", call.end())].count("\n"),
                )
            )

    for match in DEFINE.finditer(source.code):
        if match[1] in launch.defines:
            edits.append((*match.span(), blanked(match[0])))
    pieces, at = [f"#define {name} {value}\n" for name, value in launch.defines.items()], 0
    for start, end, text in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if start >= at:  # else it lies within something that is gone
            pieces += [source.text[at:start], text]
            at = end
    reached = source.reach(" ".join(source.of(item.whole) for item in kept if item not in own))
    empty = [item for item in kept if "__constant__" in source.header_words(item) and "=" not in source.of(item.node)]
    return Rewritten(
        text="".join([*pieces, source.text[at:]]),
        uses_results=any_used,
        other_atomics=bool(reached & _OTHER_ATOMICS),
        own_add=bool(own),
        unfilled=tuple(name for item in empty for name in sorted(_names(source, item))),
    )
