"""Lists the interfaces that are not C, one line for each thing that a user may rely on."""

import importlib
import inspect
import json
import re
import shutil
import subprocess
import tempfile
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .releases import HERE, frozen_plugin

ROOT = HERE.parents[1]
STORED = HERE / "interfaces"
FILES = HERE / "version1" / "files"


def output_of(build: Path, *arguments: str | Path) -> str:
    command = [build / "install/bin/ophost", *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    if not result.stdout:
        raise RuntimeError(f"ophost {arguments[0]} printed nothing:\n{result.stderr}")
    return result.stdout


def members(value: Any, path: str) -> Iterator[str]:
    """The path of each member in some JSON."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield f"{path}.{name}"
            yield from members(member, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from members(item, f"{path}[]")


# ---- The command ----


def list_commands(build: Path) -> Iterator[str]:
    overview = output_of(build, "--help")
    yield from re.findall(r"--\w+", overview)
    for command in re.findall(r"^  (\w+)  ", overview, re.MULTILINE):
        text = output_of(build, command, "--help")
        yield command
        option = r"^  (?:(-\w), |    )(--[\w-]+)( \S+)?"
        for letter, name, value in re.findall(option, text, re.MULTILINE):
            for spelling in filter(None, (letter, name)):
                yield f"{command} {spelling}{' VALUE' if value else ''}"


def list_json(build: Path) -> Iterator[str]:
    plugin = frozen_plugin(build)
    with tempfile.TemporaryDirectory() as folder:
        watched = ["-p", str(plugin), "-i", "x=[9, 9]", "--watch", folder]
        control = [str(FILES / "control/model.onnx"), "-p", str(plugin), "-i", "x=[1, 2]"]
        commands: dict[str, list[str | Path]] = {
            "run": ["run", *control],
            "bench": ["bench", *control, "--against", plugin, "--runs", "1"],
            "inspect PLUGIN": ["inspect", plugin],
            "inspect MODEL": ["inspect", FILES / "devices/model.onnx", "-p", plugin],
            "check": ["check", plugin, "--op", "Scale"],
            "compare": ["compare", folder, FILES / "watch"],
        }
        fused = Path(folder, "fused.onnxtxt")
        fused.write_text("g (float[N] x) => (float[N] y) { s = Sigmoid(x)  y = Mul(x, s) }")
        yield from members(
            json.loads(output_of(build, "inspect", fused, "--json")), "inspect MODEL "
        )
        output_of(build, "run", FILES / "control/model.onnx", *watched)
        yield from members(json.loads(Path(folder, "watch.json").read_text()), "watch.json ")
        for name, words in commands.items():
            yield from members(json.loads(output_of(build, *words, "--json")), f"{name} ")


def without_last_defaults(line: str) -> Iterator[str]:
    """The signatures that this one only extends, by attributes that have defaults."""
    while last := re.search(r", \w+: \w+ = [^,>]*(?=>\()", line):
        line = line[: last.start()] + line[last.end() :]
        yield line


def list_ops(build: Path) -> Iterator[str]:
    """Ops and arguments whose names start with an underscore are their plugin's own."""
    released = stored("ops")
    for plugin in ("fst", "image", "std"):
        report = json.loads(output_of(build, "inspect", plugin, "--json"))
        for kind in report["resource_types"]:
            yield f"{plugin}: resource<{kind['name']}>"
        for op in report["ops"]:
            if not op["name"].startswith("_"):
                signature = re.sub(r", _\w+\??: \w+(\[.*?\])?", "", op["signature"])
                name = f"{op['domain'] or 'ai.onnx'}.{op['name']}"
                line = f"{name} since {op['since']}: {signature.removeprefix(op['name'])}"
                yield line
                yield from released.intersection(without_last_defaults(line))


def list_environment(build: Path) -> Iterator[str]:
    internal = {"OPHOST_CHECK_RESTARTED"}
    for folder in ("host", "plugins", "tools/cli", "tools/common", "tools/serve"):
        for source in (ROOT / folder).rglob("*"):
            if source.suffix in (".c", ".h", ".py"):
                yield from set(re.findall(r'"(OPHOST_[A-Z_]+)"', source.read_text())) - internal


# ---- The server ----


@contextmanager
def serving(build: Path, *models: Path) -> Iterator[str]:
    """Serves copies of the models' folders on a free loopback port, and gives the address."""
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            shutil.copytree(model, Path(folder, model.name))
        command = [str(build / "install/bin/ophost"), "serve", folder, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr
                found = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
                yield next(filter(None, found))[0]
            finally:
                server.terminate()


def fetch(url: str, body: bytes | None = None) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body) as reply:
        return bytes(reply.read())


def list_server(build: Path) -> Iterator[str]:
    source = "".join(path.read_text() for path in (ROOT / "tools/serve").rglob("*.c"))
    yield from map(" ".join, re.findall(r'\{"([A-Z]+)", "(/[^"]*)"', source))

    states = {"name": "states", "datatype": "INT32", "shape": [1], "data": [0]}
    bodies = {
        "/v2": None,
        "/v2/models/fst": None,
        "/v2/health/live": None,
        "/v2/health/ready": None,
        "/v2/models/fst/ready": None,
        "/v2/models/fst/config": None,
        "/v2/models/fst/stats": None,
        "/v2/models/fst/infer": json.dumps({"id": "1", "inputs": [states]}).encode(),
        "/v2/repository/index": b"{}",
    }
    with serving(build, FILES / "fst") as address:
        for path, body in bodies.items():
            reply = json.loads(fetch(address + path, body))
            yield from members(reply, f"reply to {path.replace('fst', '*')} ")
        metrics = fetch(address + "/metrics").decode()
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)", metrics, re.MULTILINE):
        yield f"metric {name} is a {kind}"
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", metrics, re.MULTILINE):
        yield from (f"metric {name} has label {each}" for each in re.findall(r'(\w+)="', labels))


# ---- Python ----

FRAMEWORK_MODULES = ("ophost.jax", "ophost.tensorflow", "ophost.torch")
# Users are given objects of these classes, and never call the class.
GIVEN = {"Comparison", "Handle", "Ledger", "Op", "OpLibrary", "Resource", "Step", "Symbol"}
PROTOCOLS = re.compile(
    r"__(enter|exit|getitem|contains|iter|len|bool|array|dlpack|dlpack_device|neg|abs|lt|le|gt|ge"
    r"|r?(add|sub|mul|truediv|pow|matmul|rshift))__"
)


def default_text(value: object) -> str:
    if value is None or isinstance(value, int | float | str | tuple):
        return repr(value)
    return getattr(value, "__name__", type(value).__name__)


def parameters(name: str, function: Callable[..., Any]) -> Iterator[str]:
    """The required parameters share a line, since one more of those would be a break."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:  # it is written in C
        yield name
        return
    required = []
    for position, each in enumerate(it for it in found if it.name != "self"):
        place = "keyword" if each.kind == each.KEYWORD_ONLY else position
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name} takes {'*' if each.kind == each.VAR_POSITIONAL else '**'}any"
        elif each.default is not each.empty:
            yield f"{name} takes {each.name}={default_text(each.default)} ({place})"
        elif each.kind == each.POSITIONAL_ONLY:
            required.append("_")
        else:
            required.append(f"{each.name}=" if place == "keyword" else each.name)
    yield f"{name}({', '.join(required)})"


def is_ours(value: object) -> bool:
    return getattr(value, "__module__", "").partition(".")[0] == "ophost"


def attributes_of(kind: type) -> set[str]:
    """Those that its own methods use, since instances may have more than the class has."""
    methods = map(inspect.unwrap, filter(inspect.isfunction, vars(kind).values()))
    written = [each for each in methods if Path(each.__code__.co_filename).is_file()]
    used = re.findall(r"\bself\.(\w+)", "".join(map(inspect.getsource, written)))
    return {*vars(kind), *inspect.get_annotations(kind), *used}


def describe_class(name: str, kind: type) -> Iterator[str]:
    initializer = inspect.getattr_static(kind, "__init__")
    if kind.__name__ in GIVEN:
        yield name
    else:
        yield from parameters(name, initializer if inspect.isfunction(initializer) else kind)
    for base in kind.__mro__[1:-1]:
        if base.__module__ == "builtins" or (is_ours(base) and "._" not in base.__module__):
            yield f"{name} is a {base.__name__}"
    for owner in filter(is_ours, kind.__mro__):
        for member in attributes_of(owner):
            value = getattr(kind, member, None)
            if member == "__call__" or not member.startswith("_"):
                yield from describe(f"{name}.{member}", value if inspect.isroutine(value) else None)
            elif PROTOCOLS.fullmatch(member) and inspect.isfunction(value):
                yield f"{name}.{member}"


def describe(name: str, value: object) -> Iterator[str]:
    if isinstance(value, type) and is_ours(value):
        yield from describe_class(name, value)
    elif inspect.isroutine(value):
        yield from parameters(name, value)
    else:
        yield name


def list_module(name: str) -> Iterator[str]:
    module = importlib.import_module(name)
    for each in module.__all__:
        yield from describe(f"{name}.{each}", getattr(module, each))


def list_python(build: Path) -> Iterator[str]:
    """`ophost` must already be importable from the build."""
    top = ROOT / "host/python"
    for source in top.glob("ophost/**/*.py"):
        name = ".".join(source.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
        if "._" not in name and name not in FRAMEWORK_MODULES:
            yield from list_module(name)


def list_frameworks(build: Path) -> Iterator[str]:
    """Apart from the rest, since each of these imports its framework."""
    for name in FRAMEWORK_MODULES:
        yield from list_module(name)


LISTS = {
    "commands": list_commands,
    "environment": list_environment,
    "frameworks": list_frameworks,
    "json": list_json,
    "ops": list_ops,
    "python": list_python,
    "server": list_server,
}


def stored(name: str) -> set[str]:
    path = STORED / f"{name}.txt"
    return set(path.read_text().splitlines()) if path.exists() else set()
