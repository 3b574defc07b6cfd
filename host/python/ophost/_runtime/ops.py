"""An op as a Python function, which runs at once or adds a node."""

import inspect
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from .. import _native
from .._values.copying import Shared
from .._values.errors import error_for
from .._values.hooks import Chainable, Hook
from .attributes import Setting, make_setting
from .handles import set_origin
from .operands import Symbolic, convert_inputs
from .runtime import Plugin, Runtime
from .schema import Schema

# How many plans an op finds quickly. Each has up to two keys.
_PLAN_LIMIT = 64


class Operation(NamedTuple):
    """An op with its attributes: all of a node but its inputs."""

    domain: str
    name: str
    settings: tuple[Setting, ...]  # the payload of a graph attribute is a Body
    outputs: tuple[bool, ...]  # whether each is computed
    op: "Op | None"  # keeps the op registered; None for the host's own, and in a handle's origin
    callee: Any = None  # the Callee, if it calls a model

    @property
    def schema(self) -> Schema | None:
        return None if self.op is None else definition_of(self.op).schema

    @property
    def is_single(self) -> bool:
        """Whether a call gives one value, and not a tuple."""
        return sum(self.outputs) == 1 and not (self.schema and self.schema.has_variadic_output)


# Adds a node, from an operation, its inputs as they were given, and its name; and gives the result.
node_builder: Hook[Callable[[Operation, list[Any], str | None], Any]] = Hook()


class Definition:
    """What an Op stands for in its host, and the plans of its direct calls."""

    def __init__(self, runtime: Runtime, schema: Schema, library: object = None) -> None:
        self.runtime = runtime
        self.library = library  # None for a Python op
        self.positions: dict[str, int] = {}  # of the inputs, by keyword
        self.plans: dict[Hashable, _native.Plan] = {}
        self.update(None, [schema])

    def update(self, plugin: Plugin | None, versions: Sequence[Schema]) -> None:
        """Takes the op's versions, oldest first, from a generation of its plugin."""
        self.plugin, self.versions, self.schema = plugin, versions, versions[-1]
        self.forget()
        self.positions.clear()
        for position, argument in enumerate(self.schema.inputs):
            if not argument.is_variadic:
                self.positions[argument.keyword] = position

    def forget(self) -> None:
        self.plans.clear()

    def make_current(self) -> None:
        """Makes sure that the op's name means this op to the host."""
        if self.plugin is None:
            raise error_for("not found", f"{self.schema.full_name}: its plugin has been unloaded")
        self.runtime.register(self.plugin)

    def call(self, operation: Operation, inputs: Sequence[Any], key: Hashable = None) -> Any:
        """Runs the op on arrays and handles. `key` is how the extension finds calls like this."""
        schema = self.schema
        node = (
            *(schema.domain, schema.name, None),
            *schema.name_values([value is not None for value in inputs], operation.outputs),
            operation.settings,
        )
        plan = self.plans.get(node) or self._make_plan(node, operation)
        kinds = {setting.kind for setting in operation.settings}
        # A loading op gets a new session, which soon lets go of the resource.
        if not schema.loads_resource and _native.ATTRIBUTE_TENSOR not in kinds:
            if len(self.plans) >= 2 * _PLAN_LIMIT:
                self.forget()
            self.plans[node] = plan
            # The extension's key has a path as it was written, which depends on the current folder.
            if key is not None and _native.ATTRIBUTE_PATH not in kinds:
                self.plans[key] = plan
        result = plan.call(*inputs)
        if schema.loads_resource:
            set_origin(result, operation._replace(op=None))
        return result

    def _make_plan(self, node: Any, operation: Operation) -> _native.Plan:
        """One with a state is made once, and its plugin keeps it."""
        with self.runtime.lock:
            self.make_current()
            self.runtime.add_cache(self)
            if not (self.plugin and self.schema.has_state) or self.schema.loads_resource:
                return self.runtime.native.plan_call(node, operation.is_single)
            kept, key = self.plugin.stateful_plans, (node[:-1], self._contents(operation))
            if key not in kept:
                kept[key] = self.runtime.native.plan_call(node, operation.is_single)
            return kept[key]

    def _contents(self, operation: Operation) -> Hashable:
        """The attributes' values, which are the same whether or not a default was written out."""
        defaults = {
            item.name: make_setting(self.runtime.native, item.name, item.kind, item.default, "")
            for item in self.schema.attributes
            if item.default is not None
        }
        settings = defaults | {setting.name: setting for setting in operation.settings}
        return frozenset(setting.contents for setting in settings.values())


class Op(_native.Op, Chainable, Shared):
    """An op. On arrays, or on nothing, it runs at once; on symbols, it adds a node."""

    __name__: str
    __qualname__: str

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition.runtime.native, definition.positions, definition.plans)
        self._definition = definition
        describe(self)

    @property
    def __signature__(self) -> inspect.Signature:
        return self._definition.schema.python_signature()

    def __get__(self, instance: object, owner: type | None = None) -> "Op":
        """Makes `help` and `inspect` treat an op as a function. It is never bound to `instance`."""
        return self

    def __repr__(self) -> str:
        schema = self._definition.schema
        return f"<op {schema.domain and schema.domain + '.'}{schema.signature}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return operator.getitem, (self._definition.library, self._definition.schema.full_name)

    def node(self, *arguments: Any, **keywords: Any) -> Any:
        """Adds a node, even if no argument is a symbol."""
        return node_builder.get()(*self._bind(arguments, keywords))

    def _call(self, arguments: tuple[Any, ...], keywords: dict[str, Any] | None, key: Any) -> Any:
        """Serves each call that the extension has no plan for."""
        operation, inputs, name = self._bind(arguments, keywords or {})
        if any(isinstance(value, Symbolic) for value in inputs):
            return node_builder.get()(operation, inputs, name)
        definition = self._definition
        return definition.call(operation, convert_inputs(definition.schema, inputs), key)

    def _bind(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Operation, list[Any], str | None]:
        schema, host = self._definition.schema, self._definition.runtime.native
        inputs, attributes, outputs, name = schema.bind(arguments, keywords)
        settings = tuple(
            make_setting(host, item.name, item.kind, attributes[item.name], schema.full_name)
            for item in schema.attributes
            if item.name in attributes
        )
        return Operation(schema.domain, schema.name, settings, outputs, self), inputs, name


def definition_of(op: Op) -> Definition:
    return op._definition


def describe(op: Op) -> None:
    """Gives an op the name and docstring of its definition as it is now."""
    schema = definition_of(op).schema
    op.__name__ = op.__qualname__ = schema.function_name
    op.__doc__ = schema.docstring
