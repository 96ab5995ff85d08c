"""What a test or `--require` can ask of any kind of report. The user's Python imports this, so it needs no package."""

from ulpscope.gpu.errors import InputError

REQUIREMENTS = ("repeatable", "correct", "no-fault")


class Requirements:
    def _why_unmet(self, requirement: str) -> str | None:
        raise NotImplementedError

    def unmet(self, requirement: str) -> str | None:
        """Why a requirement is not shown to hold, or None if it is."""
        if requirement not in REQUIREMENTS:
            raise InputError(f"Unknown requirement {requirement!r}.", REQUIREMENTS)
        return self._why_unmet(requirement)

    def require(self, *requirements: str) -> None:
        """Raise AssertionError, with the whole report, unless each requirement is shown to hold."""
        __tracebackhide__ = True  # pytest then points at the caller
        for requirement in requirements or ("",):
            if reason := self.unmet(requirement):
                raise AssertionError(f"The requirement {requirement} is not met. {reason}\n\n{self}")
