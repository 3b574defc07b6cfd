"""Gives a PyTorch operator the gradient that its plugin declares, and refuses other derivatives.

The operator's autograd kernel works as those of PyTorch's own operators do: it runs the op below
autograd, and then records the results at one level, for each transform of torch.func in turn.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function

from ..._runtime.schema import Schema
from ..._values.errors import Error, error_for
from ..common import Plugin
from ..gradients import (
    Gradient,
    Kind,
    Source,
    attribute_has_no_gradient,
    find_gradient,
    ignored_gradient,
)
from .op import Operator, flatten, is_transformed

FindOperator = Callable[[Plugin, Schema], Operator]


def register_autograd(operator: Operator, find_operator: FindOperator) -> None:
    """An op with no gradient gets a backward pass that says so; PyTorch's own would only warn."""
    schema = operator.schema
    takes_floats = any("float" in element for item in schema.inputs for element in item.elements)
    if schema.outputs and (takes_floats or operator.tensor_attributes):
        rule = _Rule(operator, find_operator)
        operator.library.impl(operator.overload, rule.kernel, "Autograd", with_keyset=True)
        operator.differentiable = rule.call


class _Rule:
    """The tensors of a call are its inputs, with a variadic one spread out, and then its tensor
    attributes. Its results are spread out likewise. Both have None for a gap."""

    def __init__(self, forward: Operator, find_operator: FindOperator) -> None:
        self.forward, self._find_operator = forward, find_operator
        self._gaps = (None,) * (len(forward.schema.inputs) + len(forward.tensor_attributes))
        self._plan = functools.lru_cache(64)(self._make_plan)
        self._has_list = forward.schema.has_variadic_input
        self._is_single = len(forward.schema.outputs) == 1 and not forward.switches

    @functools.cached_property
    def _attach(self) -> Callable[..., Any]:
        """Function.apply would hand each transform of torch.func the whole call once more."""
        function = type(self.forward.schema.name, (_Node,), {})
        return super(torch.autograd.Function, function).apply  # type: ignore[misc,no-any-return]

    @functools.cached_property
    def _gradient(self) -> Gradient:
        """Found when first needed, since it may be in a plugin that is loaded later."""
        return find_gradient(self.forward.plugin, self.forward.schema)

    def _make_plan(self, tensor_count: int, result_count: int) -> "_Plan":
        backward = self._find_operator(self._gradient.plugin, self._gradient.schema)
        return _Plan(self.forward, self._gradient, backward, tensor_count, result_count)

    def call(self, *arguments: Any, **keywords: Any) -> Any:
        """For plain tensors outside any transform, of which one requires a gradient."""
        if not torch.is_grad_enabled():
            return self.forward.direct(*arguments, **keywords)
        return self._record(self.forward.direct, arguments, keywords, True)

    def kernel(self, keys: Any, /, *arguments: Any, **keywords: Any) -> Any:
        is_needed = torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments)

        def run(*arguments: Any, **keywords: Any) -> Any:
            below = keys & torch._C._after_autograd_keyset
            with torch._C._AutoDispatchBelowAutograd():
                return self.forward.overload.redispatch(below, *arguments, **keywords)

        if not is_transformed():
            if is_needed:
                return self._record(run, arguments, keywords, True)
            return run(*arguments, **keywords)
        with enable_single_level_autograd_function():
            return self._record(run, arguments, keywords, is_needed)

    def _record(
        self,
        run: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        is_needed: bool,
    ) -> Any:
        """Also if no gradient is needed: only PyTorch can tell whether there is a tangent."""
        forward = self.forward
        tensors = arguments + self._gaps[len(arguments) :]
        if self._has_list:
            count = len(forward.schema.inputs)
            tensors = (*tensors[: count - 1], *(tensors[count - 1] or ()), *tensors[count:])
        record = _Record(forward.schema, keywords)
        hidden: Sequence[int] = ()
        if is_needed:
            try:
                hidden = self._gradient.kept_outputs
            except Error as error:
                record.failure = error.with_traceback(None)
        if hidden:
            hidden = [index for index in hidden if not keywords.get(forward.switches[index])]
            keywords = keywords | {forward.switches[index]: True for index in hidden}
        given = run(*arguments, **keywords)
        record.results = (given,) if self._is_single else (*flatten(forward.unpack(given)),)
        if is_needed and not record.failure:
            record.plan = self._plan(len(tensors), len(record.results))
        results = self._attach(record, *tensors)
        record.results = ()  # or they and their node would keep each other alive
        if self._is_single:
            return results[0]
        return forward.pack([None if at in hidden else y for at, y in enumerate(results)])


class _Record:
    """One call, as its node in PyTorch's graph knows it."""

    results: tuple[Any, ...] = ()  # until they have their node
    plan: "_Plan | None" = None
    failure: Error | None = None  # why it has no plan
    layouts: Sequence[Any] = ()  # the shape, type and device of each result, if there are several

    def __init__(self, schema: Schema, keywords: dict[str, Any]) -> None:
        self.schema, self.keywords = schema, keywords


class _Node(torch.autograd.Function):
    """Takes a record and the call's tensors, and gives the results that the record holds."""

    @staticmethod
    def forward(ctx: Any, record: _Record, *tensors: Any) -> tuple[Any, ...]:
        ctx.record, results = record, record.results
        if record.plan:
            ctx.set_materialize_grads(False)
            if record.plan.saved:
                values = tensors + results
                ctx.save_for_backward(*[values[position] for position in record.plan.saved])
            if len(results) > 1:
                record.layouts = [
                    None if y is None else (y.shape, y.dtype, y.device) for y in results
                ]
        return results

    @staticmethod
    def backward(ctx: Any, *received: Any) -> tuple[Any, ...]:
        record = ctx.record
        if record.failure:
            raise error_for(record.failure.code, str(record.failure))
        return (None, *record.plan.run(ctx, received))

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Any, ...]:
        schema, results = ctx.record.schema, ctx.record.results
        if any(y is not None and y.is_floating_point() for y in results):
            message = f"{schema.full_name} has no forward-mode derivative; use a backward pass"
            raise error_for("unsupported", message)
        return (None,) * len(results)


class _Plan:
    """What goes where in the backward pass of calls with these numbers of tensors and results.

    A position counts along the call's tensors, its results, and the gradients of those.
    """

    def __init__(
        self,
        forward: Operator,
        gradient: Gradient,
        backward: Operator,
        tensor_count: int,
        result_count: int,
    ) -> None:
        self._schema, self._gradient, self._backward = forward.schema, gradient, backward
        self._input_count = tensor_count - len(forward.tensor_attributes)
        self._tensor_count, self._result_count = tensor_count, result_count
        self._attribute_positions = {
            item.name: self._input_count + at for at, item in enumerate(forward.tensor_attributes)
        }
        groups: list[Sequence[int]] = [self._positions(source) for source in gradient.sources]
        groups += [
            [self._attribute_positions[item.name]] if item.name in self._attribute_positions else []
            for item in backward.tensor_attributes
        ]
        first = tensor_count + result_count
        self.saved = sorted(
            {position for group in groups for position in group if position < first}
        )

        # From here on, an index counts along the saved tensors, the gradients, and a None.
        order = [*self.saved, *range(first, first + result_count)]
        self._arguments = [order.index(group[0]) if group else -1 for group in groups]
        self._items: list[int] | None = None  # of its variadic input
        if gradient.schema.has_variadic_input:
            self._items = [order.index(position) for position in groups[len(gradient.sources) - 1]]
        self._required_gradients = [
            position - first
            for argument, group in zip(gradient.schema.inputs, groups, strict=False)
            for position in group
            if position >= first and (argument.is_variadic or not argument.is_optional)
        ]
        self._ignored_gradients = [
            (output, position - first)
            for output in gradient.ignored_outputs
            for position in self._positions(Source(Kind.OUTPUT_GRADIENT, output))
        ]
        self._targets = [
            self._positions(None if target is None else Source(Kind.INPUT, target))
            for target in gradient.targets
        ]
        # The position of each tensor that gets a gradient, and which of the op's results that is.
        self._results = [
            (position, output + item)
            for output, positions in enumerate(self._targets)
            for item, position in enumerate(positions)
        ]
        self._gives_list = gradient.schema.has_variadic_output
        self._keywords = [
            (item.keyword, gradient.attributes[item.name])
            for item in backward.plain_attributes
            if item.name in gradient.attributes
        ]

    def _positions(self, source: Source | None) -> range:
        if source is None:
            return range(0)
        if source.kind == Kind.INPUT:
            formals, start, count = self._schema.inputs, 0, self._input_count
        else:
            formals, start, count = self._schema.outputs, self._tensor_count, self._result_count
            start += count if source.kind == Kind.OUTPUT_GRADIENT else 0
        end = count if formals[source.argument].is_variadic else source.argument + 1
        return range(start + source.argument, start + end)

    def run(self, ctx: Any, received: Sequence[Any]) -> list[Any]:
        """Gives a gradient, or None, for each of the call's tensors."""
        record, backward, needs = ctx.record, self._backward, ctx.needs_input_grad[1:]
        gradients: list[Any] = [None] * self._tensor_count
        if record.layouts or received[0] is None:
            if all(item is None for item in received):
                return gradients
            received = self._with_zeros(received, record.layouts)
        if self._attribute_positions or self._ignored_gradients:
            self._refuse_what_would_be_lost(received, needs)
        values = (*ctx.saved_tensors, *received, None)
        arguments = [values[at] for at in self._arguments]
        if self._items is not None:
            arguments[len(self._gradient.sources) - 1] = [values[at] for at in self._items]
        keywords = {}
        for keyword, default in self._keywords:
            given = record.keywords.get(keyword)
            keywords[keyword] = default if given is None else given
        for output, keyword in backward.switches.items():
            positions = self._targets[output]
            is_list = backward.schema.outputs[output].is_variadic
            keywords[keyword] = len(positions) if is_list else any(needs[at] for at in positions)
        results = backward.unpack(backward.quickest(arguments)(*arguments, **keywords))
        if self._gives_list:
            results = flatten(results)
        for position, result in self._results:
            if needs[position]:
                gradients[position] = results[result]
        return gradients

    def _with_zeros(self, received: Sequence[Any], layouts: Sequence[Any]) -> list[Any]:
        filled = list(received)
        for at in self._required_gradients:
            if filled[at] is None and layouts[at]:
                shape, dtype, device = layouts[at]
                filled[at] = torch.zeros(shape, dtype=dtype, device=device)
        return filled

    def _refuse_what_would_be_lost(self, received: Sequence[Any], needs: Sequence[bool]) -> None:
        for name, position in self._attribute_positions.items():
            if needs[position]:
                raise attribute_has_no_gradient(self._schema, name)
        for output, at in self._ignored_gradients:
            if received[at] is None:
                continue
            message = ignored_gradient(self._schema, self._gradient, output)
            # A compiled graph gives each of its outputs a gradient, which is zero if it is unused.
            # Before release 2.13, only the context shows that a backward pass is being compiled.
            if torch.compiler.is_compiling() or torch._guards.TracingContext.try_get():
                torch._assert_async(received[at].eq(0).all(), message)
            elif is_transformed() or torch.is_grad_enabled() or received[at].any():
                raise error_for("unsupported", message)
