"""A snapshot of what is alive in a host."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Resource:
    """A live resource, as the ledger saw it."""

    id: int
    type: str
    container: str
    name: str  # its shared_name, or ""
    creator: str
    description: str
    bytes: int
    references: dict[str, int]  # by holder: "container", "session", "run", "handle", "plugin"
    holders: str  # the same in words

    def __str__(self) -> str:
        shared = f', shared as "{self.name}" in container "{self.container}"' if self.name else ""
        return f"{self.type} #{self.id} from {self.creator}{shared}; held by {self.holders}"


@dataclass(frozen=True)
class Ledger:
    """Counts, and a sequence of the live resources, oldest first. An empty ledger is false."""

    _resources: tuple[Resource, ...]
    created: int  # resources, since the host was made
    destroyed: int
    states: int  # live per-node states
    sessions: int  # live sessions, with those that direct calls keep
    libraries: int  # live generations of plugins

    def __len__(self) -> int:
        return len(self._resources)

    def __iter__(self) -> Iterator[Resource]:
        return iter(self._resources)

    def __getitem__(self, index: int) -> Resource:
        return self._resources[index]

    def __str__(self) -> str:
        return "\n".join(map(str, self._resources)) or "no live resources"


def read_ledger(fields: dict[str, Any]) -> Ledger:
    """From the extension's description."""
    items = fields.pop("resources")
    return Ledger(tuple(Resource(**item) for item in items), **fields)
