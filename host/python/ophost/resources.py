"""A snapshot of what is alive in a host."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Resource:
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
    """It is a sequence of its resources, so an empty ledger is false."""

    resources: tuple[Resource, ...]  # oldest first
    created: int  # resources, since the host was made
    destroyed: int
    states: int  # live per-node states
    sessions: int  # live sessions, with those that direct calls keep
    libraries: int  # live generations of plugins

    @staticmethod
    def read(fields: dict[str, Any]) -> "Ledger":
        resources = tuple(
            Resource(**{**item, "references": dict(item["references"])})
            for item in fields["resources"]
        )
        return Ledger(**{**fields, "resources": resources})

    def __len__(self) -> int:
        return len(self.resources)

    def __iter__(self) -> Iterator[Resource]:
        return iter(self.resources)

    def __getitem__(self, index: int) -> Resource:
        return self.resources[index]

    def __str__(self) -> str:
        return "\n".join(map(str, self.resources)) or "no live resources"
