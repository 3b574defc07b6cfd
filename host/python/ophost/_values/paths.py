"""Paths, from what a user writes to what the extension takes; and writing to one."""

import os
import reprlib
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any, TypeAlias

from .errors import ArgumentError, error_for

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


def write_whole(path: Path, write: Callable[[IO[bytes]], object]) -> None:
    """The file appears by renaming, so nobody sees half of it."""
    temporary = path.with_name(f".ophost-{os.urandom(16).hex()}.tmp")
    try:
        with open(temporary, "xb") as stream:
            write(stream)
        # `ophost compare` orders files by time, and the file system's own clock is coarse.
        os.utime(temporary, ns=(time.time_ns(),) * 2)
        temporary.replace(path)
    except OSError as error:
        raise error_for("input or output error", f"{path}: cannot write: {error}") from error
    finally:
        temporary.unlink(missing_ok=True)
