"""The project's own kernels under compute-sanitizer."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ulpscope.gpu.workloads import workloads

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.timeout(600),
    pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs compute-sanitizer"),
]


def sanitized(tool, subject):
    script = Path(__file__).with_name("every_kernel.py")
    words = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", sys.executable, script, subject]
    done = subprocess.run(words, capture_output=True, text=True)
    print(done.stdout[-3000:], done.stderr[-3000:])
    assert "launched:" in done.stdout
    return done


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("subject", [*workloads(), "summing"])
def test_the_kernels_are_clean(tool, subject):
    done = sanitized(tool, subject)
    assert done.returncode == 0 and ("SUMMARY: 0 errors" in done.stdout or "SUMMARY: 0 hazards" in done.stdout)


def test_the_planted_race_is_caught():
    done = sanitized("racecheck", "exhibit")
    assert "Race reported" in done.stdout and "SUMMARY: 0 hazards" not in done.stdout
