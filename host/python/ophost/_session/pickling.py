"""Pickles a session as its model, its plugins and the files that its path attributes name.

On the other side they are written to a cache, under the digest of their contents, and the model's
paths are redirected there.
"""

import contextlib
import os
import stat
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from .. import _native
from .._graph.graph import emitting
from .._runtime.host import Host, runtime_of
from .._runtime.runtime import Plugin
from .._runtime.workers import WorkerOptions
from .._values.errors import error_for
from .._values.locks import Locked
from .._values.paths import PathLike, cache_folder
from .model import Model

# Sessions that came with the same plugins and files get one host, and so share named resources.
_hosts: "weakref.WeakValueDictionary[tuple[Any, ...], Host]" = weakref.WeakValueDictionary()
_hosts_guard = Locked()

_STD = b"/ophost/plugins/std.so"


class Options(NamedTuple):
    """Those that travel with a pickle, once checked. Zero is the host's default."""

    threads: int
    memory_limit: int
    microseconds: int
    device: str | None
    keep_on_device: bool
    pickle_limit: int
    strict_shapes: bool = False
    rewrites: bool = True

    @property
    def native(self) -> tuple[int, int, int, str | None, bool, bool, bool]:
        return (*self[:5], self.strict_shapes, self.rewrites)


class File(NamedTuple):
    """A file as it travels. With no `data`, it must be found at `path` on the other side."""

    path: bytes
    data: bytes | None


@dataclass(frozen=True)
class Parcel:
    model: bytes
    plugins: list[File]
    files: dict[bytes, File]  # by the path as the model writes it
    missing: dict[bytes, bytes]  # likewise, the paths of what does not exist, such as an output
    options: Options
    workers: tuple[tuple[bytes, WorkerOptions], ...] = ()  # by the path of each isolated plugin


class Source:
    """What a session was opened from. Nothing is read until it is pickled."""

    def __init__(
        self, model: Model, description: dict[str, Any], options: Options, loaded: list[Plugin]
    ) -> None:
        self.model, self.options = model, options
        self.mutable_inputs = {
            name for name, _, flags in description["inputs"] if flags & _native.VALUE_MUTABLE
        }
        used = {library.identity for library in description["libraries"]}
        self.workers = {
            os.fsencode(plugin.native.path): plugin.worker
            for plugin in loaded
            if plugin.worker and plugin.native.identity in used
        }
        self.plugins = _plugin_paths(description)
        self.full_paths = model.resolve_paths(description)
        self.stamps = {path: _stamp(path) for path in (*self.plugins, *self.full_paths.values())}

    def pack(self) -> Parcel:
        native, plugins, full_paths = self.model.native, self.plugins, self.full_paths
        if graph := self.model.with_handles:
            with emitting(graph, save_in=b"") as emitter:
                native = emitter.graph
                description = native.infer()
            plugins, full_paths = (
                _plugin_paths(description),
                Model(native, called_paths=emitter.callees.full_paths).resolve_paths(description),
            )
        packed = [self._pack_plugin(path) for path in plugins]
        options = self.options
        if self.model.names:
            # It was built from symbols, and the promises of set_shape travel as a file's hints.
            options = options._replace(strict_shapes=True)
        return Parcel(
            native.serialize(),
            packed,
            *self._pack_files(full_paths),
            options,
            tuple(self.workers.items()),
        )

    def _pack_plugin(self, path: bytes) -> File:
        if os.path.isabs(path):
            return self._read(path)
        raise error_for(
            "unsupported",
            f"cannot pickle a session that uses the Python op {os.fsdecode(path)}; "
            "register the op and open the session in each process",
        )

    def _pack_files(
        self, full_paths: dict[bytes, bytes]
    ) -> tuple[dict[bytes, File], dict[bytes, bytes]]:
        """The smallest files go first, so that one large one does not crowd the others out."""
        stamps = {full: self.stamps.get(full) or _stamp(full) for full in full_paths.values()}
        files: dict[bytes, File] = {}
        room = self.options.pickle_limit
        for stamp, full in sorted((stamp, full) for full, stamp in stamps.items() if stamp):
            travels = stamp.is_file and stamp.size <= room
            room -= stamp.size * travels
            files[full] = self._read(full) if travels else File(full, None)
        return (
            {path: files[full] for path, full in full_paths.items() if full in files},
            {path: full for path, full in full_paths.items() if full not in files},
        )

    def _read(self, path: bytes) -> File:
        name = os.fsdecode(path)
        try:
            data = Path(name).read_bytes()
        except OSError as error:
            message = f"cannot pickle the session: cannot read {name}: {error.strerror}"
            raise error_for("input or output error", message) from None
        if self.stamps.get(path) not in (None, _stamp(path)):
            message = f"cannot pickle the session: {name} has changed since it was opened"
            raise error_for("failed", message)
        return File(path, data)


class _Stamp(NamedTuple):
    size: int
    modified: int
    is_file: bool


def _stamp(path: bytes) -> _Stamp | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _Stamp(status.st_size, status.st_mtime_ns, stat.S_ISREG(status.st_mode))


def _plugin_paths(description: dict[str, Any]) -> list[bytes]:
    """The installed std.so is linked to its installation's libraries, so each side uses its own."""
    paths = (os.fsencode(library.path) for library in description["libraries"])
    return [path for path in paths if not path.endswith(_STD)]


def unpack(parcel: Parcel) -> tuple[Model, list[tuple[PathLike, WorkerOptions | None]], Host]:
    """The model on this side, the plugins to load for it and where each runs, and its host."""
    workers = dict(parcel.workers)
    plugins: list[tuple[PathLike, WorkerOptions | None]] = [
        (os.fsdecode(_local_path(file)), workers.get(file.path)) for file in parcel.plugins
    ]
    plugins += [("std", worker) for path, worker in workers.items() if path.endswith(_STD)]
    files = {path: _local_path(file) for path, file in parcel.files.items()}
    with _hosts_guard.lock:
        host = _hosts.setdefault((*plugins, *files.values()), Host())
    graph = runtime_of(host).native.parse_graph(parcel.model, False, b"")
    redirects = files | parcel.missing
    for path, target in redirects.items():
        graph.redirect_path(path, target)
    return Model(graph, full_paths=redirects), plugins, host


def _local_path(file: File) -> bytes:
    """Where the file is on this side."""
    import hashlib  # slow to import

    if file.data is None:
        if os.path.exists(file.path):
            return file.path
        raise error_for(
            "not found",
            f"the session needs {os.fsdecode(file.path)}, which is not on this machine. Folders, "
            "and files past its pickle_limit, are not pickled; put it on shared storage",
        )
    folder = cache_folder("unpickled") / hashlib.sha256(file.data).hexdigest()[:32]
    path = folder / os.fsdecode(os.path.basename(file.path))
    try:
        _write_once(path, file.data)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}; set XDG_CACHE_HOME to another folder"
        raise error_for("input or output error", message) from None
    return os.fsencode(path)


def _write_once(path: Path, data: bytes) -> None:
    """Workers race here, and any may be killed, so the file appears by renaming."""
    with contextlib.suppress(FileNotFoundError):
        if path.read_bytes() == data:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial = Path(scratch, path.name)
        partial.write_bytes(data)
        partial.replace(path)
