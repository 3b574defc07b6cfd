"""Gives a PyTorch operator the gradient that its plugin declares."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch.utils import _pytree

from . import _bridges
from ._torch_op import Call, Operator
from .errors import Error, error_for
from .schema import Schema

FindOperator = Callable[[_bridges.Plugin, Schema], Operator]


def register_autograd(operator: Operator, find_operator: FindOperator) -> None:
    """An op with no gradient gets a backward pass that says so; PyTorch's own would only warn."""
    schema = operator.schema
    takes_floats = any("float" in element for item in schema.inputs for element in item.elements)
    if schema.outputs and (takes_floats or operator.tensor_attributes):
        rule = _Rule(operator, find_operator)
        torch.library.register_autograd(operator.overload, rule.backward, setup_context=rule.save)


class _Rule:
    def __init__(self, forward: Operator, find_operator: FindOperator) -> None:
        self.forward = forward
        self.find_operator = find_operator

    @functools.cached_property
    def gradient(self) -> _bridges.Gradient:
        """Found when first needed, since it may be in a plugin that is loaded later."""
        return _bridges.find_gradient(self.forward.plugin, self.forward.schema)

    def save(self, ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        """Keeps only what the gradient op takes, or what is needed to compute that."""
        try:
            gradient = self.gradient
        except Error:
            return  # the backward pass raises it again, if there ever is one
        call = self.forward.read(inputs, keyword_only_inputs or {})
        outputs = self.forward.unpack(output)
        ctx.missing = [
            source.index
            for source, argument in zip(gradient.sources, gradient.schema.inputs, strict=True)
            if source
            and source.kind != "input"
            and outputs[source.index] is None
            and (source.kind == "output" or not argument.is_optional)
        ]

        def needed(kind: Literal["input", "output"], values: list[Any]) -> list[Any]:
            return [
                value if ctx.missing or _bridges.Source(kind, index) in gradient.sources else None
                for index, value in enumerate(values)
            ]

        kept = (needed("input", call.inputs), needed("output", outputs), call.attributes)
        leaves, ctx.layout = _pytree.tree_flatten(kept)
        ctx.wanted = call.wanted
        ctx.others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]
        ctx.save_for_backward(
            *(leaf if isinstance(leaf, torch.Tensor) else None for leaf in leaves)
        )

    def backward(self, ctx: Any, *received: Any) -> tuple[Any, ...]:
        gradient = self.gradient
        pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
        leaves = [other if tensor is None else tensor for tensor, other in pairs]
        inputs, outputs, attributes = _pytree.tree_unflatten(leaves, ctx.layout)
        values = {"input": inputs, "output": outputs, "gradient": list(received)}
        if ctx.missing:
            computed = self._compute_again(Call(inputs, attributes, ctx.wanted), ctx.missing)
            for index in ctx.missing:
                values["output"][index] = computed[index]
                values["gradient"][index] = torch.zeros_like(computed[index])
        arguments = [
            values[source.kind][source.index] if source else [] if item.is_variadic else None
            for source, item in zip(gradient.sources, gradient.schema.inputs, strict=True)
        ]
        needs = ctx.needs_input_grad
        passed = {name: attributes[name] for name in gradient.attributes if name in attributes}
        call = Call(arguments, passed, self._choose_outputs(needs))
        results = self.find_operator(gradient.plugin, gradient.schema).run(call)
        by_input = dict(zip(gradient.targets, results, strict=True))
        return tuple(_keep(by_input.get(index), need) for index, need in enumerate(needs))

    def _choose_outputs(self, needs: tuple[Any, ...]) -> tuple[bool, ...]:
        """`needs` lacks the optional inputs that were left out at its end."""
        wanted: list[bool] = []
        for output, target in zip(self.gradient.schema.outputs, self.gradient.targets, strict=True):
            need = needs[target] if target is not None and target < len(needs) else False
            if output.is_variadic:
                wanted += [True] * len(need or ())
            else:
                wanted.append(not output.is_optional or bool(need))
        return tuple(wanted)

    def _compute_again(self, call: Call, missing: list[int]) -> list[Any]:
        """Gets optional outputs that the gradient op takes, but that nobody asked for."""
        schema = self.forward.schema
        if self.forward.changes_something:
            names = [schema.outputs[index].name for index in missing]
            raise error_for(
                "unsupported", f"the gradient of {schema.full_name} needs outputs={names}"
            )
        wanted = tuple(on or index in missing for index, on in enumerate(call.wanted))
        return self.forward.run(call._replace(wanted=wanted))


def _keep(result: Any, need: Any) -> Any:
    """A gradient in the form of its input: one tensor, or a list for a variadic input."""
    if not isinstance(need, list | tuple):
        return result if need else None
    return [result[index] if result and on else None for index, on in enumerate(need)]
