"""The user's Python: which one `--python` names, whether the worker can run in it, and which files are libraries."""

import os
import re
import shutil
import subprocess
import sysconfig
from functools import cache
from pathlib import Path

from ulpscope.gpu.errors import InputError

_IN_ENVIRONMENT = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe", "python", "python3")
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]), "<frozen")
_SECONDS = 30
# Python 2 gets as far as the version.
_PROBE = (
    "import sys; print('Python %d.%d' % sys.version_info[:2]); "
    "import importlib.util as util; print('NumPy %s' % bool(util.find_spec('numpy')))"
)


@cache
def is_library(path: str) -> bool:
    return path.startswith(_LIBRARIES) or not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def find_python(python: str) -> str:
    """From an interpreter's path or name, or the folder of a virtual or conda environment.

    Links are not followed, since a virtual environment is recognised by where its link lies.
    """
    path = Path(os.path.expanduser(python))  # noqa: PTH111 (pathlib's raises for an unknown user)
    if path.is_dir():
        found = next((str(path / name) for name in _IN_ENVIRONMENT if (path / name).is_file()), None)
        if not found:
            raise InputError(f"--python: the folder {python} has no bin/python, Scripts\\python.exe or python.exe.")
    elif not (found := str(path) if path.is_file() else shutil.which(path)):
        raise InputError(f"--python: {python} does not exist. Give an interpreter, or an environment's folder.")
    found = str(Path(found).absolute())
    try:
        said = subprocess.run([found, "-c", _PROBE], input=b"", capture_output=True, timeout=_SECONDS).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"--python: {found} cannot be run: {getattr(error, 'strerror', 'it hangs')}.") from error
    if not (version := re.search(rb"Python (\d+)\.(\d+)", said)):
        raise InputError(f"--python: {found} is not a working Python interpreter.")
    if tuple(map(int, version.groups())) < (3, 10):
        raise InputError(f"--python: {found} is {version[0].decode()}, and 3.10 or later is needed.")
    if b"NumPy True" not in said:
        raise InputError(f"--python: {found} has no NumPy. Install it there: {found} -m pip install numpy")
    return found


def activated(python: str) -> dict[str, str]:
    """The variables to run it with. Its own tools, and conda's DLLs on Windows, come first on PATH."""
    folder = Path(python).parent
    first = [str(each) for each in (folder, folder / "Library" / "bin", folder / "Scripts") if each.is_dir()]
    return {**os.environ, "PATH": os.pathsep.join([*first, os.environ.get("PATH", os.defpath)])}
