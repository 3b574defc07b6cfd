"""One op in TensorFlow: its Python function and its inferred shapes.

host/bridges/tensorflow/tensorflow.h says what the op's definition looks like to TensorFlow.
"""

import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

from ... import _native
from ..._runtime.schema import Schema
from ..._values.arrays import is_literal, precedence
from ..._values.errors import Error, error_for
from ..._values.types import Type
from ..common import Plugin
from ..gradients import Gradient, find_gradient
from ..inference import infer
from .api import (
    eager_calls,
    eager_context,
    eager_core,
    op_definitions,
    op_messages,
    tf,
    wrapper_generator,
)
from .map import check_not_mapped
from .saving import carry_file, carry_handle, path_in
from .stateless import anchor, may_be_stateless, stateless_name
from .values import (
    decode,
    describe,
    encode,
    group,
    is_list,
    spread,
    to_tensor,
)

_REMEMBERED = 256  # combinations of types and attributes, for each op


class BridgedOp:
    """Lists of values here have one item per position in the signature, or None for a gap."""

    def __init__(self, plugin: Plugin, schema: Schema, name: str) -> None:
        self.schema, self._plugin, self._name = schema, plugin, name
        self.gradient_of: Schema | None = None  # the op that it has last differentiated
        self._output_types: dict[Hashable, list[Type | None]] = {}
        # The attributes, as names and values in turn, of eager calls on tensors alone. Reading a
        # dtype takes a fifth as long as such a call, so fixed ones are left to TensorFlow.
        self._shortcuts: dict[Hashable, tuple[Any, ...]] = {}
        self.paths = [item for item in schema.attributes if item.kind == _native.ATTRIBUTE_PATH]
        is_fixed = all(len(argument.elements) == 1 for argument in self.schema.inputs)
        self._key_of: Callable[[Sequence[Any]], Hashable] = len if is_fixed else _dtypes_of
        if _has_other_devices():
            self._key_of = _dtypes_and_devices_of

    @functools.cached_property
    def function(self) -> Callable[..., Any]:
        shortcuts, key_of, name = self._shortcuts, self._key_of, self._name
        eager_tensor, execute = tf.__internal__.EagerTensor, eager_calls.TFE_Py_FastPathExecute

        def call(*arguments: Any, **keywords: Any) -> Any:
            """An eager call like an earlier one does what the wrapper would, in its place."""
            for argument in arguments:
                if type(argument) is not eager_tensor:
                    return self._call(arguments, keywords)
            attributes, context = shortcuts.get(key_of(arguments)), eager_context._context
            if not keywords and attributes is not None and context._thread_local_data.is_eager:
                try:
                    return execute(context, name, None, *arguments, *attributes)
                except eager_core._NotOkStatusException as status:
                    self._convert(arguments)  # which has better words for a wrong type
                    raise eager_core._status_to_exception(status) from None
                except eager_core._FallbackException:
                    pass
            return self._call(arguments, keywords)

        call.__doc__ = self.schema.docstring
        # The second tells AutoGraph that there is nothing to convert.
        vars(call).update(__signature__=self.schema.python_signature(), autograph_info__=None)
        return call

    @functools.cached_property
    def gradient(self) -> Gradient:
        """Found when first needed, since it may be in a plugin that is loaded later."""
        return find_gradient(self._plugin, self.schema)

    @property
    def kept_outputs(self) -> tuple[int, ...]:
        """The optional outputs that are computed for the gradient, even if nobody asks for them."""
        if not self.schema.gradient or not any(y.is_optional for y in self.schema.outputs):
            return ()
        try:
            return self.gradient.kept_outputs
        except Error:
            return ()  # it is raised again if a gradient is ever wanted

    @functools.cached_property
    def attribute_names(self) -> dict[str, str]:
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
        inputs, given, wanted, name = schema.bind(arguments, keywords)
        assets = {
            item.name: given[item.name].asset_path
            for item in self.paths
            if isinstance(given.get(item.name), tf.saved_model.Asset)
        }
        given |= {key: path_in(tensor) for key, tensor in assets.items()}
        values = {
            item.name: encode(schema, item, given[item.name])
            for item in schema.attributes
            if item.name in given
        }
        outputs, attributes = self.apply(self._convert(inputs), values, wanted, name, assets)
        if schema.loads_resource and tf.executing_eagerly():
            known = self._default_paths() | values
            paths = [path for item in self.paths for path in known.get(item.name, ())]
            carry_handle(outputs[0], functools.partial(self._trace_load, values), paths)
        is_single = sum(wanted) == 1 and not schema.has_variadic_output
        if not schema.outputs:
            return outputs
        is_plain = not any(map(is_list, schema.inputs + schema.outputs))
        is_repeatable = not keywords and all(isinstance(item, tf.Tensor) for item in arguments)
        # A shortcut omits default attributes, so TensorFlow gives it another kernel, and state.
        is_repeatable &= not schema.has_state and not self.paths
        if is_plain and is_repeatable and is_single and tf.executing_eagerly():
            self._shortcuts[self._key_of(arguments)] = sum(attributes.items(), ())
        results = [y for y, is_wanted in zip(outputs, wanted, strict=True) if is_wanted]
        return results[0] if is_single else tuple(results)

    def _trace_load(self, values: dict[str, tuple[Any, ...]]) -> Any:
        """The node is stateful, so that all the signatures in a session have one resource."""

        def load() -> Any:
            return self.apply([], values, (True,), is_stateful=True)[0][0]

        return tf.function(load, autograph=False).get_concrete_function()

    def _convert(self, inputs: Sequence[Any]) -> list[Any]:
        """Makes tensors. A literal follows a tensor with the same type variable."""
        tensors, leaders = list(inputs), dict[str | None, Any]()
        present = [position for position, value in enumerate(inputs) if value is not None]
        for position in sorted(present, key=lambda position: precedence(inputs[position])):
            argument = self.schema.input_at(position)
            what = f'{self.schema.full_name}: input "{argument.name}"'
            tensor = to_tensor(inputs[position], argument, leaders.get(argument.variable), what)
            tensors[position] = tensor
            if argument.variable:
                leaders.setdefault(argument.variable, tensor.dtype.base_dtype.name)
        return tensors

    def apply(
        self,
        inputs: list[Any],
        values: dict[str, tuple[Any, ...]],
        wanted: Sequence[bool],
        name: str | None = None,
        files: Mapping[str, Any] | None = None,
        is_stateful: bool = False,
    ) -> tuple[Any, dict[str, Any]]:
        """Runs the op or adds its node. Gives its outputs, and the attributes that it got.

        `files` has the tensors that some of the path attributes come from.
        """
        schema, is_eager = self.schema, tf.executing_eagerly()
        if not is_eager:
            check_not_mapped(schema)
        values, carried = self._carry_files(values, files or {})
        hidden = [index for index in self.kept_outputs if not wanted[index]]
        wanted = [is_wanted or index in hidden for index, is_wanted in enumerate(wanted)]
        types = (self._recall if is_eager else self._infer)(inputs, values, wanted)
        attributes: dict[str, Any] = {self.attribute_names[k]: list(v) for k, v in values.items()}
        if empty := [i for i, item in enumerate(schema.attributes) if values.get(item.name) == ()]:
            attributes["empty_lists"] = empty
        if hidden:
            attributes["hidden_outputs"] = hidden
        if schema.loads_resource:
            attributes["is_eager"] = int(is_eager)
        dtypes = [type and self._dtype_of(position, type) for position, type in enumerate(types)]
        for index, dtype in enumerate(group(schema.outputs, dtypes)):
            if is_list(schema.outputs[index]) or len(schema.outputs[index].elements) != 1:
                attributes[f"output{index}_type"] = dtype
        op_name, groups = self._name, group(schema.inputs, inputs)
        if self.paths:
            attributes["file_attributes"] = list(carried)
            groups.append(list(carried.values()))
        if not is_eager and not is_stateful and may_be_stateless(schema):
            op_name = stateless_name(op_name)
            groups += [anchor()] if schema.loads_resource else []
        result = _wrapper_of(op_name)(*groups, name=name, **attributes)
        if not schema.outputs:
            return result, attributes
        outputs = spread(schema.outputs, [result] if len(schema.outputs) == 1 else result)
        for output, type in zip(outputs, types, strict=True):
            if not is_eager and type and type.shape is not None:
                output.set_shape([dim if isinstance(dim, int) else None for dim in type.shape])
        return outputs, attributes

    def _default_paths(self) -> dict[str, tuple[Any, ...]]:
        return {x.name: encode(self.schema, x, x.default) for x in self.paths if x.default}

    def _carry_files(
        self, values: dict[str, tuple[Any, ...]], files: Mapping[str, Any]
    ) -> tuple[dict[str, tuple[Any, ...]], dict[int, Any]]:
        """Gives `values` with the default paths, and an input for each path, by its index."""
        carried: dict[int, Any] = {}
        if not self.paths or not tf.inside_function():
            return values, carried
        values = self._default_paths() | values
        # An op with an effect may write its file, and must not write into a SavedModel.
        only_reads = self.schema.loads_resource or not self.schema.has_effect
        for item in self.paths:
            [path] = values.get(item.name, [b""])
            if item.name in files or (path and only_reads):
                tensor = carry_file(files.get(item.name, path))
                if tensor is not None:
                    carried[self.schema.attributes.index(item)] = tensor
        return values, carried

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
        known = [
            None if tensor is None else describe(tensor, schema.input_at(at), is_eager)
            for at, tensor in enumerate(inputs)
        ]
        attributes = {
            item.name: decode(item, values[item.name])
            for item in schema.attributes
            if item.name in values
        }
        return infer(schema, known, attributes, wanted)

    def _dtype_of(self, position: int, type: Type) -> Any:
        if type.element is None:
            name = self.schema.output_at(position).name
            message = f'{self.schema.full_name}: the type of "{name}" cannot be inferred'
            raise error_for("unsupported", f"{message}, and TensorFlow needs it before the op runs")
        return tf.as_dtype("int64" if type.element == "handle" else type.element)


@functools.cache
def _wrapper_of(name: str) -> Any:
    """The function that tf.load_op_library would have made, had the op been there at once."""
    definitions = op_messages.OpList(op=[op_definitions.get(name)])
    scope: dict[str, Any] = {"__name__": __name__}
    exec(wrapper_generator.GetPythonWrappers(definitions.SerializeToString()), scope)
    fallback = next(name for name in scope if name.endswith("_eager_fallback"))
    return scope[fallback.removesuffix("_eager_fallback")]


def _dtypes_of(values: Sequence[Any]) -> Hashable:
    return tuple([getattr(value, "dtype", None) for value in values])


def _dtypes_and_devices_of(tensors: Sequence[Any]) -> Hashable:
    return tuple([(tensor.dtype, tensor.device) for tensor in tensors])


@functools.cache
def _has_other_devices() -> bool:
    return any(device.device_type != "CPU" for device in tf.config.list_physical_devices())
