"""What a new user gets wrong on the command line is answered with what to do, and that then works."""

from pathlib import Path

import numpy as np
import pytest

import lab
from ulpscope.gpu.app.engine.watch_files import files_of
from ulpscope.gpu.checks.validate import make_user_request
from ulpscope.gpu.version import VERSION

CASE = """
import numpy as np

def inputs(n=8):
    return {"a": np.ones((n, n), np.float32), "b": np.ones((n, n), np.float32)}

def kernel(a, b):
    return a @ b

def formula(a, b):
    return a @ b

def rows(x):
    return x / x.sum(1, keepdims=True)

def in_place(a, b):
    a += b

def nothing():
    pass

def raises(a=0, b=0):
    return undefined
"""
FORMULA, INPUTS = "--formula case.py:formula", "--inputs case.py:inputs"


@pytest.fixture(autouse=True)
def case(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("case.py").write_text(CASE)
    a, b = np.random.default_rng(0).random((2, 6, 6), np.float32)
    for name, array in {"a": a, "b": b, "c": a @ b, "rows": a / a.sum(1, keepdims=True)}.items():
        array.tofile(f"{name}.bin")
        np.save(f"{name}.npy", array)
    np.savez("dump.npz", a=a, b=b, out=a @ b)


def test_the_version(cli, capsys):
    with pytest.raises(SystemExit) as ended:
        cli("--version")
    assert (ended.value.code, capsys.readouterr().out) == (0, f"ulpscope {VERSION}\n")


@pytest.mark.parametrize(("word", "meant"), [("chek", "check"), ("out.npy", "view out.npy")])
def test_an_unknown_command_lists_only_the_public_ones(cli, word, meant):
    status, _, err = cli(word)
    assert status == 2 and f"`ulpscope {meant}`" in err and "engine" not in err and "outline" not in err


@pytest.mark.parametrize("given", ["--inputs b.bin --inputs a.bin", "--inputs=a.bin b.bin", "--inputs a.npy b.npy"])
def test_several_input_files_get_the_function_that_loads_them(cli, given):
    line = f"compare c.bin --dtype float32 --shape 6,6 {FORMULA}"
    status, out, err = cli(f"{line} {given}")
    assert (status, out) == (2, "") and INPUTS in err
    function = err[err.index("def inputs") :]
    assert len(function.splitlines()) == 3
    Path("case.py").write_text(CASE + function.replace("ROWS, COLUMNS", "6, 6"))
    assert cli(f"{line} {INPUTS} --require no-fault")[0] == 0


def test_a_raw_input_takes_the_shape_where_that_fits(cli):
    line = "--formula case.py:rows --inputs a.bin"
    status, out, _ = cli(f"compare rows.bin --dtype float32 --shape 6,6 {line} --require no-fault")
    assert status == 0 and "a.bin is raw, and was read as float32 of shape (6, 6)" in out
    for options in ("", "--dtype float32"):
        status, _, err = cli(f"compare rows.npy {options} {line}")
        assert status == 2 and 'return {"x": np.fromfile("a.bin", np.float32).reshape(' in err


def test_one_file_may_hold_the_inputs_and_the_result(cli):
    found = lab.strict_json(cli(f"compare dump.npz {FORMULA} --inputs dump.npz --json")[1])
    assert (list(found["outputs"]), found["fault"]) == (["out"], False)


def test_no_file_is_passed_over_in_silence(cli):
    status, _, err = cli("compare c.npy --reference a.npy --reference c.npy --require correct")
    assert status == 0 and "Only c.npy is used" in err
    assert "The inputs are not used" in cli(f"compare c.npy --reference c.npy {INPUTS}")[1]


@pytest.mark.parametrize(
    ("line", "start"),
    [
        (f"check case.py:kernel --formula case.py:raises {INPUTS}", "The formula raised NameError"),
        (f"check case.py:kernel {FORMULA} --inputs case.py:raises", "case.py:raises failed while the inputs"),
        (f"check case.py:kernel --formula case.py:in_place {INPUTS}", "The formula returns no array"),
        (f"check case.py:kernel {FORMULA} --inputs case.py:nothing", "case.py:nothing returned nothing"),
        (f"check case.py:kernel {FORMULA} {INPUTS} --set m=3", "The inputs have no parameter 'm'"),
        ("check case.py:kernal", "case.py has no function 'kernal'"),
    ],
)
def test_the_kernel_is_not_blamed_for_other_code(cli, line, start):
    status, _, err = cli(line)
    assert status == 2 and err.startswith(f"ulpscope: {start}")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("check case.py:kernel", INPUTS),
        (f"compare c.npy --reference case.py:formula {INPUTS}", "use --formula"),
        (f"check case.py:in_place {INPUTS}", "return the array that it writes"),
        ("compare c.npy wide.npy", "--reference"),
    ],
)
def test_a_message_says_what_is_missing(cli, line, advice):
    np.save("wide.npy", np.load("c.npy").astype(np.float64))
    status, _, err = cli(line)
    assert status == 2 and advice in err and "TypeError" not in err


def test_a_function_in_a_package_is_checked_and_its_imports_are_watched(cli):
    files = {
        "pkg/__init__.py": "",
        "pkg/util.py": "from . import (  # a comment\n    deep as other,\n)\nSIZE = other.SIZE",
        "pkg/deep.py": "SIZE = 3",
        "pkg/ops/__init__.py": "",
        "pkg/ops/relative.py": "from ..util import SIZE\nclass Op:\n    run = lambda: [1.0] * SIZE",
        "pkg/ops/absolute.py": "import os, pkg.util\nrun = lambda: [1.0] * pkg.util.SIZE",
    }
    for name, text in {**files, "pkg/unused.py": ""}.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    for target in ("pkg/ops/relative.py:Op.run", "pkg/ops/absolute.py:run"):
        assert "(3, float64)" in cli(f"check {target} --runs 1")[1]
        watched = {Path(path).name for path in files_of(make_user_request([target]))}
        assert {"util.py", "deep.py"} < watched and "unused.py" not in watched
    Path("loose").mkdir()
    Path("loose/case.py").write_text("import pkg")
    assert "PYTHONPATH=." in cli("check loose/case.py:run")[2]
