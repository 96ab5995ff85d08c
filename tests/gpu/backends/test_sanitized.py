"""The project's own kernels under compute-sanitizer."""

import re
import shutil
import subprocess
import sys

import pytest

import every_kernel
import lab

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer"),
]
SCRIPT = [sys.executable, every_kernel.__file__]


def sanitized(tool, subject):
    words = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *SCRIPT, subject]
    done = subprocess.run(words, capture_output=True, text=True)
    print(done.stdout[-3000:], done.stderr[-3000:])
    assert "launched:" in done.stdout
    return done


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("subject", every_kernel.SUBJECTS)
def test_the_kernels_are_clean(tool, subject):
    done = sanitized(tool, subject)
    assert done.returncode == 0 and ("SUMMARY: 0 errors" in done.stdout or "SUMMARY: 0 hazards" in done.stdout)


def test_no_kernel_is_left_out():
    sources = " ".join(path.read_text() for path in (lab.MAIN.parent / "gpu" / "kernels").rglob("*.cu*"))
    sources = re.sub(r"__launch_bounds__\(.*?\)", "", sources).replace("ULPSCOPE_ARM", "ulpscope_arm0")
    written = set(re.findall(r"__global__[^{;]*?void\s+(\w+)", sources))
    done = subprocess.run([*SCRIPT, *every_kernel.SUBJECTS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert written - set(done.stdout.split()) == {"signature"}  # which is empty, and is only compiled


def test_the_planted_race_is_caught():
    done = sanitized("racecheck", "exhibit")
    assert "Race reported" in done.stdout and "SUMMARY: 0 hazards" not in done.stdout
