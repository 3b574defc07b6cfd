"""What stands for a handle in a pickle or a state dict. docs/state.md has the format, which is
kept for good: a line of JSON, and then the resource's saved state, if it has one."""

import json
import os
from typing import Any, NamedTuple

import torch

from ... import _native
from ..._values.errors import error_for
from .op import Call, Operator, element_of, find_loaded

_START = b'{"ophost_handle":'
_VERSION = 1


class Origin(NamedTuple):
    """A call of a loading op."""

    op: str
    since: int
    attributes: dict[str, Any]  # as JSON has them

    @staticmethod
    def of(operator: Operator, call: Call) -> "Origin":
        schema = operator.schema
        attributes = {
            item.name: _to_json(item.kind, call.attributes[item.name])
            for item in schema.attributes
            if item.name in call.attributes
        }
        return Origin(schema.full_name, schema.since, attributes)

    @property
    def operator(self) -> Operator:
        """Its plugin must be loaded: a state dict is data, and may not ask for code."""
        operator = find_loaded(self.op, self.since)
        if not operator.schema.loads_resource:
            raise error_for("bad file", f"a saved handle names {self.op}, which is no loading op")
        return operator

    @property
    def call(self) -> Call:
        known = {item.name for item in self.operator.schema.attributes}
        for name in self.attributes.keys() - known:
            raise error_for("not found", f'{self.op} no longer has the attribute "{name}"')
        return Call([], {name: _from_json(item) for name, item in self.attributes.items()}, (True,))

    @property
    def paths(self) -> list[str]:
        formals = self.operator.schema.attributes
        names = [item.name for item in formals if item.kind == _native.ATTRIBUTE_PATH]
        return [self.attributes[name] for name in names if self.attributes.get(name)]

    @property
    def is_shared(self) -> bool:
        defaults = {item.name: item.default for item in self.operator.schema.attributes}
        return bool((defaults | self.attributes)["shared_name"])

    def load(self) -> Any:
        return self.operator.run(self.call)[0]


class Saved(NamedTuple):
    type: str  # of the resource
    origin: Origin | None  # if that would load the resource as it began
    state: bytes  # empty if its type has no `save`
    loss: str  # why it has no origin

    def encode(self) -> bytes:
        fields: dict[str, Any] = {"ophost_handle": _VERSION, "type": self.type}
        fields |= self.origin._asdict() if self.origin else {"loss": self.loss}
        return json.dumps(fields, separators=(",", ":")).encode() + b"\n" + self.state

    @staticmethod
    def decode(data: bytes) -> "Saved":
        header, newline, state = data.partition(b"\n")
        try:
            fields = json.loads(header) if newline and header.startswith(_START) else {}
            if (version := fields["ophost_handle"]) != _VERSION:
                message = f"the saved handle has format {version}; use a newer ophost"
                raise error_for("unsupported", message)
            if "loss" in fields:
                return Saved(str(fields["type"]), None, state, str(fields["loss"]))
            origin = Origin(str(fields["op"]), int(fields["since"]), dict(fields["attributes"]))
            return Saved(str(fields["type"]), origin, state, "")
        except (KeyError, TypeError, ValueError):
            raise error_for("bad file", "the data is not a saved handle, or is damaged") from None


def to_tensor(data: bytes) -> torch.Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8).clone()


def to_bytes(tensor: torch.Tensor) -> bytes:
    return tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def _to_json(kind: int, value: Any) -> Any:
    if kind == _native.ATTRIBUTE_TENSOR:
        data = to_bytes(value).hex()
        return {"dtype": element_of(value), "shape": list(value.shape), "data": data}
    if kind == _native.ATTRIBUTE_PATH:
        return value and os.path.join(os.getcwd(), value)
    return value


def _from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    dtype, data = getattr(torch, value["dtype"]), bytes.fromhex(value["data"])
    flat = to_tensor(data).view(dtype) if data else torch.empty(0, dtype=dtype, device="cpu")
    return flat.view(value["shape"])
