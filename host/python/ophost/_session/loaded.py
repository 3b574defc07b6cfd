"""An ONNX model as a function of symbols."""

import os
import re
from pathlib import Path
from typing import Any

from .. import _native
from .._graph.called import CALLED_DOMAIN, Callee
from .._graph.symbols import Symbol
from .._runtime.host import Host, host_or_default
from .._runtime.operands import type_of
from .._runtime.ops import Operation
from .._values.errors import ArgumentError, suggest
from .._values.paths import PathLike
from .._values.types import Type, merge_types
from . import model as models
from .eager import apply_or_run, read_operand


class Model:
    """An ONNX model that can be called on symbols, as an op can, to be a part of another model.

    `model` is a path or the bytes of a file, for which `folder` is where its files are. It keeps
    its own opset, and all its uses share its weights. `inputs` and `outputs` give the Type of each
    by name.
    """

    def __init__(
        self, model: PathLike | bytes, *, folder: PathLike | None = None, host: Host | None = None
    ) -> None:
        self.host = host_or_default(host)
        if isinstance(model, bytes | bytearray | memoryview):
            loaded, stem = models.parse_model(self.host, bytes(model), folder), ""
        elif folder is None:
            loaded, stem = models.load_model(self.host, model), Path(os.fsdecode(model)).stem
        else:
            raise ArgumentError("folder is only for a model that is given as bytes")
        description = loaded.native.infer()
        self._name = re.sub(r"\W", "_", stem, flags=re.ASCII) or "model"
        self._callee = Callee(loaded.native, self.host, loaded.resolve_paths(description))
        self._optional = {
            name for name, _, flags in description["inputs"] if flags & _native.VALUE_CONSTANT
        }
        self._output_count = len(description["outputs"])
        self.inputs, self.outputs = (
            {name: Type(*type) for name, type, _ in description[side]}
            for side in ("inputs", "outputs")
        )

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Takes inputs by position or by name, and gives the one output, or a tuple of them.

        Symbols give symbols. With only arrays, the model is run at once.
        """
        given = {name: self._read(name, value) for name, value in self._bind(inputs, named).items()}

        def arrange(symbols: list[Symbol]) -> list[Symbol | None]:
            return list(map(dict(zip(given, symbols, strict=True)).get, self.inputs))

        outputs = (True,) * self._output_count
        operation = Operation(CALLED_DOMAIN, self._name, (), outputs, None, self._callee)
        results = apply_or_run(operation, list(given.values()), None, arrange, self.host)
        return results[0] if len(results) == 1 else results

    def _bind(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
        takes = f"it takes {', '.join(self.inputs) or 'none'}"
        if len(inputs) > len(self.inputs):
            raise ArgumentError(f"{self._name} was given {len(inputs)} inputs; {takes}")
        in_order = sorted(self.inputs, key=self._optional.__contains__)
        given = dict(zip(in_order, inputs, strict=False))
        for name, value in named.items():
            if name in given:
                raise ArgumentError(f'{self._name} was given "{name}" twice')
            if name not in self.inputs:
                hint = suggest(name, self.inputs)
                raise ArgumentError(f'{self._name} has no input "{name}"{hint}; {takes}')
            given[name] = value
        for name in self.inputs:
            if given.get(name) is None and name not in self._optional:
                raise ArgumentError(f'{self._name} needs the input "{name}"')
        return {name: value for name, value in given.items() if value is not None}

    def _read(self, name: str, value: Any) -> Any:
        wanted, what = self.inputs[name], f'{self._name}: input "{name}"'
        value = read_operand(value, what, [wanted.element] if wanted.element else [])
        if merge_types(wanted, type_of(value)) is None:
            raise ArgumentError(f"{what} is {type_of(value)}, but must be {wanted}")
        return value

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {type}" for name, type in side.items())
            for side in (self.inputs, self.outputs)
        )
        return f"<ophost.Model {self._name}({inputs}) -> ({outputs})>"
