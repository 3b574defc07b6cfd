"""What every layer has: calls, parameters, copies, placement and saving."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._graph.functions import defer
from .._graph.graph import Graph
from .._graph.nodes import mark_of, node_of
from .._graph.operators import model_host
from .._graph.symbols import Parameter, Symbol, as_symbol
from .._runtime.contract import locate
from .._runtime.devices import DeviceArray
from .._runtime.host import Host, host_or_default, runtime_of
from .._values.checks import is_integer
from .._values.context import holding
from .._values.errors import ArgumentError, error_for
from .._values.hooks import Chainable
from .._values.paths import PathLike
from ._arguments import Argument, read_arguments
from ._builder import Builder, option_values
from ._calls import Calls
from ._contents import search
from ._parts import Part, find_in, host_in, set_state
from ._tracing import graph_to_save

_OWN_FIELDS = {"_calls", "_device", "_examples", "_revision", "_state"}

_TOO_DEEP = (
    "a layer calls itself, or layers lie too deep within each other for Python's recursion limit; "
    "put a long series in one Sequential"
)


class Layer(Chainable, Part):
    """A function with parameters. On arrays or lists it runs at once; on symbols it adds nodes.

    This is what all layers have. For one of your own, derive from Module.
    """

    _reads_time = False  # it takes [batch, time, ...]
    _is_rowwise = False  # each row of its result depends on that row of its input alone
    _has_own_call = False  # a subclass may replace `__call__`, and not only `forward`

    _examples: list[Argument] | None = None  # the types of its last inputs

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Builds the layer's nodes. Call the layer itself instead."""
        raise ArgumentError(f"{type(self).__name__} must define __call__ or forward")

    def __call__(self, *inputs: Any, lengths: Any = None, **options: Any) -> Any:
        """With `lengths`, the inputs are padded batches, and the results are padded with zeros."""
        return self._dispatch(type(self).forward, inputs, lengths, options)

    def _dispatch(
        self,
        forward: Callable[..., Any],
        inputs: tuple[Any, ...],
        lengths: Any,
        options: dict[str, Any],
    ) -> Any:
        if not inputs:
            raise ArgumentError(f"{self!r} was called with no input")
        build = Builder(self, forward, len(inputs), options)
        values = [*inputs, *option_values(options)]
        is_symbolic = any(isinstance(value, Symbol) for value in (*inputs, lengths))
        is_symbolic |= any(isinstance(v, Symbol) and not isinstance(v, Parameter) for v in values)
        try:
            return (self._on_symbols if is_symbolic else self._on_arrays)(build, values, lengths)
        except RecursionError as error:
            raise error_for("limit exceeded", _TOO_DEEP) from error

    def _on_arrays(self, build: Builder, values: list[Any], lengths: Any) -> Any:
        count = build.count
        arguments = read_arguments(values[:count], lengths) + read_arguments(values[count:])
        calls = vars(self).get("_calls") or vars(self).setdefault("_calls", Calls())
        result = self._run_with(calls, build, arguments)
        if self._is_own_call(build):
            self._examples = [replace(each, value=None) for each in arguments[:count]]
        return result

    def _run_with(self, calls: Calls, build: Builder, arguments: list[Argument]) -> Any:
        find_host = functools.partial(host_in, self)
        return calls.find(build, arguments, build.key, find_host).run(arguments)

    def _on_symbols(self, build: Builder, given: list[Any], lengths: Any) -> Any:
        count, values = build.count, list(map(_as_input, given))
        if lengths is not None:
            values = [*values, as_symbol(lengths)]
            build = build.with_lengths()
        if any(node_of(value).is_open for value in values):
            return defer(build, values)
        result = build(*values)
        are_known = all(x.shape and not mark_of(x) for x in values[:count])
        if self._examples is None and are_known and self._is_own_call(build):
            self._examples = [Argument(x.type) for x in values[:count]]
        return result

    def _is_own_call(self, build: Builder) -> bool:
        """Whether its inputs are those of the model that the layer would save."""
        return self._has_own_call or build.forward is type(self).forward

    def __setattr__(self, name: str, value: Any) -> None:
        """An array that is assigned to a parameter's attribute becomes its value."""
        current = self.__dict__.get(name)
        if isinstance(current, Parameter) and isinstance(value, np.ndarray | list):
            current.assign(value)
            return
        super().__setattr__(name, value)
        if not name.startswith("_"):
            self._revision += 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    # ---- What it holds ----

    def _contents(self) -> Iterator[tuple[str, Any]]:
        return ((name, value) for name, value in vars(self).items() if name not in _OWN_FIELDS)

    def named_parameters(self) -> dict[str, Parameter]:
        """By paths such as "0.weight". A layer has none until it knows the size of its input."""
        return find_in(self, Parameter)

    def parameters(self) -> list[Parameter]:
        """Its own and those of the layers inside it, each once."""
        return list(self.named_parameters().values())

    def layers(self) -> list["Layer"]:
        """This layer and all inside it, each once."""
        return layers_in(self)

    def reset_state(self) -> None:
        """Makes each LSTM in it start its next step from zeros."""
        for layer in layers_in(self):
            set_state(layer, None)

    # ---- Copies ----

    def __copy__(self) -> Self:
        """It shares this one's parameters and layers."""
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        vars(twin).pop("_calls", None)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """For a pickle or a deep copy, to both of which a Python function is opaque."""
        for function in filter(inspect.isfunction, (item for _, item in search(self))):
            if any(isinstance(item, Layer | Parameter) for _, item in search(function)):
                raise error_for(
                    "unsupported",
                    f"cannot copy or pickle a layer that holds {locate(function)}, which would go "
                    "on using the original's layers or parameters; make that function a Module",
                )
        state = vars(copy.copy(self))
        state["_state"] = _moved(self._state, "cpu", None)  # it goes back with the next step
        return state

    def _fresh_copy(self) -> Self:
        """A layer like this one, with new parameters."""
        twin = copy.copy(self)
        vars(twin).pop("_examples", None)
        vars(twin).update((name, fresh(value)) for name, value in self._contents())
        return twin

    # ---- Devices ----

    @property
    def device(self) -> str | None:
        """Where it was put, or None if that is left to the layer or session around it."""
        return self._device

    def to_device(self, name: str) -> Self:
        """Puts this layer and those inside it on a device, and returns this same layer.

        If the device does not exist, or lacks the kernel that a layer needs, nothing changes.
        """
        host = host_or_default(host_in(self))
        device = runtime_of(host).find_device(name)
        # All that can fail comes first.
        finishes = [layer._prepare_move(device, host) for layer in layers_in(self)]
        if any(layer._device not in (None, "cpu", device) for layer in layers_in(self)):
            for parameter in find_in(self, Parameter).values():
                parameter.assign(parameter.value)  # so that none holds the old device's memory
        for finish in finishes:
            finish()
        return self

    def _prepare_move(self, device: str, host: Host) -> Callable[[], None]:
        if device != "cpu":
            self._check_kernel(device, host)
        state = _moved(self._state, device, host)

        def finish() -> None:
            self._device, self._state = device, state
            self._revision += 1
            vars(self).pop("_calls", None)  # with its sessions goes their memory on the old device

        return finish

    def _check_kernel(self, device: str, host: Host) -> None:
        """Fails if the layer's own work cannot be done there."""

    def to_gpu(self, n: int = 0) -> Self:
        """`to_device("cuda:n")`"""
        if not is_integer(n) or n < 0:
            raise ArgumentError(f"to_gpu takes the number of a GPU, not {n!r}")
        return self.to_device(f"cuda:{int(n)}")

    def to_cpu(self) -> Self:
        """`to_device("cpu")`"""
        return self.to_device("cpu")

    # ---- Saving ----

    def graph(self, *examples: Any) -> Graph:
        """The model that `save` writes, for inputs like `examples`, or else like its last ones."""
        given = [
            Argument(x.type) if isinstance(x, Symbol) else read_arguments([x])[0] for x in examples
        ]
        if not given and self._examples is None:
            raise ArgumentError(
                f"{self!r} does not know the types of its inputs; call it first, or give examples"
            )
        reads_time = any(layer._reads_time for layer in layers_in(self))
        with holding(model_host, host_in(self)):
            return graph_to_save(self, given or self._examples or [], reads_time)

    def save(self, path: PathLike, *examples: Any, external_data: bool = False) -> None:
        """Writes ONNX, with the input "x", perhaps an optional "lengths", and the output "y"."""
        Layer.graph(self, *examples).save(path, external_data=external_data)


def layers_in(layer: Layer) -> list[Layer]:
    """The package calls this, since a Module may well have an attribute `layers` of its own."""
    return list(find_in(layer, Layer).values())


def is_rowwise(layer: Layer) -> bool:
    return layer._is_rowwise


def _moved(state: tuple[Any, ...] | None, device: str, host: Host | None) -> tuple[Any, ...] | None:
    if state is None or isinstance(state[0], Symbol):
        return state
    return tuple(
        np.asarray(x) if device == "cpu" else DeviceArray(x, device, host=host) for x in state
    )


def _as_input(value: Any) -> Symbol:
    if isinstance(value, Symbol):
        return value
    argument = read_arguments([value])[0]
    if argument.is_list:
        raise ArgumentError(
            "a list of sequences cannot be mixed with symbols; pad it, and give lengths"
        )
    return as_symbol(argument.value)


def fresh(value: Any) -> Any:
    if isinstance(value, Layer):
        return value._fresh_copy()
    if isinstance(value, Parameter):
        return Parameter(value.value, name=value.name, host=node_of(value).host)
    if isinstance(value, dict):
        return {key: fresh(item) for key, item in value.items()}
    return type(value)(map(fresh, value)) if type(value) in (list, tuple) else value
