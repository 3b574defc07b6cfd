"""Sessions. `run` and `cancel` are in the extension; this is how one is opened and closed."""

import contextlib
import dataclasses
import math
import os
import warnings
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

from .. import _native
from .._graph.graph import Graph, Outputs
from .._graph.nodes import source_of
from .._graph.symbols import Symbol
from .._runtime.attributes import make_setting
from .._runtime.host import Host, host_or_default, host_over, runtime_of
from .._runtime.ops import Operation
from .._runtime.runtime import Plugin, Runtime
from .._runtime.schema import Schema
from .._runtime.workers import Isolated, WorkerOptions, worker_for
from .._values.checks import as_list, check_device_name, check_number, count_option
from .._values.errors import ArgumentError, Error, error_for, suggest
from .._values.paths import PathLike, as_paths, encode_path, write_whole
from .._values.types import Type
from .forking import renew
from .isolation import check_isolated, isolate_domains
from .model import Model, build_model, load_model, parse_model
from .pickling import Options, Parcel, Source, unpack

Description: TypeAlias = dict[str, Any]  # of a graph, from the extension
_Bytes = bytes | bytearray | memoryview


class Session(_native.Session):
    """A checked model, ready to run on any number of threads.

    `model` is a path, the bytes of a file, a Graph, or the outputs to make one from; or else an
    open session, whose model and weights this one then shares, with options of its own.

    `plugins` stay loaded until it closes. With `isolated`, they and the model's other plugins, but
    for the standard ops, run in worker processes, whose crash is only an error.

    `deadline` is in seconds for each run, and `memory_limit` in bytes. `folder` is where a model
    given as bytes finds its files. `device` is for the nodes that name none.
    With `keep_on_device`, an output that a device computed is a DeviceArray.
    With `strict_shapes`, a run fails if it contradicts a shape that the model's file declares.
    Without `rewrites`, no op replaces the nodes that spell out its definition.
    A pickle of the session takes up to `pickle_limit` bytes of the files that the model names.

    `inputs` and `outputs` give the Type of each by name.
    """

    inputs: dict[str, Type]
    outputs: dict[str, Type]
    host: Host
    _source: Source | None = None  # while it is open

    def __init__(
        self,
        model: "PathLike | bytes | Graph | Outputs | Session",
        *,
        plugins: PathLike | Iterable[PathLike] | None = None,
        isolated: Isolated = False,
        threads: int | None = None,
        deadline: float | None = None,
        memory_limit: int | None = None,
        folder: PathLike | None = None,
        device: str | None = None,
        keep_on_device: bool = False,
        strict_shapes: bool = False,
        rewrites: bool = True,
        pickle_limit: int = 64 << 20,
        host: Host | None = None,
    ) -> None:
        options = Options(
            count_option("threads", threads),
            count_option("memory_limit", memory_limit),
            _microseconds(deadline),
            None if device is None else check_device_name(device),
            bool(keep_on_device),
            count_option("pickle_limit", pickle_limit),
            bool(strict_shapes),
            bool(rewrites),
        )
        if folder is not None and not isinstance(model, _Bytes):
            raise ArgumentError("folder is only for a model that is given as bytes")
        if not isinstance(model, str | os.PathLike | _Bytes | Graph | Session):
            model = _as_graph(model, host)
        if isinstance(model, Graph | Session):
            if host not in (None, model.host):
                raise ArgumentError("the model belongs to another host than the session")
            host = model.host
        worker = worker_for(isolated)
        wanted = [(plugin, worker) for plugin in as_paths(plugins)]
        self._begin(model, wanted, options, folder, host, worker)

    def _begin(
        self,
        model: Any,
        plugins: list[tuple[PathLike, WorkerOptions | None]],
        options: Options,
        folder: Any,
        host: Host | None,
        worker: WorkerOptions | None = None,
    ) -> None:
        self.host, borrowed = _borrow(host, plugins)
        self._hold(borrowed)
        try:
            self._adopt(*self._open_model(model, folder, options, worker), options, borrowed)
        except BaseException:
            self.close()
            raise

    def _hold(self, borrowed: list[Plugin]) -> None:
        self._plugins = borrowed
        # At exit the plugins may as well stay loaded.
        self._give_back = weakref.finalize(self, runtime_of(self.host).give_back, borrowed)
        self._give_back.atexit = False

    def _open_model(
        self, given: Any, folder: Any, options: Options, worker: WorkerOptions | None
    ) -> tuple[Model, Description]:
        host, runtime = self.host, runtime_of(self.host)
        if isinstance(given, Graph | Session):
            with runtime.lock:
                model = build_model(given) if isinstance(given, Graph) else given._shared_model()
                return model, self._open_with_plugins(model, options, worker)
        if isinstance(given, _Bytes):
            model = parse_model(host, bytes(given), folder)
        else:
            model = given if isinstance(given, Model) else load_model(host, given)
        # Held meanwhile, so that none dies between the host's finding it and our keeping it.
        with runtime.lock:
            # By items, since a collection between listing a key and looking it up would lose it.
            python_ops = dict(runtime.python_ops.items())
        with contextlib.ExitStack() as held:
            if worker or runtime.has_workers:
                held.enter_context(runtime.lock)
                runtime.prefer(is_isolated=worker is not None)
                if not worker:
                    held.enter_context(runtime.hiding_borrowed_workers())
            description = self._open_with_plugins(model, options, worker)
        paths = [library.path for library in description["libraries"]]
        model.python_ops = [python_ops[path] for path in paths if path in python_ops]
        return model, description

    def _open_with_plugins(
        self, model: Model, options: Options, worker: WorkerOptions | None
    ) -> Description:
        runtime = runtime_of(self.host)
        for plugin in self._plugins:
            runtime.register(plugin)
        if worker:
            isolate_domains(runtime, model, worker, self._plugins)
        description = self._open(model.native, *options.native)
        if worker:
            check_isolated(description["libraries"])
        return description

    def _shared_model(self) -> Model:
        if self._source is None:
            raise ArgumentError("a session that is closed has no model to share")
        for op in self._source.model.python_ops:
            op.make_current()
        for plugin in self._plugins:
            runtime_of(self.host).register(plugin)
        return dataclasses.replace(self._source.model, handles=self._handles)  # a fork has its own

    def _adopt(
        self, model: Model, description: Description, options: Options, borrowed: list[Plugin]
    ) -> None:
        """Keeps what the open session needs, and learns its inputs and outputs."""
        files = (each for each in description["libraries"] if os.path.isabs(each.path))
        borrowed += map(runtime_of(self.host).borrow_found, files)
        self._source = Source(model, description, options, borrowed)
        self._names = model.names
        self._python_ops = model.python_ops  # also after `close`, for the runs in progress
        origins = _origins(self.host, description, self._source.full_paths)
        self._handles = model.handles
        self._remember(model.handles, origins)
        self.inputs, self.outputs = (
            {name: Type(*type) for name, type, _ in description[side] if name not in model.handles}
            for side in ("inputs", "outputs")
        )

    def fork(self) -> Self:
        """A session with this one's plans, weights and read-only resources.

        It has fresh kernel states, and a new instance of each private resource that a node changes.
        """
        if self._source is None:
            raise ArgumentError("cannot fork a session that is closed")
        fork = type(self).__new__(type(self))
        vars(fork).update(vars(self), inputs=dict(self.inputs), outputs=dict(self.outputs))
        fork._begin_fork(self, self._source.mutable_inputs.intersection(self._handles))
        return fork

    def _begin_fork(self, parent: "Session", changing: set[str]) -> None:
        runtime = runtime_of(self.host)
        self._hold(runtime.borrow_again(self._plugins))
        try:
            self._open_fork(parent)
            if changing:
                with runtime.lock:
                    self._shared_model()  # so that the loading ops' names mean its plugins
                    fresh = {name: renew(runtime, self._handles[name]) for name in changing}
                self._handles = self._handles | fresh
            self._remember(self._handles, {})
        except BaseException:
            self.close()
            raise

    def save_state(self, path: PathLike) -> None:
        """Writes the state of the session's resources to a file."""
        file, state = Path(os.fsdecode(encode_path(path, "the state's file"))), self._save(0)
        write_whole(file, lambda stream: stream.write(state))

    def restore_state(self, path: PathLike) -> None:
        """Takes the state that a session of the same model saved. A failure changes nothing."""
        file = Path(os.fsdecode(encode_path(path, "the state's file")))
        try:
            self._restore(file.read_bytes(), 0)
        except Error as error:
            raise error_for(error.code, f"{file}: {error}") from None
        except OSError as error:
            code = "not found" if isinstance(error, FileNotFoundError) else "input or output error"
            raise error_for(code, f"{file}: {error.strerror}") from None

    def close(self) -> None:
        """Lets go of the session's resources, once the runs in progress have ended."""
        self._source, self._handles = None, {}
        self._close()
        self._give_back()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._source is None:
            raise ArgumentError("cannot pickle a session that is closed")
        parcel = self._source.pack()
        try:
            state = self._save(0)
        except Error as error:
            if error.code != "unsupported":
                raise
            state = self._save(_native.STATE_SKIP_UNSAVABLE)
            warnings.warn(f"the pickle drops part of the session's state: {error}", stacklevel=2)
        return unpickle, (type(self), parcel, state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{name}: {type}" for name, type in getattr(self, side, {}).items())
            for side in ("inputs", "outputs")
        )
        return f"<ophost.Session ({inputs}) -> ({outputs})>"

    # `run` calls these for arguments that are not plain dicts, lists and strings.

    def _name_of(self, item: Any) -> Any:
        if not isinstance(item, Symbol):
            return item
        node, index = source_of(item)
        name = self._names.get((node.identity, index)) if self._names else item.name
        if name is None:
            raise error_for("not found", f"{item!r} is not a value of this session's model")
        return name

    def _feed_dict(self, feeds: Any) -> dict[Any, Any]:
        if not isinstance(feeds, Mapping):
            raise ArgumentError(
                f"feeds must be a dict by input name ({', '.join(self.inputs) or 'there is none'}),"
                f" not {type(feeds).__name__}"
            )
        return dict(feeds)

    def _input_name(self, key: Any) -> str:
        name = self._name_of(key)
        if not isinstance(name, str) or name not in self.inputs:
            raise error_for(
                "not found",
                f'the model has no input "{name}"{suggest(name, self.inputs)}; '
                f"it takes {', '.join(self.inputs) or 'none'}",
            )
        return name

    def _fetched_names(self, fetch: Any) -> tuple[str, ...]:
        if isinstance(fetch, dict) and not all(
            isinstance(x, Type | Symbol) for x in fetch.values()
        ):
            raise ArgumentError("run takes the feeds first, and then the names to fetch")
        names = list(map(self._name_of, as_list(fetch)))
        if not all(isinstance(name, str) for name in names):
            raise ArgumentError(f"fetch takes the names of values, not {fetch!r}")
        return tuple(map(str, names))


def unpickle(kind: type[Session], parcel: Parcel, state: bytes | None = None) -> Session:
    """A pickle of release 1.0 has no state."""
    model, plugins, host = unpack(parcel)
    session = kind.__new__(kind)
    session._begin(model, plugins, parcel.options, None, host)
    try:
        if state is not None:
            session._restore(state, _native.STATE_JOIN_SHARED)
    except BaseException:
        session.close()
        raise
    return session


def may_have_state(session: Session) -> bool:
    """Whether one of its plugins has an op whose results depend on the session's earlier runs."""
    ops = (op for plugin in session._plugins for op in plugin.native.describe()["ops"])
    return any(Schema.read(op).changes_own_data for op in ops)


def input_name(session: Session, key: Any) -> str:
    """Of an input that is given by name or by symbol. The error lists those there are."""
    return session._input_name(key)


def _as_graph(outputs: Any, host: Host | None) -> Graph:
    if isinstance(outputs, Symbol | Mapping | list | tuple):
        return Graph(outputs, host=host)
    fixes = {"SerializeToString": "SerializeToString()", "read": "read()", "graph": "graph()"}
    hint = next((f"; pass its {fixes[name]}" for name in fixes if hasattr(outputs, name)), "")
    kind = type(outputs).__name__
    raise ArgumentError(
        f"a model is a path, bytes, a Graph, symbols or a Session, not {kind}{hint}"
    )


def _borrow(
    host: Host | None, plugins: list[tuple[PathLike, WorkerOptions | None]]
) -> tuple[Host, list[Plugin]]:
    """Loads the plugins, in a host of their own if none was chosen and the default has a rival."""
    chosen = host_or_default(host)
    try:
        return chosen, runtime_of(chosen).borrow(plugins)
    except Error as error:
        if host is not None or error.code != "already exists":
            raise
    private = Runtime(runtime_of(chosen).options)
    return host_over(private), private.borrow(plugins)


def _microseconds(deadline: Any) -> int:
    seconds = math.inf if deadline is None else check_number("deadline", deadline)
    if seconds == math.inf:
        return 0
    if not 0 < seconds < 1e9:
        raise ArgumentError(f"deadline must be a positive number of seconds, not {deadline!r}")
    return math.ceil(seconds * 1e6)


def _origins(
    host: Host, description: dict[str, Any], full_paths: dict[bytes, bytes]
) -> dict[str, Operation]:
    """The loading op behind each handle that the model makes, by the name of the value."""
    if not description["sources"]:
        return {}
    loading = [
        Schema.read(op)
        for library in description["libraries"]
        for op in library.describe()["ops"]
        if op["flags"] & _native.OP_LOADS_RESOURCE
    ]
    schemas = {(s.domain, s.name): s for s in sorted(loading, key=lambda schema: schema.since)}
    origins = {}
    for value, domain, name, given in description["sources"]:
        if schema := schemas.get((domain, name)):
            settings = []
            for item in schema.attributes:
                if (setting := given.get(item.name)) is not None:
                    if item.kind == _native.ATTRIBUTE_PATH and setting:
                        setting = full_paths[os.fsencode(setting)]
                    settings.append(
                        make_setting(runtime_of(host).native, item.name, item.kind, setting, name)
                    )
            origins[value] = Operation(domain, name, tuple(settings), (True,), None)
    return origins
