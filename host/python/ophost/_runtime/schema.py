"""The parts of an op's signature, as the host parsed it."""

import inspect
import keyword
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import _native
from .._values.arrays import is_literal
from .._values.errors import ArgumentError, suggest
from .._values.types import Type


@dataclass(frozen=True)
class Formal:
    name: str
    flags: int

    @property
    def keyword(self) -> str:
        """Its name as a Python parameter."""
        return f"{self.name}_" if keyword.iskeyword(self.name) else self.name

    @property
    def is_optional(self) -> bool:
        return bool(self.flags & _native.ARGUMENT_OPTIONAL)


@dataclass(frozen=True)
class Argument(Formal):
    """An input or an output."""

    variable: str | None
    resource: str | None
    elements: tuple[str, ...]
    dims: tuple[str, ...] | None

    @property
    def is_variadic(self) -> bool:
        return bool(self.flags & _native.ARGUMENT_VARIADIC)

    @property
    def is_mutable(self) -> bool:
        return bool(self.flags & _native.ARGUMENT_MUTABLE)


@dataclass(frozen=True)
class Attribute(Formal):
    kind: int
    default: Any


class Binding(NamedTuple):
    """The arguments of a call, sorted out."""

    inputs: list[Any]  # by position; None where one is left out, but not at the end
    attributes: dict[str, Any]  # those that were given, by name
    outputs: tuple[bool, ...]  # whether each is computed
    name: str | None  # of the node


@dataclass(frozen=True)
class Schema:
    domain: str
    name: str
    since: int
    flags: int
    signature: str
    doc: str
    gradient: str | None
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    attributes: tuple[Attribute, ...]

    @staticmethod
    def read(fields: dict[str, Any]) -> "Schema":
        parts = {"inputs": Argument, "outputs": Argument, "attributes": Attribute}
        lists = {key: tuple(kind(**item) for item in fields[key]) for key, kind in parts.items()}
        return Schema(**{**fields, **lists})

    @property
    def full_name(self) -> str:
        return f"{self.domain}.{self.name}" if self.domain else self.name

    @property
    def function_name(self) -> str:
        """OpenFstLoad is open_fst_load, LSTMCell is lstm_cell, and And is and_."""
        name = self.name.replace("NaN", "Nan")
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", name).lower()
        return f"{name}_" if keyword.iskeyword(name) else name

    @property
    def docstring(self) -> str:
        return f"{self.doc}\n\n{self.signature}".lstrip()

    @property
    def loads_resource(self) -> bool:
        return bool(self.flags & _native.OP_LOADS_RESOURCE)

    @property
    def has_state(self) -> bool:
        return bool(self.flags & _native.OP_HAS_STATE)

    @property
    def changes_own_data(self) -> bool:
        """Whether a session that has the op may hold what its earlier runs left."""
        return self.has_state or any(item.is_mutable for item in self.inputs)

    @property
    def has_effect(self) -> bool:
        return bool(self.flags & _native.OP_EFFECT)

    @property
    def has_gradient(self) -> bool:
        """Whether it names a gradient op, or has a definition to differentiate."""
        return bool(self.gradient or self.flags & _native.OP_HAS_DEFINITION)

    @property
    def remembers(self) -> bool:
        """Whether a call can leave a trace: it has an effect, or a state."""
        return bool(self.flags & (_native.OP_EFFECT | _native.OP_HAS_STATE))

    @property
    def has_variadic_input(self) -> bool:
        return len(self.inputs) > 0 and self.inputs[-1].is_variadic

    @property
    def has_variadic_output(self) -> bool:
        return len(self.outputs) > 0 and self.outputs[-1].is_variadic

    def input_at(self, position: int) -> Argument:
        return self.inputs[min(position, len(self.inputs) - 1)]

    def output_at(self, position: int) -> Argument:
        return self.outputs[min(position, len(self.outputs) - 1)]

    def can_replace(
        self, newer: "Schema", attributes: Iterable[str], inputs: Sequence[Type | None]
    ) -> bool:
        """Whether this version takes a node of the newer one, whatever its types leave open."""
        defaults = {item.name: item.default for item in self.attributes}
        if not set(attributes) <= defaults.keys() or len(self.inputs) != len(newer.inputs):
            return False
        if any(defaults.get(item.name, item.default) != item.default for item in newer.attributes):
            return False
        for position, type in enumerate(inputs):
            own, new = self.input_at(position), newer.input_at(position)
            if type is None:
                continue
            if not set([type.element] if type.element else new.elements) <= set(own.elements):
                return False
            if own.dims != new.dims and (
                type.shape is None or len(type.shape) != len(own.dims or ())
            ):
                return False
        return True

    def spare_keyword(self, wanted: str) -> str:
        """`wanted`, with underscores added while the op itself uses the name."""
        while any(formal.keyword == wanted for formal in (*self.inputs, *self.attributes)):
            wanted += "_"
        return wanted

    def python_signature(self) -> inspect.Signature:
        """Inputs come by position or keyword, and all else by keyword."""
        # Not a cached_property, whose lock a fork could leave held.
        kept: inspect.Signature | None = vars(self).get("_signature")
        if kept is None:
            kept = vars(self)["_signature"] = self._make_signature()
        return kept

    def _make_signature(self) -> inspect.Signature:
        make, empty = inspect.Parameter, inspect.Parameter.empty
        parameters = []
        default: Any = empty
        for argument in self.inputs:
            # Python allows no required parameter after an optional one; the host checks those.
            default = None if argument.is_optional else default
            if argument.is_variadic:
                parameters.append(make(argument.keyword, make.VAR_POSITIONAL))
            else:
                kind = make.POSITIONAL_OR_KEYWORD
                parameters.append(make(argument.keyword, kind, default=default))
        for attribute in self.attributes:
            default = _as_written(attribute.default) if attribute.is_optional else empty
            parameters.append(make(attribute.keyword, make.KEYWORD_ONLY, default=default))
        if any(output.is_optional or output.is_variadic for output in self.outputs):
            parameters.append(make(self.spare_keyword("outputs"), make.KEYWORD_ONLY, default=None))
        parameters.append(make(self.spare_keyword("name"), make.KEYWORD_ONLY, default=None))
        try:
            return inspect.Signature(parameters)
        except ValueError as error:
            raise ArgumentError(f"{self.full_name} has no Python signature: {error}") from None

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Binding:
        signature = self.python_signature()
        for word in keywords:
            if word not in signature.parameters:
                names = list(signature.parameters)
                raise ArgumentError(
                    f'{self.full_name} has no argument "{word}"{suggest(word, names)}; '
                    f"it takes {', '.join(names)}"
                )
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            message = f"{self.function_name}{signature}: {error}"
            if self.attributes and len(arguments) > len(self.inputs):
                message += "; attributes go by keyword"
            raise ArgumentError(message) from None
        inputs: list[Any] = []
        for argument in self.inputs:
            if argument.is_variadic:
                inputs += _items(given.get(argument.keyword, ()))
            else:
                inputs.append(given.get(argument.keyword))
        attributes = {
            item.name: value
            for item in self.attributes
            if (value := given.get(item.keyword)) is not None
        }
        wanted = self.choose_outputs(given.get(self.spare_keyword("outputs")), len(inputs))
        while inputs and inputs[-1] is None:
            inputs.pop()
        return Binding(inputs, attributes, wanted, given.get(self.spare_keyword("name")))

    def name_values(
        self, inputs: Sequence[bool], outputs: Sequence[bool]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Names for the values that a lone node has, as in the signature, so errors read well."""
        taken = [item.name for item in self.inputs]
        return _names(self.input_at, inputs, ()), _names(self.output_at, outputs, taken)

    def choose_outputs(self, request: Any, input_count: int) -> tuple[bool, ...]:
        """Which outputs a node has, given the `outputs` argument of a call."""
        fixed = [output for output in self.outputs if not output.is_variadic]
        items = input_count - len(self.inputs) + 1 if self.has_variadic_input else None
        if self.has_variadic_output and isinstance(request, int) and 0 <= request < 2**20:
            items, request = request, None
        names = [request] if isinstance(request, str) else request or []
        # In ONNX's domain, an underscore marks an output that only the op's gradient may take.
        known = [output.name for output in fixed if self.domain or output.name[0] != "_"]
        if not isinstance(names, list | tuple | set) or not all(name in known for name in names):
            choices = ", ".join(known + ["a count"] * self.has_variadic_output)
            raise ArgumentError(f"{self.full_name}: outputs={request!r}, but it takes {choices}")
        wanted = [not output.is_optional or output.name in names for output in fixed]
        if not self.has_variadic_output:
            # An op whose outputs are all optional would otherwise give nothing.
            return tuple(wanted if any(wanted) or not wanted else [True, *wanted[1:]])
        if items is None:
            option = self.spare_keyword("outputs")
            raise ArgumentError(f"{self.full_name}: say how many outputs you want with {option}=N")
        return (*wanted, *[True] * items)


def _items(values: tuple[Any, ...]) -> Sequence[Any]:
    """The items of a variadic input, which may also come as one list of arrays or symbols."""
    is_list = len(values) == 1 and isinstance(values[0], list | tuple) and not is_literal(values[0])
    return list(values[0]) if is_list else values


def _names(
    argument_at: Callable[[int], Argument], present: Sequence[bool], taken: Sequence[str]
) -> tuple[str, ...]:
    names = []
    for position, is_present in enumerate(present):
        argument = argument_at(position)
        name = f"{argument.name}[{position}]" if argument.is_variadic else argument.name
        names.append("" if not is_present else f"{name}'" if argument.name in taken else name)
    return tuple(names)


def _as_written(default: Any) -> Any:
    """Attributes are float32, so 0.01 would otherwise be shown as 0.009999999776482582."""
    if isinstance(default, list | tuple):
        return type(default)(map(_as_written, default))
    return float(str(np.float32(default))) if isinstance(default, float) else default
