"""Keeps torch.compile from reusing what it compiled for another build of a plugin.

Its caches on disk know an operator by its name alone, yet what they hold depends on the op's
signature, its shape function and its gradient op. Dynamo infers each op before it looks there, so
that is when these go into the tag that is part of every key. A new kernel alone changes nothing.
"""

import hashlib
import re
import threading
from typing import Any

import torch

from ... import _native
from ..._runtime.schema import Schema
from ..._values.errors import Error
from ..common import Plugin
from ..gradients import find_gradient


class _Compilation(threading.local):
    """PyTorch's settings are for each thread too."""

    def __init__(self) -> None:
        self.id: Any = None
        self.facts: set[bytes] = set()
        self.digest = 0  # of the facts, in any order


_current = _Compilation()


def note_traced(plugin: Plugin, schema: Schema, inference: object) -> None:
    """`inference` is what the host was asked about a call, and what it answered."""
    try:
        gradient = find_gradient(plugin, schema).schema
    except Error:
        gradient = None
    compilation = torch._guards.CompileContext.current_compile_id()
    if compilation is not None and compilation != _current.id:
        _current.id, _current.facts, _current.digest = compilation, set(), 0
    fact = hashlib.sha256(repr((_native.VERSION, schema, gradient, inference)).encode()).digest()
    if fact not in _current.facts:
        _current.facts.add(fact)
        _current.digest ^= int.from_bytes(fact, "little")
    others = re.sub(r"-ophost-[0-9a-f]{64}", "", torch.compiler.config.cache_key_tag)
    torch.compiler.config.cache_key_tag = f"{others}-ophost-{_current.digest:064x}"
