"""Python functions as ops: the `op` decorator and `py_func`."""

import contextlib
import functools
import inspect
import itertools
import pkgutil
import re
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import _native
from .._graph.building import common_host
from .._graph.symbols import Symbol
from .._values.checks import signature_of
from .._values.errors import ArgumentError, error_for
from .._values.types import Dim, Type, make_type
from .contract import Contract, locate
from .host import Host, Plugin, host_or_default
from .library import Op
from .schema import Argument, Schema

Function = Callable[..., Any]


class PythonOp(Op):
    """An op whose kernel is a Python function. It is registered for as long as it is referred to.

    A later op of the same name takes its place for the models that are loaded afterwards.
    """

    def __init__(
        self,
        function: Function,
        signature: str,
        *,
        backward: Function | None = None,
        domain: str = "python",
        stateful: bool = False,
        cast: bool = False,
        host: Host | None = None,
        is_listed: bool = False,
    ) -> None:
        if not callable(function) or not (backward is None or callable(backward)):
            raise ArgumentError("an op is made from a function, and its gradient from another")
        host = host_or_default(host)
        doc = inspect.getdoc(function) if inspect.isroutine(function) else None
        schema = _parse(signature, domain, doc or "", bool(stateful))
        super().__init__(host, schema)
        gradient = f"{schema.name}Grad" if backward else None
        kernel = _kernel(host, function, Contract(function, schema, cast, is_listed))
        self._descriptors = [(signature, schema.doc, gradient, bool(stateful), kernel)]
        if backward:
            text, adapted = _gradient(schema, backward)
            kernel = _kernel(host, adapted, Contract(backward, _parse(text, domain, ""), cast))
            self._descriptors.append((text, f"The gradient of {schema.name}.", None, False, kernel))
        self._unregister: Callable[[], object] = tuple
        self._origin = [getattr(function, name, "") for name in ("__module__", "__qualname__")]
        self._make_current()

    def __reduce__(self) -> tuple[Any, ...]:
        """By its place, as a function is pickled."""
        place = ":".join(self._origin)
        with contextlib.suppress(ValueError, ImportError, AttributeError):
            if pkgutil.resolve_name(place) is self:
                return pkgutil.resolve_name, (place,)
        raise error_for(
            "unsupported",
            f"cannot pickle the Python op {self._schema.full_name}; "
            "define it with @ophost.op at the top level of a module",
        )

    def _make_current(self) -> None:
        host, key = self._host, _library_name(self._schema.domain, self._schema.name)
        with host._lock:
            rival = host._python_ops.get(key)
            if rival is self:
                return
            if rival is not None:
                del host._python_ops[key]
                rival._unregister()
            types = _resource_types(self._schema.signature, host._plugins.values())
            ops = tuple(self._descriptors)
            library = host._native.register_plugin(key, self._schema.domain, ops, types)
            self._unregister = weakref.finalize(self, host._native.unload_plugin, library)
            self._unregister.atexit = False
            host._python_ops[key] = self


def op(
    signature: str,
    *,
    backward: Function | None = None,
    domain: str = "python",
    stateful: bool = False,
    cast: bool = False,
    host: Host | None = None,
) -> Callable[[Function], Op]:
    """Makes a function an op. It gets the inputs by position and the attributes by keyword.

    `backward` names the values that it needs as its parameters: any input, output or attribute, and
    `y_grad` for the gradient of an output `y`. It returns a gradient for each input that can be a
    float. It can name one variadic argument, which comes as a tuple, and it returns a gradient or
    None for each item of a variadic input. A `stateful` op is never folded, dropped or run in
    parallel. With `cast`, results are converted to the declared types.
    """
    if not isinstance(signature, str):
        raise ArgumentError('ophost.op takes a signature, as in @ophost.op("F(x: T) -> (y: T)")')
    return functools.partial(
        PythonOp,
        signature=signature,
        backward=backward,
        domain=domain,
        stateful=stateful,
        cast=cast,
        host=host,
    )


def py_func(
    fn: Function,
    inputs: Any,
    dtypes: Any,
    shapes: Any = None,
    stateful: bool = True,
    *,
    cast: bool = False,
    name: str | None = None,
    host: Host | None = None,
) -> Any:
    """Applies `fn` to a list of inputs as an op: at once to arrays, and as a node to symbols.

    With one dtype and shape it gives one value, and with a list of each, a tuple.
    """
    inputs = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    is_single = not isinstance(dtypes, list | tuple)
    types = _result_types([dtypes] if is_single else dtypes, shapes)
    symbols = [value for value in inputs if isinstance(value, Symbol)]
    host = host_or_default(common_host((symbol._node for symbol in symbols), host))
    formals = ", ".join(f"x{index}: T{index}" for index in range(len(inputs)))
    results = ", ".join(f"y{index}: {_spell(type)}" for index, type in enumerate(types))
    with host._lock:
        signature = f"{_free_name(fn, host)}({formals}) -> ({results})"
        function = PythonOp(
            fn, signature, stateful=stateful, cast=cast, host=host, is_listed=not is_single
        )
    outputs = function(*inputs, name=name)
    if not types:
        return outputs
    outputs = (outputs,) if len(types) == 1 else outputs
    for output, type in zip(outputs, types, strict=True):
        if symbols and any(isinstance(dim, str) for dim in type.shape or ()):
            output.set_shape(type.shape)
    return outputs[0] if is_single else outputs


def _result_types(dtypes: Sequence[Any], shapes: Any) -> list[Type]:
    def is_shape(value: Any) -> bool:
        dims = value if isinstance(value, list | tuple) else [[]]
        return all(isinstance(dim, Dim) or hasattr(dim, "__index__") for dim in dims)

    if shapes is None:
        shapes = [None] * len(dtypes)
    elif len(dtypes) == 1 and is_shape(shapes):
        shapes = [shapes]
    if not isinstance(shapes, list | tuple) or len(shapes) != len(dtypes):
        raise ArgumentError(f"py_func needs a shape for each of its {len(dtypes)} dtypes")
    types = list(map(make_type, dtypes, shapes))
    if any(type.element in (None, "handle") for type in types):
        raise ArgumentError("py_func needs the element type of each result, which is a tensor")
    return types


def _spell(type: Type) -> str:
    """The type in a signature, where the names of dimensions would mean something else."""
    if type.shape is None:
        return str(type.element)
    return str(type._replace(shape=tuple(d if isinstance(d, int) else None for d in type.shape)))


def _free_name(function: Function, host: Host) -> str:
    words = re.findall("[A-Za-z][A-Za-z0-9]*", locate(function).partition(" ")[0])
    base = "".join(word[0].upper() + word[1:] for word in words) or "Function"
    names = itertools.chain([base], (f"{base}{number}" for number in itertools.count(2)))
    return next(name for name in names if _library_name("python", name) not in host._python_ops)


def _library_name(domain: str, name: str) -> str:
    return f"the Python op {domain}.{name}"


def _kernel(host: Host, function: Function, contract: Contract) -> _native.Kernel:
    left_out = {item.name: None for item in contract.schema.attributes if item.default is None}
    if left_out:
        function = functools.partial(function, **left_out)
    return _native.Kernel(
        host._native, function, contract, contract.checks_every_call, contract.open_outputs
    )


def _parse(signature: str, domain: str, doc: str, stateful: bool = False) -> Schema:
    """Only the host parses signatures, so this registers the op in one that is thrown away."""
    if not all(
        isinstance(text, str) and text.isprintable() for text in (domain, *signature.split())
    ):
        raise ArgumentError(f"{signature!r} in domain {domain!r} is not a valid signature")
    host = _native.Host(1, b"", False, False)
    descriptor = (signature, doc, None, stateful, _native.Kernel(host, None, None, False, 0))
    library = host.register_plugin("a Python op", domain, (descriptor,), _resource_types(signature))
    return Schema.read(library.describe()["ops"][0])


def _resource_types(signature: str, plugins: Iterable[Plugin] = ()) -> tuple[tuple[str, int], ...]:
    """Each type that the signature names, in the version of the plugin that has it, or else 1."""
    names = dict.fromkeys(re.findall(r"resource\s*<\s*([^\s>]+)", signature))
    known = (plugin.native.describe()["resource_types"] for plugin in list(plugins) if names)
    versions = dict(itertools.chain.from_iterable(known))
    return tuple((name, versions.get(name, 1)) for name in names)


# ---- Gradients ----

_ATTRIBUTES = re.compile(r'\s*\w+\s*(<(?:"(?:\\.|[^"\\])*"|[^">])*>)?')


def _gradient(schema: Schema, backward: Function) -> tuple[str, Function]:
    """The signature of the gradient op, and `backward` adapted to be its kernel."""
    if (declared := signature_of(backward)) is None:
        raise ArgumentError(f"backward needs named parameters; wrap {locate(backward)} in a lambda")
    parameters = declared.parameters
    taken = _values_for(schema, backward)
    floats = [item for item in schema.inputs if any("float" in name for name in item.elements)]
    inputs = [_spell_argument(name, item, item.is_optional) for name, item in taken.items()]
    outputs = [_spell_argument(f"{item.name}_grad", item, True) for item in floats]
    variables = {item.variable: item.elements for item in taken.values() if item.variable}
    limits = [f"{v}: {'|'.join(names)}" for v, names in variables.items() if "handle" not in names]
    written = _ATTRIBUTES.match(schema.signature)
    signature = (
        f"{schema.name}Grad{written and written[1] or ''}({', '.join(inputs)})"
        f" -> ({', '.join(outputs)}){' where ' if limits else ''}{', '.join(limits)}"
    )
    fixed = [name for name, item in taken.items() if not item.is_variadic]

    def kernel(*values: Any, **settings: Any) -> Any:
        known = {**dict(zip(fixed, values, strict=False)), **settings}
        known.update((name, values[len(fixed) :]) for name in list(taken)[len(fixed) :])
        return backward(**{name: known[name] for name in parameters if name in known})

    return signature, kernel


def _values_for(schema: Schema, backward: Function) -> dict[str, Argument]:
    """The inputs of the gradient op, each with the forward argument that it is like."""
    offered = {item.name: item for item in (*schema.inputs, *schema.outputs)}
    offered |= {f"{item.name}_grad": item for item in schema.outputs}
    attributes = [item.name for item in schema.attributes]
    parameters = inspect.signature(backward).parameters
    for name, parameter in parameters.items():
        if name not in (*offered, *attributes) and parameter.default is parameter.empty:
            raise ArgumentError(
                f'{locate(backward)} takes "{name}", but the gradient of {schema.name} '
                f"can take only {', '.join([*offered, *attributes])}"
            )
    variadic = [name for name, item in offered.items() if item.is_variadic and name in parameters]
    if len(variadic) > 1:
        raise error_for(
            "unsupported",
            f"{locate(backward)} takes {' and '.join(variadic)}, but an op has one variadic input",
        )
    # The inputs come too, since they settle the types and shapes of their gradients.
    if not variadic and schema.has_variadic_input:
        variadic = [schema.inputs[-1].name]
    names = [n for n, item in offered.items() if n in parameters or item in schema.inputs]
    return {n: offered[n] for n in (*(n for n in names if not offered[n].is_variadic), *variadic)}


def _spell_argument(name: str, like: Argument, is_optional: bool) -> str:
    type = f"resource<{like.resource}>" if like.resource else like.variable or like.elements[0]
    shape = "" if like.dims is None or like.resource else f"[{', '.join(like.dims)}]"
    return f"{name}{'?' * is_optional}: {type}{'...' * like.is_variadic}{shape}"
