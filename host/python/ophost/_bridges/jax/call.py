"""All that is known of a call in JAX before it runs, and its description for the bridge."""

import functools
import struct
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ... import _native
from ..._runtime.schema import Argument, Schema
from ..._values.arrays import Array
from ..._values.errors import error_for
from ..._values.locks import Locked
from ..._values.types import Type, to_dtype
from ..changing import changing_types, resource_types
from ..common import Plugin, check
from ..inference import infer
from .api import bridge, jax

_FORMAT = 1
_PACKED = {
    _native.ATTRIBUTE_INT: "int64",
    _native.ATTRIBUTE_INTS: "int64",
    _native.ATTRIBUTE_FLOAT: "float32",
    _native.ATTRIBUTE_FLOATS: "float32",
}

_adding = Locked()
_added: list[Plugin] = []
_changing: set[str] = set()  # the types of resource that some op may change


def add_plugin(plugin: Plugin) -> None:
    """Lets programs call its ops."""
    with _adding.lock:
        if plugin in _added:
            return
        check(bridge().oph_jax_add_plugin(plugin.address))
        outputs = (y for other in _added for schema in other.schemas for y in schema.outputs)
        unchanging = resource_types(outputs) - _changing
        _added.append(plugin)
        _changing.update(changing_types(_added))
        if unchanging & _changing:  # what has been traced takes it for constant
            jax.clear_caches()


class Value(NamedTuple):
    """An input, an output or an attribute, as the op sees it. A size may be symbolic."""

    element: str | None
    shape: tuple[Any, ...] | None
    contents: bytes | tuple[bytes, ...] | None = None  # packed numbers, or strings

    @staticmethod
    def of(array: Array) -> "Value":
        return Value(array.dtype.name, array.shape, array.tobytes())

    @staticmethod
    def of_payload(kind: int, payload: Any) -> "Value":
        """From that of a Setting."""
        element = _PACKED.get(kind)
        count = len(payload) // (np.dtype(element).itemsize if element else 1)
        return Value(element, (count,) if kind >= _native.ATTRIBUTE_INTS else (), payload)

    def read(self) -> Any:
        if isinstance(self.contents, bytes):
            return np.frombuffer(self.contents, to_dtype(str(self.element))).reshape(self.shape)
        return self.contents if self.shape or not self.contents else self.contents[0]

    @property
    def is_known(self) -> bool:
        """Whether XLA could make room for it."""
        return None not in (self.element, *(self.shape if self.shape is not None else [None]))


HANDLE = Value("handle", ())


@dataclass(frozen=True, repr=False)
class Call:
    """The parameter of a primitive, whose operands and results skip the positions left out."""

    plugin: Plugin
    index: int  # among its schemas
    inputs: tuple[Value | None, ...]  # by position
    attributes: tuple[tuple[str, Value], ...]  # in the signature's order
    wanted: tuple[bool, ...]
    narrows: bool  # whether int32 stands for int64, as it does without jax_enable_x64
    hints: tuple[Value | None, ...] = ()  # for each position of an output, if inference falls short

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value.read()}" for name, value in self.attributes)
        return self.schema.full_name + (settings and f"<{settings}>")

    @property
    def schema(self) -> Schema:
        return self.plugin.schemas[self.index]

    @property
    def operands(self) -> list[tuple[Argument, Value]]:
        return [(self.schema.input_at(at), x) for at, x in enumerate(self.inputs) if x is not None]

    @property
    def results(self) -> list[tuple[Argument, Value]]:
        outputs = enumerate(_infer(self))
        return [(self.schema.output_at(at), y) for at, y in outputs if y is not None]

    @property
    def has_constants(self) -> bool:
        return any(x is not None and x.contents is not None for x in self.inputs)

    @property
    def uses_resources(self) -> bool:
        return any(argument.resource for argument, _ in (*self.operands, *self.results))

    @property
    def is_ordered(self) -> bool:
        """An op that only reads a resource must keep its place among those that change it."""
        schema = self.schema
        types = resource_types((*schema.inputs, *schema.outputs))
        return schema.remembers or bool(types & _changing)

    @property
    def loads_once(self) -> bool:
        """Whether nobody could tell a resource that was loaded earlier from a new one."""
        name = dict(self.attributes).get("shared_name")
        return self.schema.loads_resource and (not self.is_ordered or bool(name and name.read()))

    def dtype_of(self, argument: Argument, element: str | None) -> np.dtype[Any]:
        """The type in which JAX holds an output."""
        if element == "string":
            raise needs_strings(self.schema, argument)
        if self.narrows and element in ("float64", "uint64"):
            raise needs_x64(self.schema, argument, element)
        return to_dtype("int32" if self.narrows and element == "int64" else str(element))

    def describe(self) -> bytes:
        """host/bridges/jax/description.h has the format."""
        schema, kinds = self.schema, {item.name: item.kind for item in self.schema.attributes}
        parts: list[int | str | bytes] = [_FORMAT, schema.domain, schema.name, schema.since]
        inputs = [x is not None for x in self.inputs]
        inputs += [False] * (len(schema.inputs) - schema.has_variadic_input - len(inputs))
        parts += [len(inputs), bytes(inputs), len(self.wanted), bytes(self.wanted)]
        parts.append(len(self.attributes))
        for name, (element, shape, contents) in self.attributes:
            parts += [name, kinds[name]]
            if kinds[name] == _native.ATTRIBUTE_TENSOR:
                parts += [len(shape or ()), str(element), *(shape or ())]
            else:
                parts.append(shape[0] if shape else 1)
            parts += [contents] if isinstance(contents, bytes) else contents or ()
        # A node that sees one shape never has to infer again, but a state must outlast a shape.
        parts.append("" if schema.has_state else str([x[:2] for _, x in self.operands]))
        return b"".join(map(_pack, parts))


def _pack(part: int | str | bytes) -> bytes:
    if isinstance(part, int):
        return struct.pack("<q", part)
    text = part.encode() if isinstance(part, str) else part
    return _pack(len(text)) + text + bytes(8 - len(text) % 8)


def needs_strings(schema: Schema, argument: Argument) -> Exception:
    message = f'{schema.full_name} needs strings for "{argument.name}", and JAX has none'
    return error_for("unsupported", message)


def needs_x64(schema: Schema, argument: Argument, element: str) -> Exception:
    message = f'{schema.full_name}: "{argument.name}" is {element}, which JAX would cut to 32 bits'
    return error_for("unsupported", f"{message}; set jax_enable_x64")


@functools.lru_cache(4096)
def _infer(call: Call) -> tuple[Value | None, ...]:
    """A symbolic size goes through the host as a name."""
    schema = call.schema
    sizes = {str(size): size for _, x in call.operands for size in x.shape or ()}

    def type_of(position: int, x: Value) -> Type | Array:
        if x.contents is not None:
            return np.asarray(x.read())
        shape = tuple(size if isinstance(size, int) else str(size) for size in x.shape or ())
        return Type(x.element, shape, schema.input_at(position).resource)

    def value_for(position: int, found: Type) -> Value:
        if schema.output_at(position).resource:
            return HANDLE
        shape = found.shape and tuple(
            size if isinstance(size, int) else sizes.get(size or "") for size in found.shape
        )
        value, hint = Value(found.element, shape), call.hints[position] if call.hints else None
        return value if value.is_known or hint is None else hint

    inputs = [None if x is None else type_of(at, x) for at, x in enumerate(call.inputs)]
    attributes = {name: value.read() for name, value in call.attributes}
    found = infer(schema, inputs, attributes, call.wanted)
    return tuple(None if y is None else value_for(at, y) for at, y in enumerate(found))
