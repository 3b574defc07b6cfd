"""Makes the tensor that holds a handle's id stand for its resource when it is copied or pickled.

The tensor gets methods of its own, and keeps its class: PyTorch's tracers refuse most subclasses.
"""

import copy
import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from multiprocessing.reduction import ForkingPickler
from typing import Any

import torch

from ..._runtime.handles import Handle, has_changed
from ..._values.errors import Error, error_for
from ..common import copy_id, find_handle, loaded_plugins, release
from ..kept import kept_name
from .op import Operator, flatten
from .saved import Origin, Saved

_type_saves: dict[str, bool] = {}
_alive: "weakref.WeakSet[Tracked]" = weakref.WeakSet()
_first: "weakref.WeakValueDictionary[int, Tracked]" = weakref.WeakValueDictionary()


def register_handles(operator: Operator) -> None:
    """Tracks each handle that the op gives, however it is called."""
    if not operator.gives_handles:
        return
    schema, direct = operator.schema, operator.direct

    def kernel(*arguments: Any, **keywords: Any) -> Any:
        results, call = direct(*arguments, **keywords), operator.read(arguments, keywords)
        for position, tensor in enumerate(flatten(operator.unpack(results))):
            if tensor is None or not (type_name := schema.output_at(position).resource):
                continue
            made = Tracked(tensor, type_name, int(tensor))
            if schema.loads_resource:
                made.origin = Origin.of(operator, call)
                made.stamps = {path: _stamp(path) for path in made.origin.paths}
            for given in filter(None, map(tracked, flatten(call.inputs))):
                if made.is_same(given):
                    made.origin, made.stamps = given.origin, given.stamps
        return results

    operator.direct = kernel
    operator.library.impl(operator.overload, kernel, "CompositeExplicitAutograd")
    _keep_from_shared_memory()


def tracked(value: Any) -> "Tracked | None":
    return getattr(value, "_ophost_handle", None) if isinstance(value, torch.Tensor) else None


def all_tracked() -> Iterator["Tracked"]:
    return iter(list(_alive))


def is_taken_as_mut(type_name: str) -> bool:
    return any(
        item.is_mutable and item.resource == type_name
        for plugin in loaded_plugins()
        for schema in plugin.schemas
        for item in schema.inputs
    )


class Tracked:
    """What is known of one tensor that holds an id. The tensor keeps it, but not the reverse."""

    def __init__(self, tensor: torch.Tensor, type_name: str, id: int) -> None:
        self.type, self.id = type_name, id
        self._tensor: Callable[[], Any] = weakref.ref(tensor)
        self._view = tensor.data  # a method may outlive the tensor, as in `load().to("cpu")`
        self.origin: Origin | None = None
        self.stamps: dict[str, Any] = {}  # of the origin's files, when they were loaded
        own = vars(tensor)
        own.update(
            _ophost_handle=self,
            __deepcopy__=lambda memo: copy.deepcopy(self._first_of_resource(), memo),
            __reduce_ex__=lambda protocol: (_same_handle, (self._first_of_resource(),)),
            detach=self._detach,
            copy_=self._copy_from,
            module_load=self._module_load,
            share_memory_=self._share_memory,
            type=self._convert,
        )
        own.update(dict.fromkeys(("to", "cuda", "xpu", "pin_memory"), self._stay))
        if self.saves:  # a module then takes it as a buffer, so its state dict has the state
            own.update(_is_buffer=True, persistent=True)
        _alive.add(self)

    @property
    def tensor(self) -> Any:
        tensor = self._tensor()
        return self._like(self._view.data, self.id) if tensor is None else tensor

    @property
    def handle(self) -> Handle:
        return find_handle(self.id)

    @property
    def saves(self) -> bool:
        if self.type not in _type_saves:
            try:
                _type_saves[self.type] = bool(self.handle.save())
            except Error as error:
                if error.code != "unsupported":  # a real attempt will report it
                    return True
                _type_saves[self.type] = False
        return _type_saves[self.type]

    @property
    def is_mutable(self) -> bool:
        return self.saves or is_taken_as_mut(self.type)

    def is_same(self, other: "Tracked") -> bool:
        """Whether both ids are live, and are those of one resource."""
        try:
            return self.handle == other.handle
        except Error:
            return False

    def _like(self, tensor: torch.Tensor, id: int) -> torch.Tensor:
        made = Tracked(tensor, self.type, id)
        made.origin, made.stamps = self.origin, self.stamps
        return tensor

    # ---- Saving and restoring ----

    def save(self) -> Saved:
        handle = self._checked_handle()
        state = handle.save() if self.saves else b""
        changed = [path for path, stamp in self.stamps.items() if stamp != _stamp(path)]
        if has_changed(handle) and not state:
            loss = "it has changed, and its type has no `save` and `restore`"
        elif self.origin is None:
            loss = "no loading op made it"
        elif changed:
            loss = f"{changed[0]} has changed since it was loaded"
        else:
            return Saved(self.type, self.origin, state, "")
        return Saved(self.type, None, state, loss)

    def restore(self, saved: Saved) -> bool:
        """Makes the resource as that one was. If it is one that nothing changes, it may not be
        able to, and then says so."""
        if saved.type != self.type:
            raise error_for("invalid argument", f"a {self.type} cannot take a {saved.type}'s state")
        if saved.state:
            self._checked_handle().restore(saved.state)
        elif saved.origin is None:
            raise error_for("unsupported", f"the {saved.type} was not saved: {saved.loss}")
        elif saved.origin != self.origin or has_changed(self._checked_handle()):
            if not self.is_mutable:
                return False
            message = f"this {self.type} is not as the saved one was loaded, and cannot be restored"
            raise error_for("unsupported", f"{message}; make a new one with the same attributes")
        return True

    def _checked_handle(self) -> Handle:
        if int(self._view) != self.id:
            message = f"the tensor that held the id of a {self.type} has been overwritten"
            raise error_for("invalid argument", message)
        return self.handle

    def _save_whole(self, action: str) -> tuple[Origin, Saved]:
        saved = self.save()
        if saved.origin is None:
            raise error_for("unsupported", f"cannot {action} a {self.type}: {saved.loss}")
        return saved.origin, saved

    # ---- Copying and pickling, which give a tensor for this object ----

    def _first_of_resource(self) -> "Tracked":
        """Its object is in the memo, so the ids of one resource become those of one copy."""
        address = hash(self._checked_handle())
        first = _first.get(address)
        if first is None or not self.is_same(first):
            first = _first[address] = self
        return first

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        if self.origin and self.origin.is_shared or not self.is_mutable:
            id = copy_id(self.id)
            return self._like(_tensor_that_ends(id), id)
        return load(self._save_whole("copy")[1])

    def __reduce__(self) -> tuple[Any, ...]:
        origin, saved = self._save_whole("pickle")
        return _unpickle_handle, (origin.operator.function, saved.encode())

    # ---- The tensor's methods ----

    def _stay(self, *arguments: Any, **keywords: Any) -> Any:
        """An id is on the CPU, and is int64, wherever its module goes."""
        return self.tensor

    def _convert(self, dtype: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return torch.Tensor.type(self.tensor) if dtype is None else self.tensor

    def _share_memory(self) -> Any:
        """Moving the storage would end the id."""
        if self.is_mutable:
            message = f"processes cannot share a {self.type}, which can change; each gets a copy"
            raise error_for("unsupported", message)
        return self.tensor

    def _detach(self) -> Any:
        view = torch.Tensor.detach(self.tensor)
        is_real = not torch.compiler.is_dynamo_compiling() and type(view) is torch.Tensor
        return self._like(view, self.id) if is_real else view

    def _copy_from(self, other: Any, non_blocking: bool = False) -> Any:
        """A copy of the number would make the two share a state."""
        source = tracked(other)
        if source and (self.is_same(source) or self.is_mutable and self.restore(source.save())):
            return self.tensor
        return torch.Tensor.copy_(self.tensor, other, non_blocking)

    def _module_load(self, other: Any, assign: bool = False) -> Any:
        """PyTorch then swaps the two tensors, which no weak reference may point at."""
        view = self._copy_from(other).detach()
        self._tensor = view._ophost_handle._tensor = lambda: None
        return view


def load(saved: Saved) -> Any:
    """A new handle, of a resource that is as the saved one was."""
    if saved.origin is None:
        raise error_for("unsupported", f"the {saved.type} cannot be loaded again: {saved.loss}")
    tensor = saved.origin.load()
    handle = find_handle(int(tensor))
    if saved.state and handle.save() != saved.state:
        if has_changed(handle):
            raise error_for(
                "already exists",
                f"the saved {saved.type} has a shared_name, whose resource has another state in "
                "this process; clear its container first",
            )
        handle.restore(saved.state)
    return tensor


@kept_name
def _unpickle_handle(loading_op: Callable[..., Any], data: bytes) -> Any:
    """Unpickling the op has loaded its plugin."""
    return load(Saved.decode(data))


@kept_name
def _same_handle(handle: Any) -> Any:
    """A shallow copy passes the object itself."""
    return handle.tensor.detach() if isinstance(handle, Tracked) else handle


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _tensor_that_ends(id: int) -> torch.Tensor:
    memory = ctypes.c_int64(id)
    weakref.finalize(memory, release, id)
    return torch.frombuffer(memory, dtype=torch.int64).view(())


@functools.cache
def _keep_from_shared_memory() -> None:
    """For another process, PyTorch pickles a tensor by its class, and moves its storage."""
    usual = ForkingPickler._extra_reducers[torch.Tensor]  # type: ignore[attr-defined]

    def reduce(tensor: torch.Tensor) -> Any:
        return vars(tensor)["__reduce_ex__"](2) if tracked(tensor) else usual(tensor)

    ForkingPickler.register(torch.Tensor, reduce)
