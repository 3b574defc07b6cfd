"""Puts a module's handles in its state dict, each as a uint8 vector, which `weights_only` loads."""

import functools
import warnings
from typing import Any

import torch
from torch.nn.modules import module as modules

from ..._values.errors import Error, error_for
from ..common import find_handle
from ..kept import kept_name
from .handles import load, tracked
from .op import PLAIN_TYPES, is_transformed
from .saved import Saved, to_bytes, to_tensor

# PyTorch numbers hooks in each process, so an unpickled module's could be replaced by a new one.
_HOOK_KEY = "ophost"


@functools.cache
def watch_modules() -> None:
    modules.register_module_buffer_registration_hook(_add_hooks)
    modules.register_module_buffer_registration_hook(_warn_of_bare_id)
    modules.register_module_parameter_registration_hook(_warn_of_bare_id)


def _warn_of_bare_id(module: Any, name: str, value: Any) -> None:
    """`nn.Parameter(handle)`, `handle.data` and a clone are new tensors, with only the number."""
    if type(value) not in PLAIN_TYPES or tracked(value) or not _is(value, torch.int64, 0):
        return
    if not value.is_cpu or value.layout != torch.strided or is_transformed():
        return
    try:
        handle = find_handle(int(value))
    except Error:  # any other number
        return
    warnings.warn(
        f'"{name}" is only the id of a {handle!r}, so copies of the module would share that, and '
        "no file would have it; give the module the tensor that the op returned",
        stacklevel=3,
    )


def _add_hooks(module: Any, name: str, buffer: Any) -> None:
    if tracked(buffer):
        module._state_dict_hooks[_HOOK_KEY] = _save_handles
        module._load_state_dict_pre_hooks[_HOOK_KEY] = modules._WrappedHook(_load_handles, module)


@kept_name
def _save_handles(module: Any, entries: dict[str, Any], prefix: str, metadata: Any) -> None:
    """What cannot be saved fails only when it is loaded, so that the weights are not lost too."""
    for name, buffer in module._buffers.items():
        key, handle = prefix + name, tracked(buffer)
        if not handle or entries.get(key, buffer) is buffer:  # not persistent, or `keep_vars`
            continue
        try:
            saved = handle.save()
        except Error as error:
            saved = Saved(handle.type, None, b"", str(error))
        if not saved.origin and not saved.state:
            warnings.warn(f'the state dict cannot restore "{key}": {saved.loss}', stacklevel=3)
        entries[key] = to_tensor(saved.encode())


@kept_name
def _load_handles(module: Any, entries: dict[str, Any], prefix: str, *others: Any) -> None:
    """Leaves PyTorch each buffer to copy onto itself. `entries` is a copy of the caller's."""
    errors = others[-1]
    for name, buffer in list(module._buffers.items()):
        key = prefix + name
        if buffer is None or key not in entries or name in module._non_persistent_buffers_set:
            continue
        try:
            if saved := _read(key, buffer, entries[key]):
                handle = tracked(buffer)  # or not, as after `to_empty`
                if not handle or not handle.restore(saved):
                    module._buffers[name] = load(saved)
            elif not tracked(buffer):
                continue
        except (Error, RuntimeError) as error:
            errors.append(f'While restoring the handle "{key}": {error}')
        entries[key] = module._buffers[name]


def _read(key: str, buffer: Any, entry: Any) -> Saved | None:
    """None leaves the buffer as it is, or to PyTorch if it is no handle."""
    handle, source = tracked(buffer), tracked(entry)
    if source:
        return None if handle and handle.is_same(source) else source.save()
    if _is(entry, torch.uint8, 1) and (handle or _is(buffer, torch.int64, 0)):
        return Saved.decode(to_bytes(entry))
    if handle and _is(entry, torch.int64, 0):  # as release 1.0 saved it
        warnings.warn(f'"{key}" is only an id, so the handle is left as it is', stacklevel=2)
    elif handle:
        raise error_for("invalid argument", "the entry is not the uint8 vector of a saved handle")
    return None


def _is(value: Any, dtype: torch.dtype, rank: int) -> bool:
    return isinstance(value, torch.Tensor) and (value.dtype, value.ndim) == (dtype, rank)
