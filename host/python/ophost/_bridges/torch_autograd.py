"""Gives a PyTorch operator the gradient that its plugin declares."""

import functools
from collections.abc import Callable
from itertools import islice
from typing import Any

import torch

from .._runtime.schema import Schema
from .._values.errors import Error, error_for
from . import common as _bridges
from .gradients import Gradient, find_gradient
from .torch_op import Call, Operator, is_recorded

FindOperator = Callable[[_bridges.Plugin, Schema], Operator]


def register_autograd(operator: Operator, find_operator: FindOperator) -> None:
    """An op with no gradient gets a backward pass that says so; PyTorch's own would only warn."""
    schema = operator.schema
    takes_floats = any("float" in element for item in schema.inputs for element in item.elements)
    if schema.outputs and (takes_floats or operator.tensor_attributes):
        rule = _Rule(operator, find_operator)
        torch.library.register_autograd(operator.overload, rule.backward, setup_context=rule.save)
        operator.differentiable = rule.call


class _Rule:
    def __init__(self, forward: Operator, find_operator: FindOperator) -> None:
        self.forward = forward
        self.find_operator = find_operator
        self.argument_count = len(forward.schema.inputs) + len(forward.tensor_attributes)

    @functools.cached_property
    def gradient(self) -> Gradient:
        """Found when first needed, since it may be in a plugin that is loaded later."""
        return find_gradient(self.forward.plugin, self.forward.schema)

    @functools.cached_property
    def backward_operator(self) -> Operator:
        return self.find_operator(self.gradient.plugin, self.gradient.schema)

    @functools.cached_property
    def places(self) -> list[int | None]:
        """For each input of the gradient op, its index among the forward arguments, the outputs
        and their gradients, laid end to end."""
        outputs = self.argument_count
        starts = {
            "input": 0,
            "output": outputs,
            "gradient": outputs + len(self.forward.schema.outputs),
        }
        return [starts[item.kind] + item.index if item else None for item in self.gradient.sources]

    @functools.cached_property
    def optional_outputs(self) -> list[int]:
        """Those that the gradient op cannot do without, or without whose shape."""
        pairs = zip(self.gradient.sources, self.gradient.schema.inputs, strict=True)
        return [
            source.index
            for source, argument in pairs
            if source
            and source.kind != "input"
            and self.forward.schema.outputs[source.index].is_optional
            and (source.kind == "output" or not argument.is_optional)
        ]

    @functools.cached_property
    def plain(self) -> "_PlainRule | None":
        schemas = self.forward.schema, self.gradient.schema
        has_lists = any(item.has_variadic_input or item.has_variadic_output for item in schemas)
        has_gaps = any(item.is_optional for item in schemas[0].outputs)
        return None if has_lists or has_gaps or self.forward.tensor_attributes else _PlainRule(self)

    def call(self, *inputs: Any, **keywords: Any) -> Any:
        """Does what the operator would, without its trips between the dispatcher and Python."""
        try:
            plain = self.plain if torch.is_grad_enabled() else None
        except Error:
            plain = None
        if plain:
            return plain.apply(*inputs, keywords)
        return self.forward.overload(*inputs, **keywords)

    def save(self, ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
        """Keeps only the tensors that the gradient op takes, or that those are computed from."""
        try:
            plain = self.plain
        except Error:
            return  # the backward pass raises it again, if there ever is one
        if plain:
            plain.save(ctx, inputs, output, keyword_only_inputs)
            return
        places = self.places
        outputs = self.forward.unpack(output)
        missing = [index for index in self.optional_outputs if outputs[index] is None]
        tensors: list[Any] = []
        lengths: dict[int, int | None] = {}  # by place; None for one that is no list
        for place, value in enumerate((*inputs, *outputs)):
            is_attribute = len(self.forward.schema.inputs) <= place < self.argument_count
            if place in places or missing or is_attribute:
                is_list = isinstance(value, list | tuple)
                lengths[place] = len(value) if is_list else None
                tensors += value if is_list else (value,)
        ctx.save_for_backward(*tensors)
        ctx.notes = (lengths, missing, keyword_only_inputs)

    def backward(self, ctx: Any, *received: Any) -> tuple[Any, ...]:
        if self.plain:
            return self.plain.backward(ctx, received, ctx.needs_input_grad)
        gradient, forward = self.gradient, self.forward
        lengths, missing, keywords = ctx.notes
        values: list[Any] = [None] * (self.argument_count + len(received))
        saved = iter(ctx.saved_tensors)
        for place, length in lengths.items():
            values[place] = next(saved) if length is None else list(islice(saved, length))
        values += received
        passed = {}
        if missing or gradient.attributes:
            call = forward.read(values[: self.argument_count], keywords or {})
            passed = {k: v for k, v in call.attributes.items() if k in gradient.attributes}
            computed = self._compute_again(call, missing) if missing else []
            for index in missing:
                values[self.argument_count + index] = computed[index]
                values[index - len(received)] = torch.zeros_like(computed[index])
        arguments = [None if place is None else values[place] for place in self.places]
        if arguments and arguments[-1] is None and gradient.schema.has_variadic_input:
            arguments[-1] = []
        needs = ctx.needs_input_grad
        results = self.backward_operator.run(Call(arguments, passed, self.choose_outputs(needs)))
        by_input = dict(zip(gradient.targets, results, strict=True))
        return tuple([_keep(by_input.get(index), need) for index, need in enumerate(needs)])

    def choose_outputs(self, needs: tuple[Any, ...]) -> tuple[bool, ...]:
        """`needs` lacks the optional inputs that were left out at its end."""
        wanted: list[bool] = []
        for output, target in zip(self.gradient.schema.outputs, self.gradient.targets, strict=True):
            need: Any = needs[target] if target is not None and target < len(needs) else False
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


class _PlainRule:
    """Most ops have no list, optional output or tensor attribute. What goes where is then the same
    in every call, and is worked out once."""

    def __init__(self, rule: _Rule) -> None:
        self.rule, gradient = rule, rule.gradient
        first = rule.argument_count + len(rule.forward.schema.outputs)  # the place of a gradient
        self.saved = sorted({place for place in rule.places if place is not None and place < first})
        # Indices into the saved tensors, the outputs' gradients and a None, laid end to end.
        order = [*self.saved, *range(first, first + len(rule.forward.schema.outputs)), None]
        self.sources = [order.index(place) for place in rule.places]
        # For each input, an index into the gradient op's results and a None.
        self.targets = [
            gradient.targets.index(index) if index in gradient.targets else -1
            for index in range(rule.argument_count)
        ]
        theirs = {item.name: item.keyword for item in gradient.schema.attributes}
        self.keywords = [
            (item.keyword, theirs[item.name])
            for item in rule.forward.plain_attributes
            if item.name in gradient.attributes
        ]
        self.apply = self._make_function().apply

    def _make_function(self) -> Any:
        """It takes the inputs, and then a dict of the keywords."""
        direct, gaps = self.rule.forward.direct._op, (None,) * self.rule.argument_count

        def forward(ctx: Any, *arguments: Any) -> Any:
            inputs, keywords = arguments[:-1], arguments[-1]
            output = direct(*inputs, **keywords)
            self.save(ctx, inputs + gaps[len(inputs) :], output, keywords)
            return output

        def backward(ctx: Any, *received: Any) -> tuple[Any, ...]:
            return (*self.backward(ctx, received, ctx.needs_input_grad[:-1]), None)

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        return type(self.rule.forward.schema.name, (torch.autograd.Function,), methods)

    def save(self, ctx: Any, inputs: Any, output: Any, keywords: Any) -> None:
        if self.saved:
            values = (*inputs, *self.rule.forward.unpack(output))
            ctx.save_for_backward(*[values[place] for place in self.saved])
        if self.keywords:
            ctx.notes = {theirs: keywords.get(ours) for ours, theirs in self.keywords}

    def backward(self, ctx: Any, received: tuple[Any, ...], needs: Any) -> tuple[Any, ...]:
        operator = self.rule.backward_operator
        values = (*ctx.saved_tensors, *received, None) if self.saved else (*received, None)
        arguments = [values[index] for index in self.sources]
        keywords = dict(ctx.notes) if self.keywords else {}
        if operator.switches:
            wanted = self.rule.choose_outputs(needs)
            keywords.update((name, wanted[index]) for index, name in operator.switches.items())
        target = operator.overload if is_recorded(arguments) else operator.direct._op
        results = (*operator.unpack(target(*arguments, **keywords)), None)
        return tuple([results[self.targets[at] if on else -1] for at, on in enumerate(needs)])


def _keep(result: Any, need: Any) -> Any:
    """A gradient in the form of its input: one tensor, or a list for a variadic input."""
    if not isinstance(need, list | tuple):
        return result if need else None
    return [result[index] if result and on else None for index, on in enumerate(need)]
