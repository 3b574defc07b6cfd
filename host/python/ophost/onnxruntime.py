"""Runs plugins inside ONNX Runtime."""

import itertools
import os
from pathlib import Path
from typing import Any

from ._bridges import common as _bridges
from ._bridges.common import clear_container, ledger, release, release_all
from ._values.errors import ArgumentError, Error, error_for
from ._values.paths import PathLike

__all__ = ["clear_container", "get_library_path", "ledger", "register", "release", "release_all"]


def get_library_path() -> str:
    """The bridge's file, for RegisterCustomOpsLibrary in any language."""
    return str(_bridges.library_path("onnxruntime"))


def register(
    session_options: Any, plugin: PathLike, *more: PathLike, folder: PathLike | None = None
) -> None:
    """Adds the ops of plugins, each a path or a domain, to an `onnxruntime.SessionOptions`.

    Relative paths in a model's attributes are found from `folder`, or else from the current one.
    """
    if not hasattr(session_options, "register_custom_ops_library"):
        raise ArgumentError(f"expected an onnxruntime.SessionOptions, not {session_options!r}")
    paths = [_bridges.load_plugin(name).path for name in (plugin, *more)]
    if folder is not None:
        _set(session_options, "ophost.folder", os.fspath(Path(folder).absolute()))
    if session_options.intra_op_num_threads and _get(session_options, "ophost.threads") is None:
        _set(session_options, "ophost.threads", str(session_options.intra_op_num_threads))
    keys = itertools.chain(["ophost.plugin"], (f"ophost.plugin.{n}" for n in itertools.count(1)))
    unused = (key for key in keys if _get(session_options, key) is None)
    entries = dict(zip(unused, paths, strict=False))
    for key, path in entries.items():
        _set(session_options, key, path)
    try:
        session_options.register_custom_ops_library(get_library_path())
    except Exception as error:  # its errors have no other common class
        for key in entries:
            _set(session_options, key, "")
        raise Error(f"cannot register {', '.join(paths)}: {error}") from None


def _get(session_options: Any, key: str) -> str | None:
    try:
        return str(session_options.get_session_config_entry(key))
    except RuntimeError:
        return None


def _set(session_options: Any, key: str, value: str) -> None:
    if _get(session_options, key) == value:
        return
    try:
        session_options.add_session_config_entry(key, value)
    except (RuntimeError, TypeError):
        raise error_for(
            "unsupported", f"ONNX Runtime takes only short paths in UTF-8, and not {value!r}"
        ) from None
