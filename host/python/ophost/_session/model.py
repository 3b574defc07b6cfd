"""What sessions are opened from: a graph of the host, and all that must go with it."""

import codecs
import os
from dataclasses import dataclass, field
from typing import Any

from .. import _native
from .._graph.emitter import HostCopy
from .._graph.graph import Graph, emitting
from .._runtime.host import Host, runtime_of
from .._runtime.ops import Definition
from .._values.errors import ArgumentError
from .._values.paths import PathLike, absolute, encode_path

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


@dataclass(eq=False)
class Model:
    """Sessions of one Model share its weights."""

    native: _native.Graph
    folder: bytes = b""  # where its relative paths start
    full_paths: dict[bytes, bytes] | None = None  # each path made absolute, once that is known
    python_ops: list[Definition] = field(default_factory=list)  # registered while it lives

    # Of one that was built from symbols:
    domains: set[str] = field(default_factory=set)  # of its ops
    names: dict[tuple[object, int], str] = field(default_factory=dict)  # by node and output
    constants: list[HostCopy] = field(default_factory=list)
    handles: dict[str, _native.Handle] = field(default_factory=dict)  # by their hidden inputs
    called_paths: dict[bytes, bytes] = field(default_factory=dict)  # of the models that it calls
    with_handles: Graph | None = None  # from which those can be written as the ops that load them

    def resolve_paths(self, description: dict[str, Any]) -> dict[bytes, bytes]:
        if self.full_paths is None:
            paths = description["paths"]
            self.full_paths = {path: absolute(os.path.join(self.folder, path)) for path in paths}
            self.full_paths |= self.called_paths
        return self.full_paths


def build_model(graph: Graph) -> Model:
    """Hold the host's lock until it has been opened, so that each op's name keeps its meaning."""
    with emitting(graph) as emitter:
        return Model(
            emitter.graph,
            python_ops=[op for op in emitter.ops.values() if op.library is None],
            domains={op.schema.domain for op in emitter.ops.values()},
            names={(node.identity, index): name for (node, index), name in emitter.scope.items()},
            constants=emitter.constants,
            handles=emitter.handles,
            called_paths=emitter.callees.full_paths,
            with_handles=graph if emitter.handles else None,
        )


def load_model(host: Host, path: PathLike) -> Model:
    encoded = encode_path(path, "the model")
    if b"=>" in encoded and not os.path.lexists(encoded):
        raise ArgumentError("a str is taken for a path; pass a model's text as text.encode()")
    return Model(runtime_of(host).native.load_graph(encoded), os.path.dirname(encoded))


def parse_model(host: Host, data: bytes, folder: PathLike | None) -> Model:
    encoded = b"" if folder is None else encode_path(folder, "folder")
    return Model(runtime_of(host).native.parse_graph(data, _is_text(data), encoded), encoded)


def _is_text(data: bytes) -> bool:
    """Every binary model holds the byte 8, the tag of ir_version. Text that has one too opens with
    a header or a comment, and neither character is a valid protobuf tag."""
    if data.startswith(_BYTE_ORDER_MARKS) or data[:4096].lstrip().startswith((b"<", b"#")):
        return True
    return bool(data) and b"\x08" not in data
