"""What `copy` and `pickle` need of the objects that are shared, and never copied."""

from typing import Any, Self


class Shared:
    """A copy of it is itself, as with a function or a module."""

    __slots__ = ()

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
