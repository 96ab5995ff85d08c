"""What the manual shows must work, and what it lists must exist."""

import re
import shutil

import msgspec
import pytest

import lab
from ulpscope.gpu.analysis.causes import Cause
from ulpscope.gpu.recording import schema
from ulpscope.gpu.recording.reading import open_recording
from ulpscope.gpu.strategies import strategies
from ulpscope.gpu.workloads import workloads

ROOT = lab.MAIN.parent
PAGES = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md")}
COMMANDS = sorted(re.findall(r"^ulpscope ((?:run|threshold|history) .*)$", "\n".join(PAGES.values()), re.MULTILINE))


@pytest.mark.parametrize("line", COMMANDS)
def test_commands(cli, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, out, _ = cli(line)
    assert status == 0 and out


def test_the_python_example(capsys):
    exec(re.search(r"```python\n(.*?)```", PAGES["your-own-code.md"], re.DOTALL)[1], {})
    assert "Rounding, order-dependent" in capsys.readouterr().out


def test_the_tables_are_complete():
    for name, kind in strategies().items():
        assert name == "direct" or f"| `{name}` | {kind.guarantee} |" in PAGES["strategies.md"]
    for name, kind in workloads().items():
        row = next(line for line in PAGES["workloads.md"].splitlines() if line.startswith(f"| `{name}`"))
        assert row.endswith(", ".join(f"`{item.name}`" for item in kind.parameters) + " |")
    assert all(f"`{cause.value.kind}`" in PAGES["findings.md"] for cause in Cause)


def test_the_ulp_format_is_documented(tmp_path, monkeypatch):
    pages = PAGES["file-formats.md"] + PAGES["command-line.md"]
    kinds = [kind for kind in vars(schema).values() if isinstance(kind, type) and issubclass(kind, msgspec.Struct)]
    assert [name for kind in kinds for name in kind.__struct_fields__ if f"`{name}`" not in pages] == []
    shutil.copy(lab.DATA / "recordings" / "version-1.ulp", tmp_path / "results.ulp")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGES["file-formats.md"], re.DOTALL)[1], names := {})
    kept = open_recording("results.ulp").outputs[0].stats.kept
    assert names["runs"].tolist() == [run.values.tolist() for run in kept.values()]


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text(encoding="utf-8")


def test_the_launch_file_shown_is_the_example():
    shown = re.search(r"```toml\n(.*?)```", PAGES["your-own-kernel.md"], re.DOTALL)[1]
    assert shown == (ROOT / "resources" / "examples" / "convolution.toml").read_text(encoding="utf-8")
