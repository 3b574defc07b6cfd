"""Crosstalk for ONNX Runtime: the values of a model, by name. It also needs the package onnx."""

import copy
import importlib
import os
from collections.abc import Mapping
from typing import Any

from .._values.errors import error_for, suggest
from ._adapter import need_data
from ._core import Crosstalk

__all__ = ["OnnxRuntimeCrosstalk", "instance"]


class OnnxRuntimeCrosstalk(Crosstalk):
    """A variable is the name of a value in the outermost graph. One run serves all of them."""

    def __init__(self) -> None:
        super().__init__()
        self._model: Any = None
        self._feeds: dict[str, Any] = {}
        self._values: dict[str, Any] = {}
        self.register_funcs(str, getter=self._get)

    def set_data(self, model: Any, feeds: Mapping[str, Any]) -> None:
        """`model` is a path, the bytes of a file or a ModelProto. It and the feeds are copied."""
        onnx = importlib.import_module("onnx")
        if isinstance(model, bytes):
            self._model = onnx.load_from_string(model)
        elif isinstance(model, str | os.PathLike):
            self._model = onnx.load(model)
        else:
            self._model = copy.deepcopy(model)
        self._feeds = copy.deepcopy(dict(feeds))
        self._values = dict(self._feeds)

    def watch_all(self) -> None:
        """Watches each input that is fed and each output of a node, under its own name."""
        computed = [name for node in need_data(self._model).graph.node for name in node.output]
        for name in [*self._feeds, *computed]:
            if name and name not in self.vars:
                self.watch(name, name)

    def _get(self, var: str, attr: Any) -> Any:
        if var not in self._values:
            graph = need_data(self._model).graph
            known = {name for node in graph.node for name in node.output}
            known |= {tensor.name for tensor in graph.initializer}
            if var not in known:
                raise error_for("not found", f'the model has no value "{var}"{suggest(var, known)}')
            watched = {point.var for point in self.vars.values() if isinstance(point.var, str)}
            self._run(sorted((watched | {var}) & known - self._values.keys()))
        return copy.deepcopy(self._values[var])

    def _run(self, names: list[str]) -> None:
        runtime = importlib.import_module("onnxruntime")
        outputs = self._model.graph.output
        for name in sorted(set(names) - {output.name for output in outputs}):
            outputs.add().name = name
        options = runtime.SessionOptions()
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = runtime.InferenceSession(
            self._model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
        self._values.update(zip(names, session.run(names, self._feeds), strict=True))


instance = OnnxRuntimeCrosstalk()
