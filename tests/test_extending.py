"""The manual's new strategy and workload, dropped into a copy of the tree with nothing else changed."""

import math
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import lab
from ulpscope.gpu.request import same_subject

ROOT = lab.MAIN.parent
PAGE = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
FILES = dict(re.findall(r"^`(gpu/\S+)`\n\n```\w+\n(.*?)```", PAGE, re.MULTILINE | re.DOTALL))


@pytest.fixture(scope="module")
def ulpscope(tmp_path_factory):
    tree = tmp_path_factory.mktemp("extended")
    for name in ("gpu", "resources"):
        shutil.copytree(ROOT / name, tree / name)
    shutil.copy(lab.MAIN, tree)
    assert len(FILES) == 4
    for name, text in FILES.items():
        with (tree / name).open("x", encoding="utf-8") as file:
            file.write(text)

    def call(line, *more):
        done = subprocess.run([sys.executable, tree / "main.py", *line.split(), *more], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return call


@pytest.mark.parametrize("line", re.findall(r"^ulpscope (.*)$", PAGE.partition("```sh")[2], re.MULTILINE))
def test_its_commands(ulpscope, backend, line):
    assert "serial64" in (printed := ulpscope(line, "--backend", backend)) or "row-sums" in printed


def test_the_sums_are_those_of_the_rows(ulpscope, backend, tmp_path):
    ulpscope("run row-sums --strategy serial64 --runs 1", "--backend", backend, "--arrays", tmp_path / "a.npz")
    matrix = np.random.default_rng(0).random((256, 500)).astype(np.float32)
    with np.load(tmp_path / "a.npz") as arrays:
        assert arrays["result"][0].tolist() == np.float32([math.fsum(row) for row in matrix]).tolist()


@pytest.mark.nvrtc
@pytest.mark.parametrize("options", ["serial64 --dtype float16", "atomic"])
def test_their_kernels_compile(ulpscope, options):
    from ulpscope.gpu.backends.nvrtc import compile_cubin

    source = ulpscope(f"run row-sums --source --strategy {options}")
    assert any(text in source for text in FILES.values()) and compile_cubin(source, "sm_90").startswith(b"\x7fELF")


def test_no_request_is_no_subject_as_in_the_first_release():
    assert same_subject(None, None) is False
