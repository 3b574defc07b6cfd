"""The exceptions of the package."""

from collections.abc import Iterable


class Error(Exception):
    """Any failure. `code` is the host's name for its kind, such as "not found" or "cancelled"."""

    code: str = "failed"


class ArgumentError(Error, TypeError, ValueError):
    """An argument, an attribute or a Python op's result has the wrong type, shape or value."""

    code = "invalid argument"


def error_for(code: str, message: str) -> Error:
    error = ArgumentError(message) if code == ArgumentError.code else Error(message)
    error.code = code
    return error


def suggest(wanted: object, names: Iterable[str]) -> str:
    """The words to put after a name that was not found."""
    import difflib  # slow to import

    close = difflib.get_close_matches(str(wanted), list(names), n=1)
    return f' (did you mean "{close[0]}"?)' if close else ""
