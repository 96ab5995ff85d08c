"""Failures that reach the user as a sentence, never as a traceback."""

from collections.abc import Iterable, Mapping

NO_MEMORY = "This does not fit in memory. Choose a smaller size."  # what to say of a MemoryError


class UlpscopeError(Exception):
    """Something could not be done. The message names the cause."""


class InputError(UlpscopeError, ValueError):
    """A setting or a file cannot be used."""

    def __init__(self, cause: str, allowed: Iterable[str] = ()) -> None:
        self.cause, self.allowed = cause, tuple(allowed)
        super().__init__(f"{cause} Allowed: {', '.join(self.allowed)}." if self.allowed else cause)


class DeviceError(UlpscopeError):
    """CUDA failed, and its context may be unusable from here on."""


class DisplayWatchdogError(DeviceError):
    """The system ended a kernel to keep a display going."""

    def __init__(self) -> None:
        super().__init__(
            "The display watchdog ended the kernel: on a GPU that drives a display, the system allows a launch about "
            "2 s. Look for a loop that does not advance, give each launch less work, or use a GPU with no display."
        )


class TimeLimitError(UlpscopeError):
    """A run made no progress for longer than the time limit."""


class RunError(InputError):
    """One of the user's runs failed or does not fit the others. Those before it are still good."""


class ParameterError(RunError):
    """The user's inputs function failed. Other values of its `parameters` may work."""

    def __init__(self, cause: str, parameters: Mapping[str, bool | int | float | str | None]) -> None:
        super().__init__(cause)
        self.parameters = parameters
