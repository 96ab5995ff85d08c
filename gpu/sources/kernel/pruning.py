"""Decides which parts of the user's source the kernel reaches, which leaves the host code out."""

from collections.abc import Iterator, Mapping

from tree_sitter import Node

from ulpscope.gpu.sources.kernel.parsing import Declaration, Source, descendants, words

_ON_DEVICE = {"__device__", "__global__", "__constant__", "__managed__", "__shared__", "constexpr"}


def names(source: Source, item: Declaration) -> set[str]:
    if item.node.type == "using_declaration":
        return words(source.of(item.node).rpartition(":")[2]) - {"using", "namespace"}
    return {source.of(node) for node in item.name_nodes}


def _is_for_host(source: Source, item: Declaration) -> bool:
    if item.node.type == "type_definition":  # the prelude has these, perhaps spelled another way
        return bool(names(source, item) & {"int64_t", "uint64_t"})
    if item.node.type not in ("function_definition", "declaration", "expression_statement", "ERROR"):
        return False
    header, shape = source.header_words(item), item.node.child_by_field_name("type")
    constant = not item.function and "const" in header and not header & {"string", "vector"}
    return not (header & _ON_DEVICE or constant or (not item.function and shape and shape.child_by_field_name("body")))


def host_members(source: Source, item: Declaration) -> Iterator[tuple[Node, Node]]:
    """A struct's functions that are not for the device, and their bodies."""
    for node in descendants(item.node):
        body, parent = node.child_by_field_name("body"), node.parent
        if node.type == "function_definition" and body and parent and parent.type == "field_declaration_list":
            start = node.prev_sibling.end_byte if node.prev_sibling else node.start_byte
            if not source.reach(source.code[start : body.start_byte]) & _ON_DEVICE:
                yield node, body


def _mentions(source: Source, item: Declaration) -> set[str]:
    """A parameter hides any global of the same name."""
    text = source.of(item.whole)
    for _, body in host_members(source, item):
        text = text.replace(source.of(body), "")
    return source.reach(text) - {parameter.name for parameter in source.parameters(item)}


def reached(source: Source, instance: str, defines: Mapping[str, object]) -> list[Declaration]:
    chosen = source.kernel(instance).declaration
    candidates = [
        item
        for item in source.declarations
        if not _is_for_host(source, item)
        and (item is chosen or not (item.function and "__global__" in source.header_words(item)))
    ]
    needed = source.reach(" ".join([instance, "std cooperative_groups nvcuda", *map(str, defines.values())]))
    kept: list[Declaration] = []
    while True:
        needed |= {word for item in kept for word in words(item.scope)}
        # What has no name to look for, such as an operator or the use of a macro, may be needed unseen.
        fresh = [
            item
            for item in candidates
            if (own := names(source, item)) & needed
            or (item.node.type != "static_assert_declaration" and all(name.startswith("operator") for name in own))
        ]
        if not fresh:
            return kept
        kept, candidates = kept + fresh, [item for item in candidates if item not in fresh]
        needed = needed.union(*(_mentions(source, item) for item in fresh))
