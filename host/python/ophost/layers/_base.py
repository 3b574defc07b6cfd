"""What every layer has (calls, parameters, placement, saving), and layers that hold others."""

import contextlib
import copy
import dis
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .. import _native
from .._contract import locate
from .._devices import DeviceArray
from .._emit import holding, placement, walk
from .._errors import ArgumentError, Error
from .._functions import bind, defer, placeholders_of
from .._graph import Graph
from .._host import Host, PathLike, host_or_default
from .._library import Op
from .._symbols import (
    Apply,
    Chainable,
    Deferred,
    Node,
    NoValueError,
    Parameter,
    Placement,
    Symbol,
    as_symbol,
    model_host,
    type_of,
)
from . import _context
from ._calls import Argument, Calls, graph_to_save, is_list_of_arrays, read_arguments
from ._context import as_tuple
from ._sequences import Packing, call_with_lengths


class Layer(Chainable):
    """A function with parameters. On arrays or lists it runs at once; on symbols it adds nodes.

    This is what all layers have. For one of your own, derive from Module.
    """

    _reads_time = False  # it takes [batch, time, ...]
    _is_rowwise = False  # each row of its result depends on that row of its input alone

    _device: str | None = None
    _state: tuple[Any, ...] | None = None  # what it keeps from call to call
    _revision = 0  # counts its changes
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
        # Options that are values, such as an initial state, are further inputs of the graph.
        parts = {k: as_tuple(v) for k, v in options.items() if _is_value(v)}
        fixed = {key: value for key, value in options.items() if key not in parts}
        layout = tuple((k, len(v), isinstance(options[k], tuple | list)) for k, v in parts.items())
        values = [*inputs, *(value for each in parts.values() for value in each)]
        build = _Builder(self, forward, len(inputs), layout, fixed)
        is_symbolic = any(isinstance(value, Symbol) for value in (*inputs, lengths))
        if is_symbolic or any(
            isinstance(v, Symbol) and not isinstance(v, Parameter) for v in values
        ):
            return self._on_symbols(build, list(map(_as_input, values)), len(inputs), lengths)
        arguments = read_arguments(inputs, lengths) + read_arguments(values[len(inputs) :])
        key = (forward, len(inputs), layout, repr(fixed))
        result = self._calls.run(build, arguments, key, self._host)
        if build.is_own_call:
            self._examples = [replace(each, value=None) for each in arguments[: len(inputs)]]
        return result

    def _on_symbols(self, build: "_Builder", values: list[Symbol], count: int, lengths: Any) -> Any:
        if lengths is not None:
            values = [*values, as_symbol(lengths)]
            build = build.with_lengths()
        if any(value._node.is_open for value in values):
            return defer(build, values)
        result = build(*values)
        are_known = all(x.shape and not x._packing for x in values[:count])
        if self._examples is None and are_known and build.is_own_call:
            self._examples = [Argument(x.type) for x in values[:count]]
        return result

    @functools.cached_property
    def _calls(self) -> Calls:
        return Calls()

    def __setattr__(self, name: str, value: Any) -> None:
        """An array that is assigned to a parameter's attribute becomes its value."""
        current = self.__dict__.get(name)
        if isinstance(current, Parameter) and isinstance(value, np.ndarray | list):
            current.assign(value)
            return
        super().__setattr__(name, value)
        if not name.startswith("_"):
            self._revision += 1

    def _stamp(self) -> object:
        """Sessions that were made under another are stale."""
        return self._revision

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    # ---- What it holds ----

    def _contents(self) -> Iterator[tuple[str, Any]]:
        return ((name, value) for name, value in vars(self).items() if name not in _OWN_FIELDS)

    def _find(self, kind: Any) -> dict[str, Any]:
        """Each object of that kind that this layer holds, at any depth, by its first path."""
        return {path: item for path, item in _search("", self, {}) if isinstance(item, kind)}

    def named_parameters(self) -> dict[str, Parameter]:
        """By paths such as "0.weight". A layer has none until it knows the size of its input."""
        return self._find(Parameter)

    def parameters(self) -> list[Parameter]:
        """Its own and those of the layers inside it, each once."""
        return list(self.named_parameters().values())

    def layers(self) -> list["Layer"]:
        """This layer and all inside it, each once."""
        return list(self._find(Layer).values())

    def reset_state(self) -> None:
        """Makes each LSTM in it start its next step from zeros."""
        for layer in self.layers():
            layer._state = None

    def _host(self) -> Host | None:
        held = self._find(Op | Symbol).values()
        return next(
            filter(None, (x._host if isinstance(x, Op) else x._node.host for x in held)), None
        )

    def _fresh_copy(self) -> Self:
        """A layer like this one, with parameters of its own."""
        twin = copy.copy(self)
        for name in ("_calls", "_examples"):
            vars(twin).pop(name, None)
        vars(twin).update((name, _fresh(value)) for name, value in self._contents())
        return twin

    # ---- Devices ----

    @property
    def device(self) -> str | None:
        """Where it was put, or None if that is left to the layer or session around it."""
        return self._device

    def to_device(self, device: str) -> Self:
        """Puts this layer and those inside it on a device, and returns this same layer."""
        host = host_or_default(self._host())
        device = host._find_device(device)
        # All that can fail comes first.
        states = {layer: _moved(layer._state, device, host) for layer in self.layers()}
        for layer, state in states.items():
            layer._device, layer._state = device, state
            layer._revision += 1
            vars(layer).pop("_calls", None)  # with its sessions goes their memory on the old device
        return self

    def to_gpu(self, n: int = 0) -> Self:
        """`to_device("cuda:n")`"""
        if not hasattr(n, "__index__") or isinstance(n, bool) or n < 0:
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
        reads_time = any(layer._reads_time for layer in self.layers())
        with holding(model_host, self._host()):
            return graph_to_save(self, given or self._examples or [], reads_time)

    def save(self, path: PathLike, *examples: Any, external_data: bool = False) -> None:
        """Writes ONNX, with the input "x", perhaps an optional "lengths", and the output "y"."""
        self.graph(*examples).save(path, external_data=external_data)


_OWN_FIELDS = {"_calls", "_device", "_examples", "_revision", "_state"}


class _Builder:
    """A call of a layer's `forward`, as a function of symbols alone."""

    def __init__(
        self,
        layer: Layer,
        forward: Callable[..., Any],
        count: int,
        layout: Iterable[tuple[str, int, bool]],
        fixed: dict[str, Any],
    ) -> None:
        """After `count` inputs come the options of `layout`: a name, how many, and if a tuple."""
        self.layer, self.forward, self.count = layer, forward, count
        self.layout, self.fixed = layout, fixed
        self.takes_lengths = False

    @property
    def is_own_call(self) -> bool:
        """Whether its inputs are those of the model that the layer would save."""
        return isinstance(self.layer, Module) or self.forward is type(self.layer).forward

    def with_lengths(self) -> "_Builder":
        """One that takes padded inputs, and their lengths last."""
        builder = copy.copy(self)
        builder.takes_lengths = True
        return builder

    def __repr__(self) -> str:
        return repr(self.layer)

    def __call__(self, *values: Symbol) -> Any:
        layer = self.layer
        if any(value._node.is_open for value in values):
            return defer(self, values)
        if (entered := _context.entered.get()) is not None:
            entered[layer] = layer._stamp()
        place = Placement(layer._device, is_required=False) if layer._device else placement.get()
        host = model_host.get() or layer._host()
        with holding(placement, place), holding(model_host, host):
            if not self.takes_lengths:
                return self._build(*values)
            *padded, lengths = values
            packing = Packing(lengths, padded[0], repr(padded[0]))
            packings = [
                packing if position < self.count and len(x.shape or "??") > 1 else None
                for position, x in enumerate(padded)
            ]
            return call_with_lengths(self._build, padded, packings)[0]

    def _build(self, *values: Symbol) -> Any:
        options, rest = dict(self.fixed), values[self.count :]
        for name, count, is_tuple in self.layout:
            options[name], rest = rest[:count] if is_tuple else rest[0], rest[count:]
        arguments = (self.layer, *values[: self.count])
        try:
            inspect.signature(self.forward).bind(*arguments, **options)
        except TypeError as error:
            raise ArgumentError(f"{self.layer!r} was given {self.count} inputs: {error}") from None
        return self.forward(*arguments, **options)


def _moved(state: tuple[Any, ...] | None, device: str, host: Host) -> tuple[Any, ...] | None:
    if state is None or isinstance(state[0], Symbol):
        return state
    return tuple(
        np.asarray(x) if device == "cpu" else DeviceArray(x, device, host=host) for x in state
    )


def _is_value(option: Any) -> bool:
    return any(
        isinstance(x, Symbol | _native.Handle) or hasattr(x, "__dlpack__") for x in as_tuple(option)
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


def _search(path: str, item: Any, seen: dict[int, Any]) -> Iterator[tuple[str, Any]]:
    if id(item) in seen:
        return
    seen[id(item)] = item
    yield path, item
    for name, part in _parts(item):
        yield from _search(f"{path}.{name}" if path and name else path or name, part, seen)


def _parts(item: Any) -> Iterable[tuple[str, Any]]:
    """What an object holds that could be, or hold, a layer or a parameter."""
    if isinstance(item, Layer):
        return item._contents()
    if isinstance(item, dict):
        return ((str(key), value) for key, value in item.items())
    if isinstance(item, list | tuple):
        return ((str(position), value) for position, value in enumerate(item))
    if isinstance(item, functools.partial):
        return [("", item.func), *_parts(item.args), *item.keywords.items()]
    if isinstance(item, _Builder):
        return [("", item.layer)]
    if isinstance(item, Symbol) and item._node.is_open:
        return _parts(_held_by(walk([item._node])))
    if inspect.ismethod(item):
        return [("", item.__self__)]
    if inspect.isfunction(item):
        return _named_by(item).items()
    return ()


def _held_by(nodes: Iterable[Node]) -> list[Any]:
    held: list[Any] = []
    for node in nodes:
        held += (symbol for symbol in node.uses if isinstance(symbol, Parameter))
        if isinstance(node, Deferred):
            held.append(node.function)
        elif isinstance(node, Apply):
            held += (part for body in node.bodies for part in _held_by(body.nodes))
    return held


def _named_by(function: Any) -> dict[str, Any]:
    """The variables that a function closes over, and the layers among the globals that it names."""
    names = function.__globals__
    codes = [function.__code__]
    for code in codes:
        codes += filter(inspect.iscode, code.co_consts)
    found = {
        name: names[name]
        for code in codes
        for name in (
            each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"
        )
        if isinstance(names.get(name), Layer | Symbol | Op)
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable has no value yet
            found[name] = cell.cell_contents
    return found


def _fresh(value: Any) -> Any:
    if isinstance(value, Layer):
        return value._fresh_copy()
    if isinstance(value, Parameter):
        return Parameter(value.value, name=value.name, host=value._node.host)
    if isinstance(value, dict):
        return {key: _fresh(item) for key, item in value.items()}
    return type(value)(map(_fresh, value)) if type(value) in (list, tuple) else value


class Function(Layer):
    """An op, a Python function of symbols, or a symbol built on placeholders, as a layer."""

    def __init__(self, function: Any) -> None:
        if not callable(function) or isinstance(function, type):
            hint = "; make one by calling the class" * isinstance(function, type)
            raise ArgumentError(f"{function!r} is not a layer, an op or a function{hint}")
        if isinstance(function, Symbol) and not function._node.is_open:
            raise ArgumentError(f"{function!r} is not a function, since it has no placeholder")
        self._function = function

    def forward(self, *inputs: Any, **options: Any) -> Any:
        function = self._function
        if isinstance(function, Symbol):
            if options:
                raise ArgumentError(f"{self!r} takes its inputs by position")
            return bind(function, placeholders_of(function), inputs)
        if not isinstance(function, Op) and (signature := _signature(function)):
            try:
                signature.bind(*inputs, **options)
            except TypeError as error:
                raise ArgumentError(f"{self!r} was given {len(inputs)} inputs: {error}") from None
        result = function(*inputs, **options)
        if result is None or isinstance(result, Node):
            raise ArgumentError(f"{self!r} returned nothing")
        return result

    def _contents(self) -> Iterator[tuple[str, Any]]:
        yield "", self._function

    def _fresh_copy(self) -> Self:
        if self.parameters() or len(self.layers()) > 1:
            raise ArgumentError(f"{self!r} cannot be copied with new parameters; make a second one")
        return type(self)(self._function)

    def __repr__(self) -> str:
        function = self._function
        if isinstance(function, Op):
            return function.__name__
        return repr(function) if isinstance(function, Symbol) else locate(function)


def as_layer(value: Any) -> Layer:
    return value if isinstance(value, Layer) else Function(value)


def _signature(function: Any) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:
        return None


def arity(layer: Layer) -> int | None:
    """How many inputs a layer needs, or None if it takes any number."""
    function = layer._function if isinstance(layer, Function) else layer.forward
    if isinstance(layer, Module) and type(layer).__call__ is not Module.__call__:
        function = layer.__call__
    if isinstance(function, Symbol):
        return len(placeholders_of(function))
    signature = _signature(function)
    parameters = list(signature.parameters.values()) if signature else []
    if not signature or any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    return sum(
        each.default is each.empty and each.kind < each.VAR_POSITIONAL for each in parameters
    )


class Sequential(Layer):
    """Applies layers in turn. The values of a tuple are the next layer's inputs."""

    def __init__(self, layers: Iterable[Any]) -> None:
        if not isinstance(layers, Iterable) or isinstance(layers, Layer):
            raise ArgumentError(f"Sequential takes a list of layers, not {layers!r}")
        self._stages = tuple(map(as_layer, layers))

    def forward(self, *inputs: Any, **options: Any) -> Any:
        if options:
            raise ArgumentError(f"Sequential takes no option {next(iter(options))!r}")
        result: Any = inputs[0] if len(inputs) == 1 else inputs
        for stage in self._stages:
            result = stage(*map(as_symbol, as_tuple(result)))
        return result

    def _contents(self) -> Iterator[tuple[str, Any]]:
        return iter(_parts(self._stages))

    def _fresh_copy(self) -> Self:
        twin = copy.copy(self)
        vars(twin).pop("_calls", None)
        twin._stages = _fresh(self._stages)
        return twin

    def __getitem__(self, position: int) -> Layer:
        return self._stages[position]

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._stages)

    def __len__(self) -> int:
        return len(self._stages)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"Sequential([{', '.join(map(repr, self._stages))}])"


class Module(Layer):
    """A layer of your own. It holds the layers and parameters that are assigned as its attributes.

    Its `__call__`, or its `forward`, is plain Python when it is given arrays. It gets symbols when
    it is given sequences of different lengths, is inside another layer, is trained or is saved.
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (call := vars(cls).get("__call__")) is not None:

            @functools.wraps(call)
            def wrapped(self: Module, *inputs: Any, **keywords: Any) -> Any:
                return self._call(call, inputs, keywords)

            cls.__call__ = wrapped  # type: ignore[method-assign]

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        return self._call(type(self).forward, inputs, options)

    def _stamp(self) -> object:
        """A list or dict of layers can change with no attribute being set."""
        containers = (value for _, value in self._contents() if isinstance(value, list | dict))
        items = (item for container in containers for _, item in _parts(container))
        return self._revision, [
            x for x in items if isinstance(x, Chainable) or inspect.isfunction(x)
        ]

    def _call(
        self, call: Callable[..., Any], inputs: tuple[Any, ...], options: dict[str, Any]
    ) -> Any:
        settings = dict(options)
        takes_lengths = "lengths" in inspect.signature(call).parameters
        lengths = None if takes_lengths else settings.pop("lengths", None)
        are_values = all(_is_value(x) or is_list_of_arrays(x) for x in inputs)
        has_symbols = any(isinstance(x, Symbol) for x in inputs)
        if has_symbols and are_values and not any(isinstance(x, list | tuple) for x in inputs):
            return self._dispatch(call, inputs, lengths, settings)
        if has_symbols or any(isinstance(y, Symbol) for x in inputs for y in as_tuple(x)):
            return _Builder(self, lambda _: call(self, *inputs, **options), 0, (), {})()
        if lengths is not None:
            return self._dispatch(call, inputs, lengths, settings)
        if are_values and any(isinstance(x, list) for x in inputs):
            try:
                return self._dispatch(call, inputs, None, settings)
            except TypeError as error:
                # Code that walks the list itself, or hands it to NumPy, gets it as it is.
                if isinstance(error, Error) and not isinstance(error, NoValueError):
                    raise
        result = call(self, *inputs, **options)
        if inputs and all(isinstance(x, np.ndarray) for x in inputs):
            if any(isinstance(y, Symbol) for y in as_tuple(result)):
                # It used one of its own parameters, which made the arrays constants of a graph.
                return self._dispatch(call, inputs, None, settings)
            self._examples = [Argument(type_of(x)) for x in inputs]
        return result
