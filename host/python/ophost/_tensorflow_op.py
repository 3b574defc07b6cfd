"""One op in TensorFlow: its Python function, its inferred shapes and its gradient.

host/bridges/tensorflow/tensorflow.h says what the op's definition looks like to TensorFlow.
"""

import functools
import importlib
import inspect
import io
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from . import _bridges, _native, _symbols
from ._arrays import has_floats, is_literal, to_array
from ._attributes import make_setting
from ._bridges import Gradient, Plugin
from ._building import apply
from ._errors import ArgumentError, Error, error_for
from ._library import Op
from ._nodes import Operation
from ._schema import Argument, Attribute, Schema
from ._types import NUMBERS, Type

tf: Any = importlib.import_module("tensorflow")
if [int(part) for part in tf.__version__.split(".")[:2]] < [2, 19]:
    raise error_for(
        "unsupported", f"ophost needs TensorFlow 2.19 or later, but this is {tf.__version__}"
    )


def _internal(name: str) -> Any:
    """A module that tf.load_op_library, or the code that it generates, relies on."""
    try:
        return importlib.import_module(f"tensorflow.{name}")
    except ImportError as error:
        message = f"TensorFlow {tf.__version__} cannot be used: {error}; 2.22 is known to work"
        raise error_for("unsupported", message) from None


op_definitions = _internal("python.framework.op_def_registry")
_generator = _internal("python.framework._pywrap_python_op_gen")
_context = _internal("python.eager.context")
_core = _internal("python.eager.core")
_eager = _internal("python.pywrap_tfe")
_messages = _internal("core.framework.op_def_pb2")

_READ_BY_INFERENCE = 64  # the most elements of a constant that a shape function gets to see
_REMEMBERED = 256  # combinations of types and attributes, for each op
_PACKED = {
    _native.ATTRIBUTE_INT: np.int64,
    _native.ATTRIBUTE_INTS: np.int64,
    _native.ATTRIBUTE_FLOAT: np.float32,
    _native.ATTRIBUTE_FLOATS: np.float32,
}


class BridgedOp:
    """Lists of values here have one item per position in the signature, or None for a gap."""

    def __init__(
        self, plugin: Plugin, original: Op, name: str, find: Callable[[Plugin, Schema], "BridgedOp"]
    ) -> None:
        self.schema = original._schema
        self._plugin, self._original, self._name, self._find = plugin, original, name, find
        self._output_types: dict[Hashable, list[Type | None]] = {}
        # The attributes, as names and values in turn, of eager calls on tensors alone. Reading a
        # dtype takes a fifth as long as such a call, so fixed ones are left to TensorFlow.
        self._shortcuts: dict[Hashable, tuple[Any, ...]] = {}
        is_fixed = all(len(argument.elements) == 1 for argument in self.schema.inputs)
        self._key_of: Callable[[Sequence[Any]], Hashable] = len if is_fixed else _dtypes_of
        if _has_other_devices():
            self._key_of = _dtypes_and_devices_of

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        shortcuts, key_of, name = self._shortcuts, self._key_of, self._name
        eager_tensor, execute = tf.__internal__.EagerTensor, _eager.TFE_Py_FastPathExecute

        def call(*arguments: Any, **keywords: Any) -> Any:
            """An eager call like an earlier one does what the wrapper would, in its place."""
            for argument in arguments:
                if type(argument) is not eager_tensor:
                    return self._call(arguments, keywords)
            attributes, context = shortcuts.get(key_of(arguments)), _context._context
            if not keywords and attributes is not None and context._thread_local_data.is_eager:
                try:
                    return execute(context, name, None, *arguments, *attributes)
                except _core._NotOkStatusException as status:
                    self._convert(arguments)  # which has better words for a wrong type
                    raise _core._status_to_exception(status) from None
                except _core._FallbackException:
                    pass
            return self._call(arguments, keywords)

        call.__doc__ = self._original.__doc__
        # The second tells AutoGraph that there is nothing to convert.
        vars(call).update(__signature__=self._signature, autograph_info__=None)
        return call

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return self.schema.python_signature()

    @functools.cached_property
    def _wrapper(self) -> Any:
        """The function that tf.load_op_library would have made, had the op been there at once."""
        definitions = _messages.OpList(op=[op_definitions.get(self._name)])
        scope: dict[str, Any] = {"__name__": __name__}
        exec(_generator.GetPythonWrappers(definitions.SerializeToString()), scope)
        fallback = next(name for name in scope if name.endswith("_eager_fallback"))
        return scope[fallback.removesuffix("_eager_fallback")]

    @functools.cached_property
    def _attribute_names(self) -> dict[str, str]:
        """TensorFlow's name for each of the signature's."""
        theirs = [item.name for item in op_definitions.get(self._name).attr]
        ours = [item.name for item in self.schema.attributes]
        return dict(
            zip(ours, (name for name in theirs if name.startswith("attribute")), strict=True)
        )

    # ---- Calls ----

    def _call(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        schema = self.schema
        if schema.has_variadic_input and len(arguments) == len(schema.inputs):
            items = arguments[-1]  # ophost's own functions also take them as one list
            if isinstance(items, list | tuple) and not all(map(is_literal, items)):
                arguments = (*arguments[:-1], *items)
        inputs, operation, name = self._original._bind(arguments, keywords)
        values = {
            item.name: _encode(self._original, item, keywords[item.keyword])
            for item in schema.attributes
            if keywords.get(item.keyword) is not None
        }
        tensors = self._convert(inputs)
        outputs, attributes = self._apply(tensors, values, operation.outputs, name)
        if not schema.outputs:
            return outputs
        is_plain = not any(map(_is_list, schema.inputs + schema.outputs))
        is_repeatable = not keywords and all(isinstance(item, tf.Tensor) for item in arguments)
        if is_plain and is_repeatable and operation.is_single and tf.executing_eagerly():
            self._shortcuts[self._key_of(arguments)] = sum(attributes.items(), ())
        results = [y for y, is_wanted in zip(outputs, operation.outputs, strict=True) if is_wanted]
        return results[0] if operation.is_single else tuple(results)

    def _convert(self, inputs: Sequence[Any]) -> list[Any]:
        """Makes tensors. A literal follows a tensor with the same type variable."""
        tensors, leaders = list(inputs), dict[str | None, Any]()
        present = [position for position, value in enumerate(inputs) if value is not None]
        for position in sorted(present, key=lambda position: _precedence(inputs[position])):
            argument = self.schema.input_at(position)
            what = f'{self.schema.full_name}: input "{argument.name}"'
            tensor = _to_tensor(inputs[position], argument, leaders.get(argument.variable), what)
            tensors[position] = tensor
            if argument.variable:
                leaders.setdefault(argument.variable, tensor.dtype.base_dtype.name)
        return tensors

    def _apply(
        self,
        inputs: list[Any],
        values: dict[str, tuple[Any, ...]],
        wanted: Sequence[bool],
        name: str | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Runs the op or adds its node. Gives its outputs, and the attributes that it got."""
        schema, is_eager = self.schema, tf.executing_eagerly()
        hidden = [index for index in self._kept_outputs if not wanted[index]]
        wanted = [is_wanted or index in hidden for index, is_wanted in enumerate(wanted)]
        types = (self._recall if is_eager else self._infer)(inputs, values, wanted)
        attributes: dict[str, Any] = {self._attribute_names[k]: list(v) for k, v in values.items()}
        if empty := [i for i, item in enumerate(schema.attributes) if values.get(item.name) == ()]:
            attributes["empty_lists"] = empty
        if hidden:
            attributes["hidden_outputs"] = hidden
        if schema.loads_resource:
            attributes["is_eager"] = int(is_eager)
        dtypes = [type and self._dtype_of(position, type) for position, type in enumerate(types)]
        for index, dtype in enumerate(_group(schema.outputs, dtypes)):
            if _is_list(schema.outputs[index]) or len(schema.outputs[index].elements) != 1:
                attributes[f"output{index}_type"] = dtype
        result = self._wrapper(*_group(schema.inputs, inputs), name=name, **attributes)
        if not schema.outputs:
            return result, attributes
        outputs = _spread(schema.outputs, [result] if len(schema.outputs) == 1 else result)
        for output, type in zip(outputs, types, strict=True):
            if not is_eager and type and type.shape is not None:
                output.set_shape([dim if isinstance(dim, int) else None for dim in type.shape])
        return outputs, attributes

    # ---- Inference ----

    def _recall(
        self, inputs: list[Any], values: dict[str, tuple[Any, ...]], wanted: Sequence[bool]
    ) -> list[Type | None]:
        """For an eager call, which needs only the element types."""
        key = (_dtypes_of(inputs), tuple(values.items()), tuple(wanted))
        types = self._output_types.get(key)
        if types is None:
            if len(self._output_types) >= _REMEMBERED:
                self._output_types.clear()
            types = self._output_types[key] = self._infer(inputs, values, wanted, is_eager=True)
        return types

    def _infer(
        self,
        inputs: list[Any],
        values: dict[str, tuple[Any, ...]],
        wanted: Sequence[bool],
        is_eager: bool = False,
    ) -> list[Type | None]:
        schema = self.schema
        operands = [
            None if tensor is None else _to_symbol(tensor, schema.input_at(at), at, is_eager)
            for at, tensor in enumerate(inputs)
        ]
        settings = tuple(
            make_setting(
                self._original._host._native, item.name, item.kind, value, schema.full_name
            )
            for item in schema.attributes
            if (value := _decode(item, values.get(item.name))) is not None
        )
        operation = Operation(schema.domain, schema.name, settings, tuple(wanted), self._original)
        types = iter(symbol.type for symbol in apply(operation, operands)[1])
        return [next(types) if is_wanted else None for is_wanted in wanted]

    def _dtype_of(self, position: int, type: Type) -> Any:
        if type.element is None:
            name = self.schema.output_at(position).name
            message = f'{self.schema.full_name}: the type of "{name}" cannot be inferred'
            raise error_for("unsupported", f"{message}, and TensorFlow needs it before the op runs")
        return tf.as_dtype("int64" if type.element == "handle" else type.element)

    # ---- Gradients ----

    @functools.cached_property
    def _gradient(self) -> Gradient:
        return _bridges.find_gradient(self._plugin, self.schema)

    @functools.cached_property
    def _kept_outputs(self) -> set[int]:
        """The optional outputs that are computed for the gradient, even if nobody asks for them."""
        outputs = self.schema.outputs
        optional = {i for i, y in enumerate(outputs) if y.is_optional and not y.is_variadic}
        try:
            sources = self._gradient.sources if optional else ()
        except Error:
            return set()  # it is raised again if a gradient is ever wanted
        return optional & {source.index for source in sources if source and source.kind == "output"}

    def differentiate(self, node: Any, *output_gradients: Any) -> list[Any]:
        """The gradient function that TensorFlow calls, with a flat list each way."""
        schema = self.schema
        places = _split(node, "input", schema.inputs, range(len(node.inputs)))
        skipped = getattr(node, "skip_input_indices", None) or ()
        needed = {i for i, x in enumerate(node.inputs) if x.dtype.is_floating and i not in skipped}
        results: list[Any] = [None] * len(node.inputs)
        if not needed:
            return results
        if not schema.gradient:
            message = f"{schema.full_name} has no gradient"
            raise error_for("unsupported", f"{message}; put tf.stop_gradient around its result")
        backward = self._find(self._gradient.plugin, self._gradient.schema)
        targets = _spread(
            backward.schema.outputs,
            [[] if index is None else places[index] for index in self._gradient.targets],
        )
        wanted = [
            place in needed or not (output.is_optional and not output.is_variadic)
            for at, place in enumerate(targets)
            for output in [backward.schema.output_at(at)]
        ]
        if needed.isdisjoint(targets):
            return results
        inputs = self._backward_inputs(node, output_gradients)
        outputs, _ = backward._apply(inputs, self._backward_attributes(node), wanted)
        for place, gradient in zip(targets, outputs, strict=True):
            if place in needed:
                results[place] = gradient
        return results

    def _backward_inputs(self, node: Any, output_gradients: Sequence[Any]) -> list[Any]:
        schema, gradient = self.schema, self._gradient
        forward = {
            "input": _split(node, "input", schema.inputs, node.inputs),
            "output": _split(node, "output", schema.outputs, node.outputs),
            "gradient": _split(node, "output", schema.outputs, output_gradients),
        }
        for index in _items_of(node, "hidden_outputs") if self._kept_outputs else ():
            forward["gradient"][index] = [None]  # a tape gives zeros, as if the output were in use
        groups = []
        for argument, source in zip(gradient.schema.inputs, gradient.sources, strict=True):
            items = forward[source.kind][source.index] if source else []
            if source and source.kind == "gradient":
                items = _densify(items, forward["output"][source.index], argument)
            groups.append(items)
        inputs = _spread(gradient.schema.inputs, groups)
        while inputs and inputs[-1] is None:
            inputs.pop()
        return inputs

    def _backward_attributes(self, node: Any) -> dict[str, tuple[Any, ...]]:
        values = {}
        for index, item in enumerate(self.schema.attributes):
            if item.name in self._gradient.attributes:
                given = _items_of(node, self._attribute_names[item.name])
                if given or index in _items_of(node, "empty_lists"):
                    values[item.name] = given
                elif item.default is not None:
                    values[item.name] = _encode(self._original, item, item.default)
        return values


# ---- Arguments ----


def _is_list(argument: Argument) -> bool:
    return argument.is_optional or argument.is_variadic


def _dtypes_of(values: Sequence[Any]) -> Hashable:
    return tuple([getattr(value, "dtype", None) for value in values])


def _dtypes_and_devices_of(tensors: Sequence[Any]) -> Hashable:
    return tuple([(tensor.dtype, tensor.device) for tensor in tensors])


@functools.cache
def _has_other_devices() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.list_physical_devices())


def _group(arguments: Sequence[Argument], values: Sequence[Any]) -> list[Any]:
    """From one value per position to one per argument, which may be a list."""
    groups = []
    for index, argument in enumerate(arguments):
        items = values[index:] if argument.is_variadic else values[index : index + 1]
        present = [item for item in items if item is not None]
        groups.append(present if _is_list(argument) else present[0])
    return groups


def _spread(arguments: Sequence[Argument], groups: Sequence[Any]) -> list[Any]:
    """The reverse of `_group`. Any argument may come as a list."""
    values: list[Any] = []
    for argument, group in zip(arguments, groups, strict=True):
        items = list(group) if isinstance(group, list | tuple) else [group]
        values += items if items or argument.is_variadic else [None]
    return values


def _split(node: Any, side: str, arguments: Sequence[Argument], flat: Any) -> list[list[Any]]:
    """Deals a node's inputs or outputs out into one list per argument."""
    items, groups = list(flat), []
    for index, argument in enumerate(arguments):
        count = len(node.get_attr(f"{side}{index}_type")) if _is_list(argument) else 1
        groups.append(items[:count])
        del items[:count]
    return groups


def _densify(gradients: list[Any], outputs: list[Any], argument: Argument) -> list[Any]:
    """TensorFlow's gradient of an output may be IndexedSlices, or None for zeros."""
    if argument.is_optional and all(gradient is None for gradient in gradients):
        return []
    return [
        tf.zeros_like(output) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, output in zip(gradients, outputs, strict=True)
    ]


def _precedence(value: Any) -> int:
    """Which input sets a shared type. A float comes before other literals, as in add(1, 0.5)."""
    return 0 if not is_literal(value) else 1 if has_floats(value) else 2


def _to_tensor(value: Any, argument: Argument, leader: str | None, what: str) -> Any:
    if isinstance(value, _native.Handle):
        raise ArgumentError(f"{what} is a handle of ophost's own; load the resource in TensorFlow")
    allowed = ("int64",) if argument.resource else argument.elements
    if not any(map(tf.is_tensor, tf.nest.flatten(value))):
        if is_literal(value) and leader in allowed:
            allowed = (leader,)
        elif is_literal(value) and "float32" in allowed and has_floats(value):
            allowed = ("float32",)  # as TensorFlow reads a float
        array = to_array(value, allowed, what)
        return tf.constant(array, tf.string if array.dtype == object else None)
    try:
        tensor = tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{what} cannot be read as a dense tensor: {error}") from None
    if tf.DeviceSpec.from_string(tensor.device).device_type not in (None, "CPU"):
        raise error_for(
            "unsupported",
            f"{what} is on {tensor.device}; the bridge takes only CPU tensors, so pass it through "
            'tf.identity under tf.device("CPU")',
        )
    element = tensor.dtype.base_dtype.name
    if element not in allowed:
        names = " or ".join(name for name in allowed if name != "handle")
        raise ArgumentError(f"{what} is {element}, but must be {names}; convert it with tf.cast")
    return tensor


def _to_symbol(tensor: Any, argument: Argument, position: int, is_eager: bool) -> _symbols.Symbol:
    name = f"{argument.name}[{position}]" if argument.is_variadic else argument.name
    if argument.resource:
        return _symbols.input(name, f"resource<{argument.resource}>")
    element, shape = tensor.dtype.base_dtype.name, tensor.shape
    if is_eager or shape.rank is None:
        return _symbols.input(name, element)
    if element in NUMBERS and shape.is_fully_defined():
        is_small = shape.num_elements() <= _READ_BY_INFERENCE
        value = tf.get_static_value(tensor) if is_small else None
        if value is not None:
            return _symbols.constant(np.asarray(value, element))
    return _symbols.input(name, element, shape.as_list())


# ---- Attributes ----


def _encode(op: Op, attribute: Attribute, value: Any) -> tuple[Any, ...]:
    """The items of the list that TensorFlow gets."""
    owner = op._schema.full_name
    if attribute.kind == _native.ATTRIBUTE_TENSOR:
        array = to_array(value, (), f'{owner}: attribute "{attribute.name}"')
        np.save(file := io.BytesIO(), array.astype("S") if array.dtype == object else array)
        return (file.getvalue(),)
    payload = make_setting(op._host._native, attribute.name, attribute.kind, value, owner).payload
    packed = _PACKED.get(attribute.kind)
    return tuple(np.frombuffer(payload, packed).tolist() if packed else payload)


def _items_of(node: Any, name: str) -> tuple[Any, ...]:
    try:
        return tuple(node.get_attr(name))
    except KeyError:
        return ()  # a tape records only the attributes that were passed


def _decode(attribute: Attribute, items: tuple[Any, ...] | None) -> Any:
    if items is None or attribute.kind >= _native.ATTRIBUTE_INTS:
        return items
    return np.load(io.BytesIO(items[0])) if attribute.kind == _native.ATTRIBUTE_TENSOR else items[0]
