"""Sessions. `run` and `cancel` are in the extension; this is how one is opened and closed."""

import codecs
import math
import os
import weakref
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

from . import _native, _pickling
from ._attributes import encode_path, make_setting
from ._errors import ArgumentError, Error, error_for, suggest
from ._graph import Graph, Outputs
from ._host import (
    Host,
    PathLike,
    Plugin,
    as_paths,
    check_device_name,
    count_option,
    host_or_default,
)
from ._nodes import Operation
from ._schema import Schema
from ._symbols import Symbol
from ._types import Type

Model: TypeAlias = PathLike | bytes | Graph | Outputs


class Options(NamedTuple):
    """Those that travel with a pickle, once checked. Zero is the host's default."""

    threads: int
    memory_limit: int
    microseconds: int
    device: str | None
    keep_on_device: bool
    pickle_limit: int

    @property
    def native(self) -> tuple[int, int, int, str | None, bool]:
        return self[:5]


class Session(_native.Session):
    """A checked model, ready to run on any number of threads.

    `model` is a path, the bytes of a file, a Graph, or the outputs to make one from. `plugins` stay
    loaded until the session closes. `deadline` is in seconds for each run, and `memory_limit` in
    bytes. `folder` is where a model given as bytes finds its files. `device` is for the nodes
    that name none. With `keep_on_device`, an output that a device computed is a DeviceArray.
    A pickle of the session takes up to `pickle_limit` bytes of the files that the model names.

    `inputs` and `outputs` give the Type of each by name.
    """

    def __init__(
        self,
        model: Model,
        *,
        plugins: PathLike | Iterable[PathLike] | None = None,
        threads: int | None = None,
        deadline: float | None = None,
        memory_limit: int | None = None,
        folder: PathLike | None = None,
        device: str | None = None,
        keep_on_device: bool = False,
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
        )
        if not isinstance(model, str | os.PathLike | bytes | bytearray | memoryview | Graph):
            model = Graph(model, host=host)
        self._begin(model, plugins, options, folder, host)

    def _begin(
        self, model: Any, plugins: Any, options: Options, folder: Any, host: Host | None
    ) -> None:
        if isinstance(model, Graph) and host not in (None, model.host):
            raise ArgumentError("the graph belongs to another host than the session")
        self.host, borrowed = _borrow(model.host if isinstance(model, Graph) else host, plugins)
        # At exit the plugins may as well stay loaded.
        self._give_back = weakref.finalize(self, self.host._give_back, borrowed)
        self._give_back.atexit = False
        try:
            self._start(model, folder, options, borrowed)
        except BaseException:
            self.close()
            raise

    def _start(
        self, model: Any, folder: PathLike | None, options: Options, borrowed: list[Plugin]
    ) -> None:
        host = self.host
        handles: dict[str, _native.Handle] = {}
        self._names: dict[tuple[int, int], str] = {}  # of symbols, by serial and output
        if isinstance(model, Graph):
            with host._lock:
                emitter = model._emit()
                handles, self._constants = emitter.handles, emitter.constants
                description = self._open(emitter.graph, *options.native)
            self._python_ops = [op for op in emitter.ops.values() if op._library is None]
            self._names = {(node.serial, i): name for (node, i), name in emitter.scope.items()}
            graph, base = emitter.graph, b""
        else:
            graph, base = _read(host, model, folder)
            # Held meanwhile, so that none dies between the host's finding it and our keeping it.
            python_ops = dict(host._python_ops)
            description = self._open_read(graph, options)
            paths = [library.path for library in description["libraries"]]
            self._python_ops = [python_ops[path] for path in paths if path in python_ops]
        with host._lock:
            for library in description["libraries"]:
                if os.path.isabs(library.path):
                    borrowed.append(host._track(library, found=True))
                    borrowed[-1].sessions += 1
        places = _pickling.find_places(description, model, base)
        self._source: _pickling.Source | None = _pickling.Source(
            model if handles else graph, description, places, options
        )
        self._remember(handles, _origins(host, description, places))
        self.inputs, self.outputs = (
            {name: Type(*type) for name, type, _ in description[side] if name not in handles}
            for side in ("inputs", "outputs")
        )

    def _open_read(self, graph: _native.Graph, options: Options) -> dict[str, Any]:
        try:
            return self._open(graph, *options.native)
        except Error as error:
            # The host knows only of plugins, and would send the user in search of python.so.
            advice = "no plugin serves its domain: load one, or put python.so on OPHOST_PLUGIN_PATH"
            better = "a model holds no Python code: register the function with @ophost.op first"
            error.args = (str(error).replace(advice, better),)
            raise

    def close(self) -> None:
        """Lets go of the session's resources, once the runs in progress have ended."""
        self._source = None
        self._constants = []
        self._close()
        self._give_back()

    def __reduce__(self) -> tuple[Any, ...]:
        return _pickling.reduce(self)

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
        name = self._names.get((item._node.serial, item._index)) if self._names else item.name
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
        items = (
            list(fetch) if isinstance(fetch, Iterable) and not isinstance(fetch, str) else [fetch]
        )
        names = list(map(self._name_of, items))
        if not all(isinstance(name, str) for name in names):
            raise ArgumentError(f"fetch takes the names of values, not {fetch!r}")
        return tuple(map(str, names))


def _borrow(
    host: Host | None, plugins: PathLike | Iterable[PathLike] | None
) -> tuple[Host, list[Plugin]]:
    """Loads the plugins, in a host of their own if none was chosen and the default has a rival."""
    paths = as_paths(plugins)
    chosen = host_or_default(host)
    try:
        return chosen, chosen._borrow(paths)
    except Error as error:
        if host is not None or error.code != "already exists":
            raise
    private = chosen._sibling()
    return private, private._borrow(paths)


def _microseconds(deadline: Any) -> int:
    if deadline is None or deadline == math.inf:
        return 0
    if not hasattr(deadline, "__float__") or not 0 < float(deadline) < 1e9:
        raise ArgumentError(f"deadline must be a positive number of seconds, not {deadline!r}")
    return math.ceil(float(deadline) * 1e6)


def _read(host: Host, model: Any, folder: PathLike | None) -> tuple[_native.Graph, bytes]:
    """The graph, and the folder that its paths start from."""
    if isinstance(model, _pickling.Redirected):
        return model.graph, b""
    if isinstance(model, str | os.PathLike):
        path = encode_path(model, "the model")
        return host._native.load_graph(path), os.path.dirname(path)
    data = bytes(model)
    base = b"" if folder is None else encode_path(folder, "folder")
    # A text model opens with its header or a comment. Neither character is a valid protobuf tag.
    is_text = data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or data[
        :4096
    ].lstrip().startswith((b"<", b"#"))
    return host._native.parse_graph(data, is_text, base), base


def _origins(
    host: Host, description: dict[str, Any], places: dict[bytes, bytes]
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
                        setting = places[os.fsencode(setting)]
                    settings.append(make_setting(host._native, item.name, item.kind, setting, name))
            origins[value] = Operation(domain, name, tuple(settings), (True,), None)
    return origins
