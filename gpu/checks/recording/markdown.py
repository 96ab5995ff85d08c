"""The report as Markdown, for a bug report. Users' names and text never become markup."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ulpscope.gpu.analysis.verdict.ranking import NEEDS, Ranking
from ulpscope.gpu.analysis.verdict.report import VERDICTS, Report, Threshold
from ulpscope.gpu.text import printable


def _flowed(text: str) -> str:
    return printable(" ".join(text.split()))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _name(text: str) -> str:
    """In a code span, where not even a tracker's @name and #number are links."""
    text = _flowed(text) or "?"
    pad = " " * ("`" in text)
    return f"{_fence(text, 1)}{pad}{text}{pad}{_fence(text, 1)}"


def _prose(text: str) -> str:
    """A word that could be taken for markup or a link is set as a name."""
    risky = re.compile(r"[\\`*_\[\]<>&~@#$|]|://|www\.|:\w+:")

    def safe(word: str) -> str:
        name = bare if risky.search(bare := word.rstrip(".,:;")) else word
        return _name(name) + word[len(name) :] if risky.search(word) else word

    words = map(safe, re.findall(r"(?:\[\d+(?:, \d+)*\]|\S)+", _flowed(text)))  # a shape is one word
    return re.sub(r"^(\d*)([-+=.)])(?!\d)", r"\1\\\2", " ".join(words))


def _block(text: str, language: str = "text") -> str:
    return f"{_fence(text, 3)}{language}\n{printable(text.strip())}\n{_fence(text, 3)}"


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _table(rows: Sequence[Sequence[str]]) -> str:
    heading, *body = (" | ".join(_prose(cell).replace("|", "\\|") for cell in row) for row in rows)
    return "\n".join(f"| {line} |" for line in (heading, " | ".join(["---"] * len(rows[0])), *body))


def markdown(
    report: Report, environment: Mapping[str, str], threshold: Threshold | None, board: Ranking | None, command: str
) -> str:
    title = report.subject or str(report.experiment.get("workload", ""))
    parts = [f"## ulpscope report: {_name(title)}", f"**Fault:** {VERDICTS[report.fault]}."]
    remarks = [*(() if report.subject else report.heading()), *report.notes]
    parts.append(_bullets(map(_prose, remarks)))
    if report.stopped:
        parts += ["It stopped early:", _block(report.stopped)]
    for name, output in report.outputs.items():
        headline, *facts = output.lines(findings=False)
        found = [f"**{_prose(item.kind)}** ({item.strength}): {_prose(item.message)}" for item in output.findings]
        parts += [f"### {_name(name)} ({output.layout})", _prose(headline), _bullets([*map(_prose, facts), *found])]
    if threshold:
        parts += ["### Threshold", _bullets(map(_prose, threshold.lines()))]
    if board:
        rows = [board.columns(), *(row.cells() for row in board.strategies)]
        parts += [f"### Strategies ({_prose(board.label)})", _table(rows)]
        parts.append(_bullets(_prose(line) for line in (*board.refused.values(), *map(board.advice, NEEDS))))
    parts += ["### Made with", _bullets(_prose(f"{name}: {text}") for name, text in environment.items())]
    if command:
        parts += ["### To reproduce", _block(command, "sh")]
    return "\n\n".join(filter(None, parts)) + "\n"
