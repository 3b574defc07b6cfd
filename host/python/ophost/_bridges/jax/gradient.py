"""Gives a call in JAX the gradient that its plugin declares, and refuses other derivatives.

JAX gets a gradient by transposing a tangent. So the tangents of a call come from a linear primitive
that can be transposed, into a call of the gradient op, but cannot be run.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._runtime.schema import Argument
from ..._values.errors import Error, error_for
from ..gradients import Gradient, Kind, Source, find_gradient, ignored_gradient
from .api import ad, core, jax, mlir
from .arguments import describe, encode
from .call import Call, Value, add_plugin
from .primitive import apply, primitive, type_like

tangent = core.Primitive("ophost_tangent")
tangent.multiple_results = True


@dataclass(frozen=True, repr=False)
class _Tangent:
    """The parameter of `tangent`. That takes the saved values and then the inputs' tangents."""

    call: Call
    saved: tuple[tuple[Kind, int], ...]  # inputs and outputs, by position
    inputs: tuple[int, ...]  # the positions of those that have a tangent
    outputs: tuple[tuple[int, tuple[Any, ...], Any], ...]  # the position, shape and dtype of each

    def __repr__(self) -> str:
        return repr(self.call)


def register_rules() -> None:
    ad.primitive_jvps[primitive] = _differentiate
    ad.primitive_transposes[tangent] = _transpose
    ad.primitive_jvps[tangent] = _refuse
    mlir.register_lowering(tangent, _refuse)
    tangent.def_impl(_refuse)
    tangent.def_abstract_eval(
        lambda *operands, of: [type_like(operands, *output[1:]) for output in of.outputs]
    )


def _refuse(*_: Any, of: _Tangent) -> Any:
    message = f"{of.call.schema.full_name} has no forward-mode derivative"
    raise error_for("unsupported", f"{message}; use jax.grad, jax.vjp or jax.jacrev")


def _positions(arguments: Sequence[Argument], index: int | None, count: int) -> range:
    if index is None:
        return range(0)
    return range(index, count if arguments[index].is_variadic else index + 1)


def _sources(call: Call, source: Source | None) -> list[tuple[Kind, int]]:
    if source is None:
        return []
    is_input = source.kind == Kind.INPUT
    arguments = call.schema.inputs if is_input else call.schema.outputs
    count = len(call.inputs if is_input else call.wanted)
    return [(source.kind, at) for at in _positions(arguments, source.argument, count)]


def _by_position(present: Iterable[Any], values: Sequence[Any]) -> dict[int, Any]:
    return dict(zip((at for at, is_there in enumerate(present) if is_there), values, strict=True))


def _is_float(array: Any) -> bool:
    return bool(jax.numpy.issubdtype(jax.typeof(array).dtype, jax.numpy.floating))


def _gradient_of(call: Call) -> Gradient | None:
    try:
        return find_gradient(call.plugin, call.schema)
    except Error:
        return None  # it is raised again if a gradient is ever wanted


def with_kept_outputs(call: Call) -> Call:
    """Adds the optional outputs that the gradient op needs."""
    kept = gradient.kept_outputs if (gradient := _gradient_of(call)) else ()
    return replace(call, wanted=tuple(y or at in kept for at, y in enumerate(call.wanted)))


def select(call: Call, whole: Call, results: Sequence[Any]) -> dict[int, Any]:
    """Those results of `whole` that `call` wants, by position."""
    return {at: y for at, y in _by_position(whole.wanted, results).items() if call.wanted[at]}


def _differentiate(
    operands: Sequence[Any], tangents: Sequence[Any], *, call: Call
) -> tuple[list[Any], list[Any]]:
    given = _by_position(call.inputs, tangents)
    moving = {at: x for at, x in given.items() if type(x) is not ad.Zero and _is_float(x)}
    sources = gradient.sources if (gradient := _gradient_of(call)) else ()
    whole = with_kept_outputs(call)
    outputs = primitive.bind(*operands, call=whole)
    values = {(Kind.INPUT, at): x for at, x in _by_position(call.inputs, operands).items()}
    values |= {(Kind.OUTPUT, at): y for at, y in _by_position(whole.wanted, outputs).items()}
    saved = [key for source in sources for key in _sources(whole, source) if key in values]

    results = select(call, whole, outputs)
    derived = {at: ad.Zero(jax.typeof(y).to_tangent_aval()) for at, y in results.items()}
    floats = tuple((at, y.shape, y.dtype) for at, y in results.items() if _is_float(y))
    if moving and floats:
        of = _Tangent(whole, tuple(saved), tuple(moving), floats)
        found = tangent.bind(*(values[key] for key in saved), *moving.values(), of=of)
        derived.update(zip((at for at, _, _ in floats), found, strict=True))
    return list(results.values()), list(derived.values())


def _transpose(cotangents: Sequence[Any], *operands: Any, of: _Tangent) -> list[Any]:
    call, schema = of.call, of.call.schema
    received = {at: y for (at, _, _), y in zip(of.outputs, cotangents, strict=True)}
    received = {at: y for at, y in received.items() if type(y) is not ad.Zero}
    if not received:
        return [None] * len(operands)
    if not schema.has_gradient:
        message = f"{schema.full_name} has no gradient"
        raise error_for("unsupported", f"{message}; put jax.lax.stop_gradient around its result")
    gradient = find_gradient(call.plugin, schema)
    for index in gradient.ignored_outputs:
        if any(at in received for at in _positions(schema.outputs, index, len(call.wanted))):
            raise error_for("unsupported", ignored_gradient(schema, gradient, index))
    tangents = zip(of.inputs, operands[len(of.saved) :], strict=True)
    needed = {at for at, x in tangents if ad.is_undefined_primal(x)}
    values = dict(zip(of.saved, operands, strict=False))
    values |= {(Kind.OUTPUT_GRADIENT, at): y for at, y in received.items()}
    found = _call_gradient_op(of, gradient, values, needed)
    return [*[None] * len(of.saved), *(found.get(at) for at in of.inputs)]


def _call_gradient_op(
    of: _Tangent, gradient: Gradient, values: dict[tuple[Kind, int], Any], needed: set[int]
) -> dict[int, Any]:
    """Gives the gradients by the positions of their inputs."""
    call, backward = of.call, gradient.schema
    targets: list[int | None] = []
    for output, index in zip(backward.outputs, gradient.targets, strict=True):
        positions = _positions(call.schema.inputs, index, len(call.inputs))
        targets += positions if positions or output.is_variadic else [None]
    if needed.isdisjoint(targets):
        return {}
    outputs = map(backward.output_at, range(len(targets)))
    wanted = tuple(
        target in needed or output.is_variadic or not output.is_optional
        for target, output in zip(targets, outputs, strict=True)
    )
    inputs: dict[int | None, Value | None] = dict(enumerate(call.inputs))
    hints = tuple(x and Value(x.element, x.shape) for x in map(inputs.get, targets))
    arrays = _gradient_inputs(of, gradient, values)
    add_plugin(gradient.plugin)
    index = gradient.plugin.schemas.index(backward)
    described, attributes = describe(backward, arrays, call.narrows), _attributes(call, gradient)
    made = Call(gradient.plugin, index, described, attributes, wanted, call.narrows, hints)
    results = _by_position(wanted, apply(made, [x for x in arrays if x is not None]))
    return {x: results[at] for at, x in enumerate(targets) if x is not None and x in needed}


def _gradient_inputs(
    of: _Tangent, gradient: Gradient, values: dict[tuple[Kind, int], Any]
) -> list[Any]:
    """The gradient of an output that nothing depends on is zeros, unless it can be left out."""
    types = {at: y[:2] for at, (_, y) in _by_position(of.call.wanted, of.call.results).items()}
    types |= {at: (dtype, shape) for at, shape, dtype in of.outputs}
    arrays: list[Any] = []
    for argument, source in zip(gradient.schema.inputs, gradient.sources, strict=True):
        keys = _sources(of.call, source)
        arrays += [None] * (not keys and not argument.is_variadic)
        for kind, at in keys:
            is_required = argument.is_variadic or not argument.is_optional
            if (kind, at) not in values and kind == Kind.OUTPUT_GRADIENT and is_required:
                dtype, shape = types[at]
                arrays.append(jax.numpy.zeros(shape, dtype))
            else:
                arrays.append(values.get((kind, at)))
    return arrays


def _attributes(call: Call, gradient: Gradient) -> tuple[tuple[str, Value], ...]:
    given = {name: value.read() for name, value in call.attributes}
    return tuple(
        (item.name, encode(gradient.schema, item, value))
        for item in gradient.schema.attributes
        if (value := given.get(item.name, gradient.attributes.get(item.name))) is not None
    )
