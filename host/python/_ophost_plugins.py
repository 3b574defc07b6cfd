"""The plugins that pip has installed, from the entry-point group `ophost.plugins`.

An entry's name is a domain, and its value is the name of a file in its distribution. Nothing of
that distribution is imported. This module is first imported when no folder has a domain's plugin.
The command runs it as a program, so it lies outside the package, which would bring in NumPy.
"""

import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from importlib import metadata


def _list_plugins(warn: Callable[[str], None]) -> dict[str, str]:
    """The path of each domain's plugin."""
    offers: dict[str, list[str]] = {}
    for entry in metadata.entry_points(group="ophost.plugins"):
        files = (entry.dist and entry.dist.files) or []
        paths = [os.path.abspath(file.locate()) for file in files if file.name == entry.value]
        offers.setdefault(entry.name, []).extend(paths)
        if not paths:
            warn(
                f'the package {entry.dist and entry.dist.name} names the file "{entry.value}" for '
                f'the domain "{entry.name}", but has none; an editable install cannot hold a plugin'
            )
    for domain, paths in offers.items():
        if len(paths) > 1:
            listing = ", ".join(sorted(paths))
            warn(f'several installed plugins have the domain "{domain}"; remove one of {listing}')
    return {domain: paths[0] for domain, paths in offers.items() if len(paths) == 1}


def _folder_times() -> Iterator[tuple[str, int]]:
    """What changes when a package is installed or removed."""
    for folder in sys.path:
        with contextlib.suppress(OSError):
            yield folder, os.stat(folder or ".").st_mtime_ns


@functools.lru_cache(maxsize=1)
def _plugins_as_of(folder_times: tuple[tuple[str, int], ...]) -> dict[str, str]:
    return _list_plugins(logging.getLogger("ophost").warning)


def find(domain: bytes) -> bytes:
    """The path of the domain's plugin, or else an empty one."""
    return os.fsencode(_plugins_as_of(tuple(_folder_times())).get(os.fsdecode(domain), ""))


def _write_pair(domain: str, text: str) -> None:
    """For the command: a domain and its path, or no domain and a warning."""
    sys.stdout.buffer.write(os.fsencode(f"{domain}\0{text}\0"))


if __name__ == "__main__":
    for pair in _list_plugins(functools.partial(_write_pair, "")).items():
        _write_pair(*pair)
