"""What Craton raises. Misuse of a Python call raises `TypeError` or `ValueError` as usual."""


class CratonError(Exception):
    """The engine has refused or failed."""

    def __init__(self, message: str, help: str | None = None) -> None:
        super().__init__(message, help)
        self.message = message
        """One line that says what and where."""
        self.help = help
        """What to do about it, if that is known."""

    def __str__(self) -> str:
        return self.message if self.help is None else f"{self.message}\nhelp: {self.help}"


class ParseError(CratonError):
    """The SQL cannot be parsed."""


class PlanError(CratonError):
    """A file, table, column or function is not there, or types, CRSs or options do not fit."""


class UnsupportedError(CratonError):
    """The query asks for what Craton cannot do."""


class ExecutionError(CratonError):
    """A value, a file, a service or a Python function is at fault."""


class MemoryLimitError(CratonError):
    """The query cannot run within `memory_limit`."""


class InternalError(CratonError):
    """Craton is at fault."""


class CratonWarning(UserWarning):
    """Data was changed in a conversion, or a result is likely not what was meant."""
