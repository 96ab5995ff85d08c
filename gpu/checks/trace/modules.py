"""Pairs the module calls of two tapes: by path, allowing for a wrapper around a model and for renumbered layers."""

from collections import defaultdict
from difflib import SequenceMatcher
from typing import Any

from ulpscope.gpu.checks.trace.tape import Call, Root, Tape


class _Tree:
    def __init__(self, root: Root) -> None:
        self.modules = root.modules
        self.children: dict[str, dict[str, str]] = defaultdict(dict)  # their paths, by name
        for path in filter(None, root.modules):
            parent, _, name = path.rpartition(".")
            self.children[parent][name] = path

    def contents(self, top: str) -> set[tuple[str, type]]:
        """The class at each path below `top`."""
        found = {("", type(self.modules[top]))}
        for name, path in self.children[top].items():
            found |= {(f"{name}.{below}", kind) for below, kind in self.contents(path)}
        return found

    def signature(self, path: str) -> Any:
        """Its class, and its first weight to the precision that every dtype keeps."""
        module = self.modules[path]
        first = next((it for it in module.parameters() if it.numel() and not it.is_meta), None)
        return type(module).__name__, None if first is None else float(first.detach().flatten()[0].bfloat16())


def _tops(a: _Tree, b: _Tree) -> tuple[str, str]:
    """One model may lie inside a wrapper, as with DataParallel."""
    mine, theirs = a.contents(""), b.contents("")
    if mine == theirs:
        return "", ""
    options = [(len(mine & theirs), ("", ""))]
    for tree, other, wanted in ((a, b, theirs), (b, a, mine)):
        for path, module in tree.modules.items():
            if path and type(module) is type(other.modules[""]):
                shared = len(tree.contents(path) & wanted)
                options += [(shared, (path, "") if tree is a else ("", path))] * (2 * shared > len(wanted))
    return max(options, key=lambda option: option[0])[1]


def _pair_children(a: _Tree, b: _Tree, path: str, other: str) -> list[tuple[str, str]]:
    """Taking a layer out of a Sequential renumbers the later ones."""
    mine, theirs = a.children[path], b.children[other]
    if len(mine) == len(theirs) or not all(map(str.isdigit, (*mine, *theirs))):
        return [(mine[name], theirs[name]) for name in mine if name in theirs]
    x, y = list(mine.values()), list(theirs.values())
    blocks = SequenceMatcher(None, [*map(a.signature, x)], [*map(b.signature, y)], autojunk=False).get_opcodes()
    return [it for _, i, m, j, n in blocks if m - i == n - j for it in zip(x[i:m], y[j:n], strict=True)]


def _pair_paths(mine: Root, theirs: Root) -> dict[str, str]:
    if mine.modules == theirs.modules:
        return {path: path for path in mine.modules}
    a, b = _Tree(mine), _Tree(theirs)
    pairs = [_tops(a, b)]
    for path, other in pairs:
        pairs += _pair_children(a, b, path, other)
    return dict(pairs)


def pair_calls(a: Tape, b: Tape) -> dict[Call, Call]:
    roots = [(root, root) for root in range(len(a.roots))]
    if len(a.roots) != len(b.roots):
        mine, others = ([(root.class_name, root.size) for root in tape.roots] for tape in (a, b))
        blocks = SequenceMatcher(None, mine, others, autojunk=False).get_matching_blocks()
        roots = [(i + step, j + step) for i, j, length in blocks for step in range(length)]
    places = {(-1, ""): (-1, "")}
    for i, j in roots:
        places |= {(i, path): (j, other) for path, other in _pair_paths(a.roots[i], b.roots[j]).items()}
    theirs = {call.key: call for call in b.calls}
    counts = [{call.key[:2]: call.nth for call in tape.calls} for tape in (a, b)]
    calls = {}
    for call in a.calls:
        place = places.get((call.root, call.path), ())
        # A module that one side calls once for each row or chunk has only its first call in common with the other.
        if (other := theirs.get((*place, call.nth))) and (not call.nth or counts[0][call.key[:2]] == counts[1][place]):
            calls[call] = other
    return calls
