"""Probes for a usable GPU, and explains when there is none."""

import ctypes
import importlib.util
import sys
import threading
from contextlib import suppress
from functools import cache

from ulpscope.gpu.backends.base import Backend
from ulpscope.gpu.backends.source import delay_source
from ulpscope.gpu.errors import InputError

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # in CUdevice_attribute
_probing = threading.Lock()


def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def driver_version() -> int | None:
    """The newest CUDA that the NVIDIA driver supports, as 1000 × major + 10 × minor."""
    try:
        driver = _driver()
    except OSError:
        return None
    version = ctypes.c_int()
    return version.value if driver.cuDriverGetVersion(ctypes.byref(version)) == 0 else None


def _create_context() -> None:
    """The first device's, which CuPy will adopt. Any failure is left for CuPy to find and name."""
    with suppress(OSError, AttributeError):
        driver, device, context = _driver(), ctypes.c_int(), ctypes.c_void_p()
        if driver.cuInit(0) == 0 and driver.cuDeviceGet(ctypes.byref(device), 0) == 0:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), device)


@cache
def create_context_ahead() -> None:
    """On a thread, since it takes longer than importing CuPy. A library that is loaded may have chosen another GPU."""
    if importlib.util.find_spec("cupy") and not sys.modules.keys() & {"cupy", "torch", "jax"}:
        threading.Thread(target=_create_context).start()


def compute_capability() -> int | None:
    """Of the first device, such as 86. The driver is asked, since CuPy may be missing or unfit for it."""
    with suppress(OSError, AttributeError):
        driver, device, major, minor = _driver(), ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
        if not (
            driver.cuInit(0)
            or driver.cuDeviceGet(ctypes.byref(device), 0)
            or driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
            or driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
        ):
            return 10 * major.value + minor.value
    return None


def _explain(error: Exception | None, version: int) -> str:
    """With no error, CuPy is missing."""
    from ulpscope.gpu.backends.install_advice import install_advice, wrong_extra

    capability = compute_capability()
    advice = install_advice(version, capability)
    if error is None:
        return f"An NVIDIA driver is present, but CuPy is not. {advice}"
    if cause := wrong_extra(version, capability):
        return f"{cause} {advice}"
    if isinstance(error, ImportError | OSError | RuntimeError):
        cause = str(error).strip().partition("\n")[0]
        return f"CuPy or NVRTC could not be loaded ({cause}). {advice}"
    if "--gpu-architecture" in str(error):
        return f"This NVRTC is too old for the card. {advice}"
    return f"The GPU cannot be used. {error}"


def probe() -> Backend:
    with _probing:
        return _probe()


@cache
def _probe() -> Backend:
    version = driver_version()
    if version is None:
        return Backend(reason="No NVIDIA driver was found.")
    if importlib.util.find_spec("cupy") is None:
        return Backend(reason=_explain(None, version))
    create_context_ahead()
    try:
        from ulpscope.gpu.backends.device import Device

        device = Device()
        device.load(delay_source())  # shows that NVRTC and the driver agree on this GPU
    except Exception as error:  # a broken CUDA set-up fails in many ways, and the CPU still works
        return Backend(reason=_explain(error, version))
    return Backend(device)


def choose_backend(name: str) -> Backend:
    if name == "cpu":
        return Backend()
    backend = probe()
    if name == "cuda" and not backend.gpu:
        raise InputError(f"The cuda back end is not available. {backend.reason}")
    return backend
