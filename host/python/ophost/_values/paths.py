"""Paths, from what a user writes to what the extension takes."""

import os
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

from .errors import ArgumentError

PathLike: TypeAlias = str | os.PathLike[str]


def encode_path(path: Any, what: str) -> bytes:
    try:
        encoded = os.fsencode(path)
    except (TypeError, UnicodeError):
        encoded = None
    if encoded is None or b"\0" in encoded:
        raise ArgumentError(f"{what} must be a path, not {reprlib.repr(path)}")
    return encoded


def absolute(path: bytes) -> bytes:
    """Unlike os.path.abspath it keeps "..", whose meaning depends on symbolic links."""
    return path if os.path.isabs(path) else os.path.join(os.getcwdb(), path.removeprefix(b"./"))


def as_paths(paths: PathLike | Iterable[PathLike] | None) -> list[PathLike]:
    if isinstance(paths, Iterable) and not isinstance(paths, str | bytes):
        return list(paths)
    return [] if paths is None else [paths]


def encode_plugin(plugin: PathLike) -> bytes:
    """A domain or a path."""
    name = encode_path(plugin, "a plugin")
    if name.endswith((b".c", b".cc", b".cpp")) and os.path.isfile(name):
        raise ArgumentError(f"{os.fsdecode(name)} is a source file; build it with ophost.compile")
    if isinstance(plugin, os.PathLike) and b"/" not in name:
        return b"./" + name  # pathlib drops this, and the host would see a domain
    return name


def encode_container(container: str) -> bytes:
    if not isinstance(container, str):
        raise ArgumentError(f"the name of a container is a string, not {container!r}")
    return encode_path(container, "the container")


def cache_folder(name: str) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache.resolve() / "ophost" / name
