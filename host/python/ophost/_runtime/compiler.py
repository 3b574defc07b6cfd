"""Builds a plugin from one source file, and caches it by content.

An entry of the cache is a folder named for the source, the compiler and the flags. It lists the
headers that the source included, and has a subfolder for each state of those headers.
"""

import contextlib
import fcntl
import json
import os
import re
import shlex
import shutil
import tempfile
import textwrap
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from .._values.checks import as_list
from .._values.errors import ArgumentError, error_for
from .._values.paths import PathLike, cache_folder, encode_path
from .host import Host, host_or_default, runtime_of
from .library import OpLibrary
from .runtime import Runtime

_CPP_SUFFIXES = (".cc", ".cpp", ".cxx", ".C")

# For each host, the plugin that each source file gave last.
_compiled: "weakref.WeakKeyDictionary[Runtime, dict[Path, str]]" = weakref.WeakKeyDictionary()


def get_include() -> str:
    """The folder to pass to a compiler with -I, for <ophost/plugin.h>."""
    return str(Path(__file__).resolve().parents[1] / "include")


def compile(
    source: PathLike,
    *,
    flags: str | Sequence[str] = (),
    compiler: str | None = None,
    host: Host | None = None,
) -> OpLibrary:
    """Builds a C or C++ file as a plugin, and loads it in place of that file's last build.

    The compiler is $CC or $CXX, or else cc or c++. Builds are kept in $XDG_CACHE_HOME/ophost.
    """
    host = host_or_default(host)
    path = Path(os.fsdecode(encode_path(source, "the source"))).absolute()
    variable, usual = ("CXX", "c++") if path.suffix in _CPP_SUFFIXES else ("CC", "cc")
    command = _words(compiler or os.environ.get(variable) or usual, "the compiler") or [usual]
    command += ["-shared", "-fPIC", "-O2", "-fvisibility=hidden", f"-I{get_include()}"]
    extra = _words(flags, "flags")
    if not path.is_file():
        message = (
            f"cannot compile {textwrap.shorten(os.fspath(source), 200)}: there is no such file"
        )
        raise error_for("not found", f"{message}; give the path of a C or C++ file")
    try:
        plugin = str(_build(path, command, [*extra, "-lm"]))
    except OSError as error:
        code = "not found" if isinstance(error, FileNotFoundError) else "input or output error"
        raise error_for(code, f"cannot compile {os.fspath(source)}: {error}") from None
    runtime = runtime_of(host)
    with runtime.lock:
        last = _compiled.setdefault(runtime, {})
        for old in runtime.plugins:
            if os.path.realpath(old.native.path) == last.get(path) != plugin:
                runtime.unload(old)
        last[path] = plugin
        return host.load_op_library(plugin)


def _words(given: Any, what: str) -> list[str]:
    """A string is split as a shell would do it."""
    listed = as_list(given)
    if not all(isinstance(word, str | os.PathLike) and "\0" not in str(word) for word in listed):
        raise ArgumentError(f"{what} must be a string or a list of strings, not {given!r}")
    try:
        return shlex.split(given) if isinstance(given, str) else list(map(os.fspath, listed))
    except ValueError as error:
        raise ArgumentError(f"{what}: cannot split {given!r} into words: {error}") from None


def _digest(parts: Iterable[bytes]) -> str:
    import hashlib  # slow to import

    return hashlib.sha256(b"".join(hashlib.sha256(p).digest() for p in parts)).hexdigest()[:24]


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing would not do it if a fork has the file too


def _build(source: Path, command: list[str], flags: list[str]) -> Path:
    # A relative folder among the flags means another one after a change of folder.
    place = os.getcwd() if any(re.match(r"-[IL](?!/)|[^-/]", flag) for flag in flags) else ""
    settings = map(os.fsencode, (source.name, place, *command, *flags))
    text = source.read_bytes()
    entry = cache_folder("plugins") / _digest([text, *settings])
    entry.mkdir(parents=True, exist_ok=True)
    # Plugins appear by renaming, so the lock only saves a second process from doing the same work.
    with _locked(entry / "lock"):
        try:
            plugin = _plugin_path(entry, source, json.loads((entry / "headers.json").read_text()))
            if plugin.exists():
                return plugin
        except (OSError, ValueError):
            pass  # it was never built, or a header has gone
        with tempfile.TemporaryDirectory(dir=entry) as folder:
            built = Path(folder) / "plugin.so"
            headers = _run_compiler(
                source, [*command, str(source), "-o", str(built), *flags], built
            )
            if source.read_bytes() != text:
                raise error_for("failed", f"{source} changed while it was being compiled")
            headers += [os.path.abspath(f) for f in flags if f[:1] != "-" and os.path.isfile(f)]
            plugin = _plugin_path(entry, source, headers)
            plugin.parent.mkdir(exist_ok=True)
            built.replace(plugin)
            (listing := Path(folder) / "headers.json").write_text(json.dumps(headers))
            listing.replace(entry / listing.name)
        return plugin


def _plugin_path(entry: Path, source: Path, headers: list[str]) -> Path:
    state = _digest((source.parent / header).read_bytes() for header in headers)
    return entry / state / f"{source.stem}.so"


def _run_compiler(source: Path, command: list[str], built: Path) -> list[str]:
    """Gives the headers that it read, apart from the system's, from the source's folder."""
    import subprocess  # slow to import

    if not shutil.which(command[0]):
        message = f'cannot compile {source}: there is no compiler "{command[0]}"'
        raise error_for("not found", f"{message}; install gcc or g++, or set $CC or $CXX")
    rule = built.with_suffix(".d")
    result = subprocess.run(
        [*command, "-MMD", "-MF", str(rule), "-MT", "plugin"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode != 0:
        raise error_for("failed", f"{command[0]} failed on {source}:\n{result.stdout.rstrip()}")
    # The rule is for Make: "plugin: a b\ c \<newline> d", with "$" doubled.
    text = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").replace("$$", "$")
    names = [re.sub(r"\\([ #])", r"\1", name) for name in re.findall(r"(?:\\ |\S)+", text)[1:]]
    folder = os.path.join(source.parent, "")
    return [str(Path(name).absolute()).removeprefix(folder) for name in names]
