"""The C extension. Only Handle, and the public methods of Session, are for users."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeAlias, final

from ._arrays import Array
from ._attributes import Setting
from ._contract import Contract
from .symbols import Operation, Symbol
from .types import Type

VERSION: str
ARGUMENT_OPTIONAL: int
ARGUMENT_VARIADIC: int
OP_LOADS_RESOURCE: int
ATTRIBUTE_INT: int
ATTRIBUTE_FLOAT: int
ATTRIBUTE_STRING: int
ATTRIBUTE_PATH: int
ATTRIBUTE_TENSOR: int
ATTRIBUTE_INTS: int
ATTRIBUTE_FLOATS: int
ATTRIBUTE_STRINGS: int
ATTRIBUTE_GRAPH: int

# domain, op, name, inputs, outputs, attributes
_Node: TypeAlias = tuple[
    str, str, str | None, tuple[str, ...], tuple[str, ...], tuple[Setting, ...]
]
# signature, doc, gradient, whether it has an effect, kernel
_Descriptor: TypeAlias = tuple[str, str, str | None, bool, Kernel]

def exiting() -> None: ...

@final
class Host:
    def __new__(cls, threads: int, plugin_path: bytes, reload: bool, search: bool, /) -> Host: ...
    def load_plugin(self, plugin: bytes, /) -> Library: ...
    def register_plugin(
        self,
        name: str,
        domain: str,
        ops: tuple[_Descriptor, ...],
        types: tuple[tuple[str, int], ...],
        /,
    ) -> Library: ...
    def unload_plugin(self, library: Library, /) -> None: ...
    def clear_container(self, container: bytes, /) -> None: ...
    def ledger(self) -> dict[str, Any]: ...
    def load_graph(self, path: bytes, /) -> Graph: ...
    def parse_graph(self, data: bytes, is_text: bool, folder: bytes, /) -> Graph: ...
    def plan_call(self, node: _Node, is_single: bool, /) -> Plan: ...

@final
class Library:
    @property
    def path(self) -> str: ...
    @property
    def identity(self) -> int: ...
    def describe(self) -> dict[str, Any]: ...

@final
class Graph:
    def __new__(cls, host: Host, name: str, /) -> Graph: ...
    def add_input(self, name: str, type: Type, /) -> None: ...
    def add_output(self, name: str, type: Type, /) -> None: ...
    def declare(self, name: str, type: Type, /) -> None: ...
    def add_constant(self, name: str, value: Value, /) -> None: ...
    def add_parameter(self, name: str, parameter: Parameter, /) -> None: ...
    def add_node(self, node: _Node, /) -> None: ...
    def infer(self) -> dict[str, Any]: ...
    def save(self, path: bytes, external_data: bool, /) -> None: ...
    def serialize(self) -> bytes: ...

@final
class Value:
    def __new__(cls, host: Host, array: Array, /) -> Value: ...

@final
class Handle:
    _origin: Operation | None

@final
class Parameter:
    def __new__(cls, host: Host, array: Array, /) -> Parameter: ...
    def read(self) -> Array: ...
    def assign(self, array: Array, /) -> None: ...

@final
class Plan:
    def call(self, *inputs: Array | Handle | None) -> Any: ...

@final
class Kernel:
    def __new__(
        cls,
        host: Host,
        function: Callable[..., Any] | None,
        contract: Contract | None,
        always_mend: bool,
        /,
    ) -> Kernel: ...

class Op:
    def __init__(
        self, host: Host, positions: dict[str, int], plans: dict[Hashable, Plan], /
    ) -> None: ...
    def __call__(self, *arguments: Any, **keywords: Any) -> Any: ...

class Session:
    def run(
        self,
        feeds: Mapping[str, Any] | Mapping[Symbol, Any] | None = None,
        fetch: str | Symbol | Iterable[str | Symbol] | None = None,
    ) -> dict[str, Any]: ...
    def cancel(self) -> None: ...
    def _open(
        self, graph: Graph, threads: int, memory_limit: int, microseconds: int, /
    ) -> dict[str, Any]: ...
    def _remember(self, bound: dict[str, Handle], origins: dict[str, Operation], /) -> None: ...
    def _close(self) -> None: ...
