"""Looks at a model before ONNX Runtime makes a session of it, since a custom op never sees one.

Only the model says which version of an op it means, and in which order its effects come.
"""

import contextlib
import ctypes
import enum
import functools
import itertools
import mmap
import os
import sys
from collections.abc import Iterator
from ctypes import CDLL, POINTER, c_bool, c_char_p, c_int, c_int64, c_void_p
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..._runtime.schema import Schema
from ..._runtime.workers import WorkerOptions, worker_for
from ..._values.errors import error_for
from ..._values.locks import Locked
from ..common import Plugin, load_together, loaded_plugins, open_library, structure
from .order import Order
from .outline import Node, Outline, UnreadableError

_Model = structure(
    "model",
    domains=POINTER(c_char_p),
    versions=POINTER(c_int64),
    domain_count=c_int64,
    is_ordered=c_bool,
)

_changing = Locked()  # held while a session's options are not as their owner set them
_registered: dict[tuple[int, str], Plugin] = {}  # by the number of the host, and the entry


class _Clash(enum.IntEnum):
    """As in host/bridges/onnxruntime/names.h."""

    NEVER = 0
    IF_OPTIMIZED = 1
    ALWAYS = 2


@functools.cache
def _bridge() -> CDLL:
    prototypes: dict[str, tuple[Any, ...]] = {
        "oph_onnxruntime_set_model": (None, c_void_p),
        "oph_onnxruntime_name_clash": (c_int, c_void_p),
    }
    return open_library("onnxruntime", prototypes)


class _Op(NamedTuple):
    schema: Schema
    clash: _Clash


@functools.cache
def _ops_of(plugin: Plugin) -> list[_Op]:
    """Those that the bridge may offer."""
    clash = _bridge().oph_onnxruntime_name_clash
    return [_Op(s, _Clash(clash(plugin.info_of(s)))) for s in plugin.schemas if s.domain]


def read_entry(options: Any, key: str) -> str | None:
    try:
        return str(options.get_session_config_entry(key))
    except RuntimeError:
        return None


def plugin_entries(options: Any) -> Iterator[tuple[str, str | None]]:
    """Each key that can name a plugin, without end, and its value."""
    for number in range(sys.maxsize):
        key = f"ophost.plugin.{number}" if number else "ophost.plugin"
        yield key, read_entry(options, key)


@functools.cache
def watch_sessions() -> bool:
    """Has InferenceSession call us first. Says whether it could; if not, the bridge refuses or
    checks what it cannot know, as it does for a caller in C."""
    session_class = getattr(sys.modules.get("onnxruntime"), "InferenceSession", None)
    original = getattr(session_class, "_create_inference_session", None)
    if original is None:
        return False

    @functools.wraps(original)
    def create(session: Any, *arguments: Any, **keywords: Any) -> Any:
        fields = vars(session)
        options = fields.get("_sess_options")
        plugins = _plugins_in(options) if options else []
        if not plugins:
            return original(session, *arguments, **keywords)
        needs = _read_needs(fields["_model_path"], fields["_model_bytes"], plugins, options)
        with _meeting(needs, options):
            return original(session, *arguments, **keywords)

    setattr(session_class, original.__name__, create)
    return True


def _named_in(options: Any) -> dict[str, str]:
    """The entries that name a plugin."""
    entries = itertools.takewhile(lambda entry: entry[1] is not None, plugin_entries(options))
    return {key: name for key, name in entries if name}


def _find_plugin(options: Any, name: str) -> Plugin | None:
    number = int(read_entry(options, "ophost.host") or 0)
    same_path = (plugin for plugin in loaded_plugins() if plugin.path == name and not number)
    return _registered.get((number, name)) or next(same_path, None)


def _plugins_in(options: Any) -> list[Plugin]:
    found = (_find_plugin(options, name) for name in _named_in(options).values())
    return [plugin for plugin in dict.fromkeys(found) if plugin]


def load_beside(options: Any, paths: list[str], worker: WorkerOptions | None) -> None:
    """Loads plugins where the bridge will find them: in one host with those that `options` has."""
    requests = []
    for key, name in _named_in(options).items():
        known = _find_plugin(options, name)
        is_isolated = read_entry(options, f"{key}.isolated") == "1"
        requests.append((name, known.worker if known else worker_for(is_isolated)))
    requests += [(path, worker) for path in paths]
    plugins = load_together([(os.fsencode(name), worker) for name, worker in requests])
    for (name, _), plugin in zip(requests, plugins, strict=True):
        _registered[plugin.host_number, name] = plugin


# ---- What a model needs ----


@dataclass
class _Needs:
    versions: dict[str, int] = field(default_factory=dict)  # by domain
    is_ordered: bool = False  # by its values alone
    has_effects: bool = False
    must_not_be_optimized: bool = False


def _read_needs(path: Any, data: Any, plugins: list[Plugin], options: Any) -> _Needs:
    try:
        with contextlib.ExitStack() as cleanup:
            if path:
                file = cleanup.enter_context(open(path, "rb"))
                data = cleanup.enter_context(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            return _needs_of(Outline(data), plugins, options)
    except (OSError, ValueError, RecursionError, UnreadableError):
        # It is in ONNX Runtime's own format, or ONNX Runtime will say what is wrong with it.
        may_clash = any(op.clash for plugin in plugins for op in _ops_of(plugin))
        return _Needs(must_not_be_optimized=may_clash)


def _needs_of(outline: Outline, plugins: list[Plugin], options: Any) -> _Needs:
    needs = _Needs(is_ordered=True)
    ops = [op for plugin in plugins for op in _ops_of(plugin)]
    for domain in {op.schema.domain for op in ops}:
        newest = max(plugin.version_of(domain) for plugin in plugins)
        if version := _imported_version(outline, domain, newest):
            needs.versions[domain] = version
    chosen = {
        (op.schema.domain, op.schema.name): op
        for op in sorted(ops, key=lambda op: op.schema.since)
        if op.schema.since <= needs.versions.get(op.schema.domain, op.schema.since)
    }
    if not any(op.schema.has_effect or op.clash for op in chosen.values()):
        return needs
    for node in outline.all_nodes():
        if op := chosen.get((node.domain, node.op)):
            _check_node(node, op)
            needs.has_effects |= op.schema.has_effect
            needs.must_not_be_optimized |= op.clash == _Clash.IF_OPTIMIZED
    if needs.has_effects and read_entry(options, "ophost.ordered") != "1":
        order = Order(outline, {key: op.schema for key, op in chosen.items()})
        _refuse_unordered_inner_nodes(order)
        needs.is_ordered = not order.unordered
        # An optimization may move what feeds a node to the end, and the node with it.
        needs.must_not_be_optimized |= order.is_foldable or not needs.is_ordered
    return needs


def _imported_version(outline: Outline, domain: str, newest: int) -> int | None:
    versions = sorted(outline.versions(domain))
    is_served = not versions or (len(versions) == 1 and versions[0] <= newest)
    if not is_served and any(node.domain == domain for node in outline.all_nodes()):
        imports = f'the model imports version {versions[-1]} of domain "{domain}", but'
        if versions[-1] > newest:
            advice = "use a newer plugin, or export the model for an older version"
            message = f"{imports} its plugins serve versions up to {newest}; {advice}"
        else:
            message = f"{imports} also version {versions[0]}, and ONNX Runtime can have only one"
        raise error_for("unsupported", message)
    return versions[0] if versions else None


def _check_node(node: Node, op: _Op) -> None:
    schema = op.schema
    if op.clash == _Clash.ALWAYS:
        message = f"ONNX Runtime would take {schema.full_name} for its own {schema.name}"
        raise error_for("unsupported", f"{message}; give the op another name")
    if schema.has_effect and not node.inputs and not node.outputs:
        message = f"ONNX Runtime would drop the effect of {schema.full_name}"
        raise error_for("unsupported", f"{message}; give its node an input or an output")


def _refuse_unordered_inner_nodes(order: Order) -> None:
    """Those of the main graph run in the order of the file, and the bridge checks that they do."""
    for first, second in order.unordered:
        if not (first.is_in_main_graph and second.is_in_main_graph):
            raise error_for(
                "unsupported",
                f"ONNX Runtime may run {second.schema.full_name} before {first.schema.full_name}, "
                "since in a body or a function only values keep nodes in order; pass a value from "
                "the earlier node to the later one",
            )


# ---- Meeting those needs ----


@contextlib.contextmanager
def _meeting(needs: _Needs, options: Any) -> Iterator[None]:
    settings: dict[str, Any] = {}
    if needs.must_not_be_optimized:
        settings["graph_optimization_level"] = options.graph_optimization_level.ORT_DISABLE_ALL
    if needs.has_effects:
        # With no priorities, this is the order of the file, but for nodes that it has made itself.
        settings["execution_order"] = options.execution_order.PRIORITY_BASED
    count = len(needs.versions)
    domains = (c_char_p * count)(*(domain.encode() for domain in needs.versions))
    model = _Model(domains, (c_int64 * count)(*needs.versions.values()), count, needs.is_ordered)
    with contextlib.ExitStack() as cleanup:
        if settings:
            cleanup.enter_context(_changing.lock)
        for name, value in settings.items():
            cleanup.callback(setattr, options, name, getattr(options, name))
            setattr(options, name, value)
        cleanup.callback(_bridge().oph_onnxruntime_set_model, None)
        _bridge().oph_onnxruntime_set_model(ctypes.byref(model))
        yield
