"""One op of a plugin as a PyTorch operator: its schema, its kernels and its inferred results."""

import functools
import os
import re
from collections.abc import Callable, Hashable, Sequence
from ctypes import CDLL, c_char_p, c_int64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from ... import _native
from ..._runtime.schema import Argument, Attribute, Schema
from ..._values.errors import ArgumentError, error_for
from ..._values.types import Type
from .. import common as _bridges
from ..inference import infer
from .caches import note_traced

OLDEST_RELEASE = (2, 11)

# Each op is here too, with no autograd. That kernel is in Python, and costs more than the op.
DIRECT_NAMESPACE = "_ophost_direct"

PLAIN_TYPES = frozenset([torch.Tensor, torch.nn.Parameter, type(None)])

operators: dict[tuple[str, int], "Operator"] = {}  # by the op's full name and version


_ATTRIBUTE_TYPES = {
    _native.ATTRIBUTE_INT: "int",
    _native.ATTRIBUTE_FLOAT: "float",
    _native.ATTRIBUTE_STRING: "str",
    _native.ATTRIBUTE_PATH: "str",
    _native.ATTRIBUTE_TENSOR: "Tensor",
    _native.ATTRIBUTE_INTS: "int[]",
    _native.ATTRIBUTE_FLOATS: "float[]",
    _native.ATTRIBUTE_STRINGS: "str[]",
}


@functools.cache
def bridge() -> CDLL:
    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < OLDEST_RELEASE:
        needed = ".".join(map(str, OLDEST_RELEASE))
        message = f"ophost needs PyTorch {needed} or later, but this is {torch.__version__}"
        raise error_for("unsupported", f"{message}; upgrade it")
    prototypes: dict[str, tuple[Any, ...]] = {
        "oph_torch_open": (_bridges.ERROR, c_char_p),
        "oph_torch_implement": (_bridges.ERROR, c_void_p, c_int64, c_char_p, c_char_p),
    }
    library = _bridges.open_library("torch", prototypes)
    core = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    _bridges.check(library.oph_torch_open(os.fsencode(core)))
    return library


@functools.cache
def _definitions(namespace: str) -> Any:
    """PyTorch takes an op away when this object goes, so it is kept."""
    return torch.library.Library(namespace, "FRAGMENT")  # type: ignore[no-untyped-call]


def find_loaded(full_name: str, since: int) -> "Operator":
    if (full_name, since) not in operators:
        message = f"version {since} of {full_name} is not loaded; call load_op_library first"
        raise error_for("not found", message)
    return operators[full_name, since]


def element_of(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def needs_strings(schema: Schema) -> bool:
    arguments = (*schema.inputs, *schema.outputs)
    return any(item.elements == ("string",) and not item.is_optional for item in arguments)


def _tensor_type(argument: Argument) -> str:
    return "Tensor[]" if argument.is_variadic else "Tensor?" if argument.is_optional else "Tensor"


def _attribute_type(attribute: Attribute) -> str:
    return _ATTRIBUTE_TYPES[attribute.kind] + "?" * attribute.is_optional


def flatten(values: Sequence[Any]) -> list[Any]:
    """From one value per argument, where a variadic one is a list, to one per position."""
    is_open = len(values) > 0 and isinstance(values[-1], list | tuple)
    return [*values[:-1], *values[-1]] if is_open else list(values)


_is_dynamo_compiling, _is_tracing = torch.compiler.is_dynamo_compiling, torch._C._is_tracing
_has_transforms = torch._C._are_functorch_transforms_active
_has_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_function_modes = torch._C._is_torch_function_mode_enabled
is_autocast = torch._C._is_any_autocast_enabled


def is_transformed() -> Any:
    """Whether this is anything but plain eager PyTorch.

    A tensor then does not tell whether a derivative depends on it, and a call may be recorded to be
    differentiated later. So only the public operator will do.
    """
    return (
        _is_dynamo_compiling()
        or _has_transforms()
        or _has_dispatch_modes()
        or _has_function_modes()
        or _is_tracing()
        or forward_ad._current_level >= 0
    )


class Call(NamedTuple):
    """The arguments of an operator, in the signature's terms."""

    inputs: list[Any]  # one for each argument: a tensor, None or a list
    attributes: dict[str, Any]  # those that are given, by their own names
    wanted: tuple[bool, ...]  # for each position of an output


def device_of(call: Call) -> torch.device:
    """Where a call runs. Handles and scalars may be on the CPU beside tensors on a GPU."""
    devices = [tensor.device for tensor in flatten(call.inputs) if tensor is not None]
    return next((device for device in devices if device.type != "cpu"), torch.device("cpu"))


class Result(NamedTuple):
    dtype: torch.dtype
    shape: list[Any]


class Operator:
    """host/bridges/torch/stack.h describes the schema, which the two files must agree on."""

    function: Callable[..., Any]  # what users call

    def __init__(self, plugin: _bridges.Plugin, schema: Schema) -> None:
        self.plugin, self.schema = plugin, schema
        self.namespace = re.sub(r"\W", "_", schema.domain, flags=re.ASCII) or "std"
        self.tensor_attributes = [
            item for item in schema.attributes if item.kind == _native.ATTRIBUTE_TENSOR
        ]
        self.plain_attributes = [
            item for item in schema.attributes if item.kind != _native.ATTRIBUTE_TENSOR
        ]
        # By the index of an optional or variadic output, the keyword that asks for it.
        self.switches = {
            index: schema.spare_keyword(
                f"{item.name}_count" if item.is_variadic else f"with_{item.name}"
            )
            for index, item in enumerate(schema.outputs)
            if item.is_optional or item.is_variadic
        }
        # An op that only reads a resource must keep its place among those that change it.
        self.has_effect = schema.remembers or any(
            item.resource for item in (*schema.inputs, *schema.outputs)
        )
        self.gives_handles = any(item.resource for item in schema.outputs)
        name = schema.function_name
        if plugin.find(schema.full_name) is not schema:  # a gradient op, or one that was saved
            name = f"_{name}_v{schema.since}"
        self.library = _definitions(self.namespace)
        self.overload = self._define(self.namespace, name)
        self.direct = self._define_direct(f"{self.namespace}__{name}")
        # For an eager call on plain tensors that need gradients; autograd may set a quicker one.
        self.differentiable: Callable[..., Any] = self.overload

    def _signature(self) -> str:
        schema = self.schema
        typed = [(_tensor_type(item), item.keyword) for item in schema.inputs]
        typed += [(_attribute_type(item), item.keyword) for item in self.tensor_attributes]
        parameters = [
            f"{kind} {name}" + "=None" * all(later.endswith("?") for later, _ in typed[index:])
            for index, (kind, name) in enumerate(typed)
        ]
        keywords = [
            f"{_attribute_type(item)} {item.keyword}" + "=None" * item.is_optional
            for item in self.plain_attributes
        ]
        keywords += [
            f"int {name}=-1" if schema.outputs[index].is_variadic else f"bool {name}=False"
            for index, name in self.switches.items()
        ]
        parameters += ["*", *keywords] if keywords else []
        return f"({', '.join(parameters)}) -> ({', '.join(map(_tensor_type, schema.outputs))})"

    def _define(self, namespace: str, name: str) -> Any:
        library, qualified = _definitions(namespace), f"{namespace}::{name}"
        # Tracers run any other operator for real if its tensors are constants.
        tags = (torch.Tag.nondeterministic_seeded,) if self.has_effect else ()
        # TorchScript would drop, merge or fold the calls of one that it knew only by its schema.
        analysis = "CONSERVATIVE" if self.has_effect else ""
        try:
            library.define(
                name + self._signature(), analysis, tags=(torch.Tag.pt2_compliant_tag, *tags)
            )
        except (RuntimeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise error_for(
                "already exists",
                f"PyTorch refuses {self.schema.full_name} as {qualified}: {reason}",
            ) from None
        index = self.plugin.schemas.index(self.schema)
        names = (namespace.encode(), name.encode())
        if namespace == DIRECT_NAMESPACE or not self.gives_handles:  # or see handles.py
            _bridges.check(bridge().oph_torch_implement(self.plugin.address, index, *names))
        torch.library.register_fake(qualified, self._fake, lib=library)
        if self.has_effect:
            ordered = torch._library.effects.EffectType.ORDERED
            torch.library._register_effectful_op(qualified, ordered, lib=library)
        return getattr(getattr(torch.ops, namespace), name).default

    def _define_direct(self, name: str) -> Any:
        direct, library = self._define(DIRECT_NAMESPACE, name), _definitions(DIRECT_NAMESPACE)
        library.impl(name, torch.library.fallthrough_kernel, "Autograd")
        # The older vmap, of is_grads_batched and vectorize, shows in the tensors alone.
        library.impl(name, lambda *args, **keywords: self.overload(*args, **keywords), "Batched")
        return direct._op

    def quickest(self, arguments: Sequence[Any]) -> Any:
        """What to call with these: `direct` only if nothing could want a derivative of the call."""
        is_plain = not (is_transformed() or torch.is_grad_enabled() or is_autocast())
        is_plain = is_plain and PLAIN_TYPES.issuperset(map(type, arguments))
        return self.direct if is_plain else self.overload

    # ---- Between the schema's arguments and a Call ----

    def read(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Call:
        schema, count = self.schema, len(self.schema.inputs)
        padded = [*arguments, *[None] * (count + len(self.tensor_attributes) - len(arguments))]
        values = [*padded[count:], *(keywords.get(item.keyword) for item in self.plain_attributes)]
        formals = (*self.tensor_attributes, *self.plain_attributes)
        wanted: list[bool] = []
        for index, output in enumerate(schema.outputs):
            if not output.is_variadic:
                wanted.append(not output.is_optional or keywords.get(self.switches[index], False))
            elif (length := keywords.get(self.switches[index], -1)) >= 0:
                wanted += [True] * length
            elif schema.has_variadic_input:
                wanted += [True] * len(padded[count - 1] or ())
        given = zip(formals, values, strict=True)
        attributes = {item.name: value for item, value in given if value is not None}
        return Call(padded[:count], attributes, tuple(wanted))

    def run(self, call: Call) -> list[Any]:
        """Gives one value for each output of the signature."""
        outputs = self.schema.outputs
        tensors = [call.attributes.get(item.name) for item in self.tensor_attributes]
        keywords = {
            item.keyword: call.attributes[item.name]
            for item in self.plain_attributes
            if item.name in call.attributes
        }
        for index, name in self.switches.items():
            is_list = outputs[index].is_variadic
            keywords[name] = len(call.wanted) - index if is_list else call.wanted[index]
        arguments = (*call.inputs, *tensors)
        return self.unpack(self.quickest(arguments)(*arguments, **keywords))

    def unpack(self, results: Any) -> list[Any]:
        return [results] if len(self.schema.outputs) == 1 else list(results or ())

    def pack(self, results: list[Any]) -> Any:
        """From one value per position to what the operator returns."""
        if self.schema.has_variadic_output:
            start = len(self.schema.outputs) - 1
            results = [*results[:start], results[start:]]
        return results[0] if len(results) == 1 else tuple(results) or None

    # ---- Inference ----

    def infer(self, call: Call, unknown_size: Callable[[], Any]) -> list[Result | None]:
        """The type at each position. A symbolic size goes through the host as a name."""
        for item in self.tensor_attributes:
            if item.name in call.attributes:
                raise error_for(
                    "unsupported",
                    f'{self.schema.full_name}: the tensor attribute "{item.name}" has no value '
                    "while PyTorch traces; call the op outside the compiled or exported code",
                )
        sizes: dict[Hashable, Any] = {}
        inputs = [
            None if tensor is None else self._type_of(position, tensor, sizes)
            for position, tensor in enumerate(flatten(call.inputs))
        ]
        types = infer(self.schema, inputs, call.attributes, call.wanted)
        note_traced(self.plugin, self.schema, (inputs, call.attributes, types))
        return [
            None if found is None else self._result(position, found, sizes, unknown_size)
            for position, found in enumerate(types)
        ]

    def _type_of(self, position: int, tensor: torch.Tensor, sizes: dict[Hashable, Any]) -> Type:
        argument = self.schema.input_at(position)
        if tensor.device.type not in ("cpu", "cuda", "meta"):
            raise error_for(
                "unsupported",
                f'{self.schema.full_name}: "{argument.name}" is on {tensor.device}; '
                "the bridge takes only CPU and CUDA tensors, so pass it through .cpu()",
            )
        if argument.resource:
            return Type("handle", (), argument.resource)
        shape = [size if isinstance(size, int) else str(size) for size in tensor.shape]
        sizes.update(zip(shape, tensor.shape, strict=True))
        dims = tuple(int(size) if str(size).isdigit() else size for size in shape)
        return Type(element_of(tensor), dims)

    def _result(
        self,
        position: int,
        found: Type,
        sizes: dict[Hashable, Any],
        unknown_size: Callable[[], Any],
    ) -> Result:
        output = self.schema.output_at(position)
        if output.resource:
            return Result(torch.int64, [])
        if found.element is None or found.shape is None:
            raise ArgumentError(
                f'{self.schema.full_name}: PyTorch must know the type and rank of "{output.name}" '
                "to trace the op, but neither the signature nor a shape function gives them"
            )
        written = output.dims if output.dims and len(output.dims) == len(found.shape) else ()
        shape = []
        for axis, size in enumerate(found.shape):
            if not isinstance(size, int):
                is_named = written and written[axis].isidentifier() and not output.is_variadic
                key = size or (("signature", written[axis]) if is_named else (position, axis))
                size = sizes[key] = sizes[key] if key in sizes else unknown_size()
            shape.append(size)
        return Result(getattr(torch, found.element), shape)

    def _fake(self, *arguments: Any, **keywords: Any) -> Any:
        call = self.read(arguments, keywords)
        device = device_of(call)
        for_ids = "cpu" if device.type == "cuda" else device
        inferred = self.infer(call, lambda: torch.library.get_ctx().new_dynamic_size())
        results: list[Any] = [
            result
            and torch.empty(
                result.shape,
                dtype=result.dtype,
                device=for_ids if self.schema.output_at(at).resource else device,
            )
            for at, result in enumerate(inferred)
        ]
        return self.pack(results)
