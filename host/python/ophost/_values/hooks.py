"""How a lower part of the package calls a higher one, which `ophost/__init__.py` installs."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

_Part = TypeVar("_Part")


class Hook(Generic[_Part]):
    _part: _Part | None = None

    def install(self, part: _Part) -> None:
        self._part = part

    def install_on_first_use(self, load: Callable[[], _Part]) -> None:
        self._load = load

    def get(self) -> _Part:
        if self._part is None:
            self._part = self._load()
        return self._part


class Composition(Protocol):
    """What layers add to ops and symbols. They may put a mark on a symbol, which only they read."""

    def chain(self, first: Any, second: Any) -> Any:
        """`first >> second`"""

    def as_function(self, symbol: Any) -> Callable[..., Any]:
        """What calling a symbol that depends on placeholders does."""

    def pass_marks(self, node: Any, outputs: Sequence[Any]) -> None:
        """Marks the outputs of a new node that uses a marked symbol, or refuses the node."""

    def check_index(self, symbol: Any, key: Any) -> None:
        """May refuse `symbol[key]` for a marked symbol."""


composition: Hook[Composition] = Hook()


class Chainable:
    """`f >> g` is a layer that applies f, and then g."""

    __slots__ = ()

    def __rshift__(self, other: Any) -> Any:
        return composition.get().chain(self, other)

    def __rrshift__(self, other: Any) -> Any:
        return composition.get().chain(other, self)
