"""A plugin's ops as Python functions, which run at once or add a node."""

import inspect
import operator
import os
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

from .. import _native
from .._graph.building import apply
from .._graph.nodes import Operation
from .._graph.symbols import Chainable, Symbol, as_symbol, type_of
from .._values.arrays import has_floats, is_literal, to_array
from .._values.copying import Shared
from .._values.errors import ArgumentError, error_for, suggest
from .attributes import make_setting
from .host import Host, Plugin
from .schema import Argument, Schema

# How many combinations of attributes and types an op keeps a session for.
_PLAN_LIMIT = 64


class Op(_native.Op, Chainable, Shared):
    """An op. On arrays, or on nothing, it runs at once; on symbols, it adds a node."""

    def __init__(self, host: Host, schema: Schema, library: "OpLibrary | None" = None) -> None:
        self._host = host
        self._library = library
        self._positions: dict[str, int] = {}
        self._plans: dict[Hashable, _native.Plan] = {}
        super().__init__(host._native, self._positions, self._plans)
        self._define(schema)

    def _define(self, schema: Schema, versions: Sequence[Schema] = ()) -> None:
        self._schema = schema  # the newest
        self._versions = versions
        self.__name__ = self.__qualname__ = schema.function_name
        self.__doc__ = f"{schema.doc}\n\n{schema.signature}".lstrip()
        self.__dict__.pop("__signature__", None)
        self._forget()
        self._positions.clear()
        for position, argument in enumerate(schema.inputs):
            if not argument.is_variadic:
                self._positions[argument.keyword] = position

    @cached_property
    def __signature__(self) -> inspect.Signature:
        return self._schema.python_signature()

    def __get__(self, instance: object, owner: type | None = None) -> "Op":
        """Makes `help` and `inspect` treat an op as a function. It is never bound to `instance`."""
        return self

    def __repr__(self) -> str:
        domain = self._schema.domain
        return f"<op {domain and domain + '.'}{self._schema.signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._library, self._schema.full_name)

    def node(self, *arguments: Any, **keywords: Any) -> Any:
        """Adds a node, even if no argument is a symbol."""
        return self._add_node(*self._bind(arguments, keywords))

    def _forget(self) -> None:
        self._plans.clear()

    def _make_current(self) -> None:
        """Makes sure that the op's name means this op to the host."""
        if self._library is not None and not self._library._is_loaded:
            raise error_for("not found", f"{self._schema.full_name}: its plugin has been unloaded")

    def _call(self, arguments: tuple[Any, ...], keywords: dict[str, Any] | None, key: Any) -> Any:
        """Serves each call that the extension has no plan for."""
        inputs, operation, name = self._bind(arguments, keywords or {})
        if any(isinstance(value, Symbol) for value in inputs):
            return self._add_node(inputs, operation, name)
        inputs = self._convert(inputs)
        plan = self._plan(inputs, operation, key)
        result = plan.call(*inputs)
        if self._schema.loads_resource:
            result._origin = operation._replace(op=None)
        return result

    def _bind(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[list[Any], Operation, str | None]:
        schema = self._schema
        for keyword in keywords:
            if keyword not in self.__signature__.parameters:
                names = list(self.__signature__.parameters)
                raise ArgumentError(
                    f'{schema.full_name} has no argument "{keyword}"{suggest(keyword, names)}; '
                    f"it takes {', '.join(names)}"
                )
        try:
            given = self.__signature__.bind(*arguments, **keywords).arguments
        except TypeError as error:
            message = f"{self.__name__}{self.__signature__}: {error}"
            if schema.attributes and len(arguments) > len(schema.inputs):
                message += "; attributes go by keyword"
            raise ArgumentError(message) from None
        inputs: list[Any] = []
        for argument in schema.inputs:
            if argument.is_variadic:
                inputs += _items(given.get(argument.keyword, ()))
            else:
                inputs.append(given.get(argument.keyword))
        settings = tuple(
            make_setting(self._host._native, item.name, item.kind, value, schema.full_name)
            for item in schema.attributes
            if (value := given.get(item.keyword)) is not None
        )
        wanted = schema.choose_outputs(given.get(schema.spare_keyword("outputs")), len(inputs))
        while inputs and inputs[-1] is None:
            inputs.pop()
        operation = Operation(schema.domain, schema.name, settings, wanted, self)
        return inputs, operation, given.get(schema.spare_keyword("name"))

    def _convert(self, inputs: list[Any]) -> list[Any]:
        """Makes arrays of all but symbols and handles. Inputs that share a type variable agree."""
        schema, inputs = self._schema, list(inputs)
        shared = {item.variable for item in schema.inputs + schema.outputs if not item.is_variadic}
        leaders: dict[str | None, Any] = {}  # by variable: the input whose type the others follow
        present = [position for position, value in enumerate(inputs) if value is not None]
        for position in sorted(present, key=lambda position: _precedence(inputs[position])):
            argument, value = schema.input_at(position), inputs[position]
            leader = leaders.get(argument.variable)
            if not isinstance(value, Symbol | _native.Handle):
                value = inputs[position] = self._follow(leader, argument, value)
            is_shared = argument.variable is not None and argument.variable in shared
            if is_shared and (leader is None or not type_of(leader).element):
                leaders[argument.variable] = value
        return inputs

    def _follow(self, leader: Any, argument: Argument, value: Any) -> Any:
        element = None if leader is None else type_of(leader).element
        allowed = (element,) if element and element in argument.elements else argument.elements
        array = to_array(value, allowed, f'{self._schema.full_name}: input "{argument.name}"')
        if leader is not None and not element and is_literal(value):
            return self._host._standard_ops.cast_like(array, leader)
        return array

    def _plan(self, inputs: list[Any], operation: Operation, key: Any) -> _native.Plan:
        """The session for a direct call. A loading op gets a new one, which soon lets go."""
        schema = self._schema
        node = (
            *(schema.domain, schema.name, None),
            _names(schema.input_at, [value is not None for value in inputs], ()),
            _names(schema.output_at, operation.outputs, [item.name for item in schema.inputs]),
            operation.settings,
        )
        plan = self._plans.get(node)
        if plan is None:
            with self._host._lock:
                self._make_current()
                plan = self._host._native.plan_call(node, operation.is_single)
        kinds = {setting.kind for setting in operation.settings}
        if schema.loads_resource or _native.ATTRIBUTE_TENSOR in kinds:
            return plan
        self._host._callers.add(self)
        if len(self._plans) >= 2 * _PLAN_LIMIT:
            self._forget()
        self._plans[node] = plan
        # The extension's key has a path as it was written, which depends on the current folder.
        if key is not None and _native.ATTRIBUTE_PATH not in kinds:
            self._plans[key] = plan
        return plan

    def _add_node(self, inputs: list[Any], operation: Operation, name: str | None) -> Any:
        operands = [None if value is None else as_symbol(value) for value in self._convert(inputs)]
        node, symbols = apply(operation, operands, name)
        return symbols[0] if operation.is_single else symbols or node


def _items(values: tuple[Any, ...]) -> Sequence[Any]:
    """The items of a variadic input, which may also come as one list of arrays or symbols."""
    is_list = len(values) == 1 and isinstance(values[0], list | tuple) and not is_literal(values[0])
    return list(values[0]) if is_list else values


def _precedence(value: Any) -> int:
    """Which input sets a shared type. A float comes before other literals, as in add(1, 0.5)."""
    if isinstance(value, Symbol | _native.Handle):
        return 0
    if not is_literal(value):
        return 1
    return 2 if has_floats(value) else 3


def _names(
    argument_at: Callable[[int], Argument], present: Sequence[bool], taken: Sequence[str]
) -> tuple[str, ...]:
    """Names for the values of a lone node, which follow its signature so that errors read well."""
    names = []
    for position, is_present in enumerate(present):
        argument = argument_at(position)
        name = f"{argument.name}[{position}]" if argument.is_variadic else argument.name
        names.append("" if not is_present else f"{name}'" if argument.name in taken else name)
    return tuple(names)


class OpLibrary(Shared):
    """The ops of one plugin, as snake_case functions, or by their own names as `library[name]`."""

    def __init__(self, host: Host, plugin: Plugin) -> None:
        self._host = host
        self.path = plugin.native.path
        self._ops: dict[str, Op] = {}
        self._adopt(plugin)

    def _adopt(self, plugin: Plugin | None) -> None:
        """Follows the plugin to a new generation, or to its end."""
        self._plugin = plugin
        for op in self._ops.values():
            op._forget()
        if plugin is None:
            return
        plugin.libraries.add(self)
        description = plugin.native.describe()
        self.domain: str = description["domain"]
        self.generation: int = description["generation"]
        if description["reload_warning"] and self.generation > 1:
            warnings.warn(f"{self.path}: {description['reload_warning']}", stacklevel=2)
        schemas = sorted(map(Schema.read, description["ops"]), key=lambda schema: schema.since)
        versions: dict[str, list[Schema]] = {}
        for schema in schemas:
            versions.setdefault(schema.full_name, []).append(schema)
        newest = [each[-1] for each in versions.values()]
        for op in self._ops.values():
            if self.__dict__.get(op.__name__) is op:
                del self.__dict__[op.__name__]
        old, self._ops = self._ops, {}
        # Where two domains have an op of one name, the plugin's own domain gets the function.
        for schema in sorted(newest, key=lambda schema: schema.domain != self.domain):
            op = old.get(schema.full_name) or Op(self._host, schema, self)
            op._define(schema, versions[schema.full_name])
            self._ops[schema.full_name] = op
            if not hasattr(type(self), op.__name__):
                self.__dict__.setdefault(op.__name__, op)

    @property
    def _is_loaded(self) -> bool:
        return self._plugin is not None

    def unload(self) -> None:
        """Takes the ops away. Open sessions and handles keep the code that they need."""
        if self._plugin:
            self._host._unload(self._plugin)

    def reload(self) -> "OpLibrary":
        """Loads the file again if it has changed. The host must have been made with `reload`."""
        if not self._host._options[2]:
            raise ArgumentError("to reload a plugin, load it in an ophost.Host(reload=True)")
        with self._host._lock:
            plugin = self._host._load(self.path)
            plugin.kept = True
            if plugin is not self._plugin:
                self._adopt(plugin)
        return self

    def _find(self, name: object) -> Op | None:
        return self._ops.get(str(name)) or self._ops.get(f"{self.domain}.{name}")

    def __contains__(self, name: object) -> bool:
        return self._find(name) is not None

    def __getitem__(self, name: str) -> Op:
        op = self._find(name)
        if op is None:
            raise error_for(
                "not found", f'{self.path} has no op "{name}"{suggest(name, self._ops)}'
            )
        return op

    def __getattr__(self, name: str) -> Op:
        names = [op.__name__ for op in self.__dict__.get("_ops", {}).values()]
        raise AttributeError(f'the plugin has no op "{name}"{suggest(name, names)}')

    def __reduce__(self) -> tuple[Any, ...]:
        """By its path; or by its name if it is installed, since installations differ in place."""
        folder, file = os.path.split(self.path)
        is_installed = folder.endswith("/ophost/plugins")
        return self._host.load_op_library, (
            file.removesuffix(".so") if is_installed else self.path,
        )

    def __iter__(self) -> Iterator[Op]:
        return iter(self._ops.values())

    def __repr__(self) -> str:
        return f"<ophost.OpLibrary {self.path}: {', '.join(op.__name__ for op in self)}>"
