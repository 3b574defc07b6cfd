"""Lets an op follow others under torch.autocast, which give it float types that it may not take.

A call that the op can run is left alone. In any other, the floats become float32, or else the type
of the autocast region. As with PyTorch's own operators, float64 is never cast.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch

from ..._values.errors import Error
from ..._values.types import Type
from ..inference import node_graph
from .op import Call, Operator, element_of, flatten

_KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}
_CASTABLE = frozenset(["float16", "bfloat16", "float32"])

Elements = tuple[str | None, ...]  # for each position of an input


def register_autocast(operator: Operator) -> None:
    if any(_CASTABLE.intersection(item.elements) for item in operator.schema.inputs):
        rule = _Rule(operator)
        for device, key in _KEYS.items():
            operator.library.impl(operator.overload, partial(rule.kernel, device), key)


class _Rule:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._chosen: dict[tuple[Any, ...], Elements] = {}

    def kernel(self, device: str, /, *arguments: Any, **keywords: Any) -> Any:
        operator = self._operator
        call = operator.read(arguments, keywords)
        elements = iter(self._choose(device, call))

        def cast(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [cast(item) for item in value]
            element = next(elements)
            if element is None or value.device.type != device or element == element_of(value):
                return value
            return value.to(getattr(torch, element))

        count = len(call.inputs)
        keys = torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, _KEYS[device]))
        with torch._C._ExcludeDispatchKeyGuard(keys):
            return operator.overload(*map(cast, arguments[:count]), *arguments[count:], **keywords)

    def _choose(self, device: str, call: Call) -> Elements:
        given = tuple(None if item is None else element_of(item) for item in flatten(call.inputs))
        narrow = str(torch.get_autocast_dtype(device)).removeprefix("torch.")
        key = device, narrow, given
        if key not in self._chosen:
            choices = list(self._choices(given, narrow))
            found = next((item for item in choices if self._runs(device, call, item)), None)
            if found is None:  # something else is wrong, which the op will say
                return choices[1]
            self._chosen[key] = found
        return self._chosen[key]

    def _choices(self, given: Elements, narrow: str) -> Iterator[Elements]:
        """Fewer casts come first, since an op may want one input narrow and another wide."""
        formals = [self._operator.schema.input_at(position) for position in range(len(given))]
        pairs = list(zip(formals, given, strict=True))
        types_of = {
            formal.variable: {own for other, own in pairs if other.variable == formal.variable}
            for formal in formals
        }

        def first_of(position: int, order: Sequence[str | None]) -> str | None:
            formal, own = pairs[position]
            allowed = (element for element in order if element in formal.elements)
            return next(allowed, own) if own in _CASTABLE else own

        def unless_mixed(position: int) -> str | None:
            formal, own = pairs[position]
            return None if formal.variable and types_of[formal.variable] - {own, None} else own

        positions = range(len(given))
        yield given
        yield tuple(first_of(at, (unless_mixed(at), "float32", narrow)) for at in positions)
        yield tuple(first_of(at, ("float32", narrow)) for at in positions)
        yield tuple(first_of(at, (narrow, "float32")) for at in positions)

    def _runs(self, device: str, call: Call, elements: Elements) -> bool:
        """A signature may allow a type for which there is no kernel, so the host is asked."""
        schema, types = self._operator.schema, []
        for position, tensor in enumerate(flatten(call.inputs)):
            resource = schema.input_at(position).resource
            element = "handle" if resource else elements[position]
            types.append(None if tensor is None else Type(element, (None,) * tensor.ndim, resource))
        plain = {item.name for item in self._operator.plain_attributes}
        attributes = {name: value for name, value in call.attributes.items() if name in plain}
        try:
            steps = node_graph(schema, types, attributes, call.wanted).list_steps(device)
        except Error:
            return False
        # A session would fall back on the CPU, as a bridge does not. Only a copy has a source.
        return all(source or place.startswith(device) for _, _, place, source, _ in steps)
