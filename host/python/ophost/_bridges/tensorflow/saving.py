"""Has a SavedModel carry the files of its ops, and load the handles that its functions capture.

TensorFlow saves a captured tensor as a constant, unless an object of the model answers for it. A
user has no such object for a path or an id, so those tensors are marked, and each gets one when a
function that captures it is saved.
"""

import functools
import os
import stat
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from ..._runtime.handles import has_changed
from ..._values.errors import ArgumentError, Error
from ..common import find_handle
from .api import concrete_functions, saving_registry, tf, trackables

_MARK = "_ophost_stand_in"  # of a tensor: gives, from that tensor, what is saved in its place
_paths: set[bytes] = set()  # all that have been marked


# ---- Files ----


def path_in(tensor: Any) -> bytes:
    """That of an Asset."""
    path = tf.get_static_value(tensor)
    path = path.item() if hasattr(path, "item") and path.size == 1 else path
    if not isinstance(path, bytes):
        raise ArgumentError("an Asset that is given as a path must hold one constant string")
    return path


def carry_file(path: Any) -> Any:
    """The tensor, for a path or for a tensor that holds one. None in a graph of TensorFlow 1."""
    if not tf.compat.v1.executing_eagerly_outside_functions():
        return None
    if isinstance(path, bytes):
        path = tf.saved_model.Asset(path).asset_path
    if isinstance(path, tf.__internal__.EagerTensor):
        setattr(path, _MARK, _stand_in_for_file)
        _paths.add(path.numpy())
    return path


def _stand_in_for_file(tensor: Any) -> Any:
    if os.path.isfile(tensor.numpy()):
        return _File(tensor)
    path = os.fsdecode(tensor.numpy())
    warnings.warn(f"the SavedModel has only the name of {path}, which is no file", stacklevel=2)
    return tensor


class _File(tf.saved_model.Asset):  # type: ignore[misc]
    """It is marked again when it is loaded, so that a loaded model can be saved."""

    def __init__(self, path: Any) -> None:
        super().__init__(path)
        carry_file(self.asset_path)


# ---- Handles ----


def carry_handle(handle: Any, trace: Callable[[], Any], paths: Iterable[bytes] = ()) -> None:
    """`trace` gives a concrete function, of one node that loads the same resource from `paths`."""
    stamps = {path: _stamp_of(path) for path in paths}
    setattr(handle, _MARK, functools.partial(_stand_in_for_handle, trace, stamps))


def _stamp_of(path: bytes) -> tuple[int, int] | None:
    """What writing a file changes."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def _is_as_loaded(id: int) -> bool:
    try:
        return not has_changed(find_handle(id))
    except Error:
        return False  # it has been released


def _stand_in_for_handle(trace: Callable[[], Any], stamps: dict[bytes, Any], handle: Any) -> Any:
    if _is_as_loaded(int(handle)):
        for path in (path for path in stamps if _stamp_of(path) not in (stamps[path], None)):
            warnings.warn(
                f"{os.fsdecode(path)} has been written since a handle was loaded from it, and the "
                "SavedModel will load what it holds now",
                stacklevel=2,
            )
        return _Handle(handle, trace())
    warnings.warn(
        "the SavedModel has only the number of a handle whose resource has been changed or "
        "released, and another process will refuse it; load the resource inside the function",
        stacklevel=2,
    )
    return handle


class _Handle(trackables.Trackable):  # type: ignore[misc]
    def __init__(self, handle: Any, load: Any) -> None:
        self._handle, self._load = handle, load

    def _trackable_children(self, save_type: str = "checkpoint", **_: Any) -> dict[str, Any]:
        return {} if save_type == "checkpoint" else {"load": self._load}

    def _deserialization_dependencies(self, children: dict[str, Any]) -> dict[str, Any]:
        return children

    def _export_to_saved_model_graph(self, tensor_map: Any, **_: Any) -> list[Any]:
        """For a session. It would make a function's node anew for each signature."""
        graph = self._load.graph
        files = {inner.name: tf.convert_to_tensor(tensor_map[x]) for x, inner in graph.captures}
        [tensor_map[self._handle]] = tf.graph_util.import_graph_def(
            graph.as_graph_def(), files, [graph.outputs[0].name], "handle"
        )
        return [self._handle]

    @classmethod
    def _deserialize_from_proto(cls, dependencies: dict[str, Any], **_: Any) -> Any:
        """The mark keeps the function, and so the node whose id this is."""
        load = dependencies["load"]
        handle = load()
        carry_handle(handle, lambda: load)
        return handle


# ---- Hooks ----


def _watch_functions() -> None:
    original = concrete_functions.ConcreteFunction._trackable_children

    @functools.wraps(original)
    def list_children(function: Any, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        children = dict(original(function, *arguments, **keywords))
        made = keywords.get("cache", {}).setdefault(_Handle, {})  # it lasts for one save
        for name, tensor in children.items():
            if stand_in_for := getattr(tensor, _MARK, None):
                if tensor.ref() not in made:
                    made[tensor.ref()] = stand_in_for(tensor)
                children[name] = made[tensor.ref()]
        return children

    concrete_functions.ConcreteFunction._trackable_children = list_children


def _watch_datasets() -> None:
    """A dataset that is a part of a model is saved as a graph, with its captures as constants."""
    original = tf.data.Dataset._maybe_track_assets

    @functools.wraps(original)
    def track_assets(dataset: Any, graph: Any) -> Any:
        assets = original(dataset, graph)
        # Not the dataset's own elements, even if they are the same paths.
        mappers = [node for node in graph.node if "Targuments" in node.attr]
        captured = {name for node in mappers for name in node.input}
        for node in graph.node:
            if node.op == "Const" and node.name in captured and node.name not in assets:
                tensor = node.attr["value"].tensor
                path = tensor.string_val[0] if tensor.string_val else None
                if not tensor.tensor_shape.dim and path in _paths and os.path.isfile(path):
                    assets[node.name] = [_File(path)]
        return assets

    tf.data.Dataset._maybe_track_assets = track_assets


# These names are in saved files.
saving_registry.register_serializable("ophost", "File")(_File)
saving_registry.register_serializable("ophost", "Handle")(_Handle)
_watch_functions()
_watch_datasets()
