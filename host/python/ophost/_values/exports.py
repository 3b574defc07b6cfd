"""Gives public classes their public names."""

from typing import Any


class _ModuleName(str):
    """Reads as a public module's name, but in `sys.modules` finds the module that has the source.

    A class has only `__module__` for both: tracebacks and pickles show it, and `inspect` and
    `typing` look it up.
    """

    source: str

    def __hash__(self) -> int:
        return hash(self.source)

    def __eq__(self, other: object) -> bool:
        return other == self.source or other == str(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def publish(namespace: dict[str, Any]) -> None:
    """Messages and pickles name a class by its module, so that must be one that never moves."""
    public = namespace["__name__"]
    for kind in (namespace[name] for name in namespace["__all__"]):
        if isinstance(kind, type) and kind.__module__ != public:
            name, line = _ModuleName(public), vars(kind).get("__firstlineno__")
            name.source, kind.__module__ = kind.__module__, name
            if line:  # Python 3.13 finds the source by it, and drops it with the module's name
                kind.__firstlineno__ = line  # type: ignore[attr-defined]
