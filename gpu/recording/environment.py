"""What results were made with, as text for people: versions, the driver and the compiler's options."""

import ctypes
import sys
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from ulpscope.gpu.analysis.report import Report
from ulpscope.gpu.backends.choose import driver_version
from ulpscope.gpu.kernel_launch import KernelLaunch
from ulpscope.gpu.version import VERSION


def _driver() -> str:
    cuda = driver_version() or 0
    supported, release = f"CUDA {cuda // 1000}.{cuda % 1000 // 10}", ctypes.create_string_buffer(80)
    with suppress(OSError, AttributeError):
        nvml = ctypes.CDLL("nvml.dll" if sys.platform == "win32" else "libnvidia-ml.so.1")
        if nvml.nvmlInit_v2() == 0:
            nvml.nvmlSystemGetDriverVersion(release, len(release))
            nvml.nvmlShutdown()
    return f"{release.value.decode()}, {supported}" if release.value else supported


def _options(launch: KernelLaunch) -> tuple[str, ...]:
    """Those that bear on the arithmetic, with the defaults spelled out."""
    switches = {"fmad": launch.fma, "ftz": launch.flush_to_zero or launch.fast_math}
    stated = (f"--{name}={str(on).lower()}" for name, on in switches.items())
    return ("--std=c++17", *stated, *["--use_fast_math"] * launch.fast_math)


def environment(report: Report, launch: KernelLaunch | None) -> dict[str, str]:
    facts = {"date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC", "device": report.device}
    if report.backend == "cuda":
        from ulpscope.gpu.backends.compiler import OPTIONS, nvrtc_version

        options = _options(launch) if launch else OPTIONS
        facts |= {"driver": _driver(), "compiler": f"NVRTC {nvrtc_version()}", "options": " ".join(options)}
    return facts | {"ulpscope": VERSION, "NumPy": np.__version__}
