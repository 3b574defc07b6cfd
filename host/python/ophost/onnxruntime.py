"""Runs plugins inside ONNX Runtime."""

import os
from pathlib import Path
from typing import Any

from ._bridges import common as _bridges
from ._bridges.common import clear_container, ledger, release, release_all, reset_states
from ._bridges.onnxruntime.session import load_beside, plugin_entries, read_entry, watch_sessions
from ._runtime.workers import Isolated, WorkerOptions, worker_for
from ._values.errors import ArgumentError, Error, error_for
from ._values.paths import PathLike, absolute, encode_plugin

__all__ = [
    "clear_container",
    "get_library_path",
    "ledger",
    "register",
    "release",
    "release_all",
    "reset_states",
]


def get_library_path() -> str:
    """The bridge's file, for RegisterCustomOpsLibrary in any language."""
    return str(_bridges.library_path("onnxruntime"))


def register(
    session_options: Any,
    plugin: PathLike,
    *more: PathLike,
    folder: PathLike | None = None,
    isolated: Isolated = False,
) -> None:
    """Adds the ops of plugins, each a path or a domain, to an `onnxruntime.SessionOptions`.

    Relative paths in a model's attributes are found from `folder`, or else from the current one.
    With `isolated`, the ops run in worker processes, whose crash is only an error.
    """
    if not hasattr(session_options, "register_custom_ops_library"):
        raise ArgumentError(f"expected an onnxruntime.SessionOptions, not {session_options!r}")
    worker = worker_for(isolated)
    paths = [_path_of(name, worker) for name in (plugin, *more)]
    load_beside(session_options, paths, worker)
    if folder is not None:
        _set(session_options, "ophost.folder", os.fspath(Path(folder).absolute()))
    if (
        session_options.intra_op_num_threads
        and read_entry(session_options, "ophost.threads") is None
    ):
        _set(session_options, "ophost.threads", str(session_options.intra_op_num_threads))
    unused = (key for key, path in plugin_entries(session_options) if path is None)
    entries = dict(zip(unused, paths, strict=False))
    for key, path in entries.items():
        _set(session_options, key, path)
        if worker:
            _set(session_options, f"{key}.isolated", "1")
    level = session_options.graph_optimization_level
    try:
        session_options.register_custom_ops_library(get_library_path())
    except Exception as error:  # its errors have no other common class
        for key in entries:
            _set(session_options, key, "")
        raise Error(f"cannot register {', '.join(paths)}: {error}") from None
    if watch_sessions():
        # The bridge turns optimizations off for an op's name, but few models will have that op.
        session_options.graph_optimization_level = level


def _path_of(plugin: PathLike, worker: WorkerOptions | None) -> str:
    name = encode_plugin(plugin)
    is_path = b"/" in name or name.endswith(b".so")
    return os.fsdecode(absolute(name)) if is_path else _bridges.load_plugin(plugin, worker).path


def _set(session_options: Any, key: str, value: str) -> None:
    if read_entry(session_options, key) == value:
        return
    try:
        session_options.add_session_config_entry(key, value)
    except (RuntimeError, TypeError):
        raise error_for(
            "unsupported", f"ONNX Runtime takes only short paths in UTF-8, and not {value!r}"
        ) from None
