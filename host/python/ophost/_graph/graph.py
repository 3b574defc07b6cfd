"""A model built from symbols."""

import contextlib
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from .._runtime.host import Host, host_or_default, runtime_of
from .._values.checks import as_list, check_device_name, check_name, count_option
from .._values.errors import ArgumentError
from .._values.paths import PathLike, absolute, encode_path
from .emitter import Emitter
from .nodes import Input, Node, common_host, node_of, used_by, walk
from .symbols import Symbol, as_symbol

Outputs: TypeAlias = Symbol | Mapping[str, Any] | Iterable[Symbol]


class Step(NamedTuple):
    """A node of a plan, or a copy between devices, whose op is "Copy"."""

    node: str
    op: str
    device: str
    source_device: str | None  # of a copy
    depth: int  # how many bodies lie around it


class Graph:
    """Named outputs, and all that they need.

    `outputs` is a dict of symbols by name. A lone symbol, or each of a list, goes by its own name,
    or else is "output", "output_1" and so on. `inputs` fixes the order of the inputs, and may add
    unused ones. `effects` are results of ops that must run although no output needs them.
    `opset` is the version of ONNX's own domain; the default is the oldest, from 21 on, that has
    each op as it is used.
    """

    def __init__(
        self,
        outputs: Outputs,
        inputs: Iterable[Symbol] | None = None,
        *,
        effects: Iterable[Symbol | Node] = (),
        name: str = "model",
        opset: int | None = None,
        host: Host | None = None,
    ) -> None:
        self.name = check_name(name)
        self._opset = count_option("opset", opset)
        self.outputs = _name_outputs(outputs)
        effects = [item if isinstance(item, Node) else as_symbol(item) for item in as_list(effects)]
        given = [item for item in (*self.outputs.values(), *effects) if isinstance(item, Symbol)]
        roots = [item for item in effects if isinstance(item, Node)]
        self._nodes = walk([*roots, *map(node_of, given)])
        used = (*given, *used_by(self._nodes))
        needed = {x for x in used if isinstance(x, Symbol) and isinstance(node_of(x), Input)}
        self.inputs = _name_inputs(needed, inputs)
        self.host = host_or_default(common_host(self._nodes, host and host_or_default(host)))

    def save(self, path: PathLike, *, external_data: bool = False) -> None:
        """Writes binary ONNX. With `external_data`, large tensors go in a file beside it."""
        encoded = encode_path(path, "the model's file")
        folder = os.path.dirname(absolute(encoded))
        with emitting(self, folder) as emitter:
            emitter.callees.check_folder(folder)
            emitter.graph.save(encoded, external_data)
        _say_what_loading_needs(emitter, os.fspath(path))

    def serialize(self) -> bytes:
        """The model as binary ONNX."""
        with emitting(self, b"") as emitter:
            data = emitter.graph.serialize()
        _say_what_loading_needs(emitter, "the model")
        return data

    def steps(self, *, device: str = "cpu") -> list[Step]:
        """What a full run does, in order, in a session with that default device."""
        with emitting(self) as emitter:
            return list(map(Step._make, emitter.graph.list_steps(check_device_name(device))))

    def __getstate__(self) -> dict[str, Any]:
        return {"_symbols": used_by(self._nodes), **vars(self)}

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {symbol.type}" for name, symbol in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"<ophost.Graph {self.name}({inputs}) -> ({outputs})>"


@contextlib.contextmanager
def emitting(graph: Graph, save_in: bytes | None = None) -> Iterator[Emitter]:
    """The graph in the host's form, in which each op's name keeps its meaning until the end."""
    with runtime_of(graph.host).lock:
        emitter = Emitter(graph.host, graph.name, save_in)
        emitter.add_model(list(graph.inputs.values()), graph.outputs, graph._nodes, graph._opset)
        yield emitter


def _name_outputs(outputs: Outputs) -> dict[str, Symbol]:
    if isinstance(outputs, Mapping):
        return {check_name(name): as_symbol(value) for name, value in outputs.items()}
    symbols = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    named = {}
    for position, symbol in enumerate(symbols):
        if not isinstance(symbol, Symbol):
            hint = "; ophost.Session opens a file" * isinstance(symbol, str | os.PathLike)
            raise ArgumentError(f"a graph is made of symbols, not {type(symbol).__name__}{hint}")
        name = symbol.name or (f"output_{position}" if position else "output")
        if name in named:
            raise ArgumentError(f'two outputs are called "{name}"; name them in a dict')
        named[name] = symbol
    return named


def _name_inputs(needed: set[Symbol], listed: Iterable[Symbol] | None) -> dict[str, Symbol]:
    if listed is None:
        listed = sorted(needed, key=lambda symbol: node_of(symbol).order)
    named: dict[str, Symbol] = {}
    for symbol in as_list(listed):
        if not isinstance(symbol, Symbol) or not isinstance(node_of(symbol), Input):
            raise ArgumentError(f"{symbol!r} is not from ophost.input()")
        if named.setdefault(str(symbol.name), symbol) is not symbol:
            raise ArgumentError(f'two inputs are called "{symbol.name}"')
    for symbol in needed.difference(named.values()):
        raise ArgumentError(f"the outputs need {symbol!r}, which is not among the inputs")
    return named


def _say_what_loading_needs(emitter: Emitter, model: str) -> None:
    for handle in emitter.changed:
        warnings.warn(
            f"{model} has the node that loads {handle!r}, but not what has changed in it since. "
            "Keep that with Session.save_state or Handle.save",
            stacklevel=3,
        )
    for op in emitter.ops.values():
        if op.library is None:
            domain = "" if op.schema.domain == "python" else f", domain={op.schema.domain!r}"
            warnings.warn(
                f"{model} names the Python op {op.schema.full_name}, but does not hold its code. "
                f"Before loading it, register the function in that process: "
                f"@ophost.op({op.schema.signature!r}{domain})",
                stacklevel=3,
            )
