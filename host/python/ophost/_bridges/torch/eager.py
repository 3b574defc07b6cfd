"""Lets a plain eager call in PyTorch run with no Python code and no dispatcher.

host/bridges/torch/eager.c says which calls those are. It uses parts of PyTorch that are private, so
in any release that it has not been tried with, every call goes the general way.
"""

import functools
import os
import re
import threading
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx import _symbolic_trace

from ... import _native
from .. import common as _bridges
from .function import Function
from .op import Operator
from .out import out_keyword, store

# A private function may change its meaning and keep its symbol. Add a release here only once
# test_torch_eager.py has passed with it. A nightly or source build ("2.13.0a0") is no release.
_TRIED_RELEASES = re.compile(r"2\.(11|12|13)\.\d+(\+.+)?")


def _open() -> int:
    """The address of the bridge's `struct eager`, or zero."""
    prototypes: dict[str, tuple[Any, ...]] = {
        "oph_torch_open_eager": (c_void_p, c_char_p),
        "oph_torch_learn_eager": (c_bool, c_bool, c_void_p, c_void_p, c_uint64),
    }
    library = _bridges.open_library("torch", prototypes)
    path = Path(torch.__file__).with_name("lib") / "libtorch_python.so"
    address = library.oph_torch_open_eager(os.fsencode(path)) or 0
    learnt: list[bool] = []

    def learn(is_inferring: bool) -> None:
        tensor = torch.empty(1, device="cpu")
        handle, keys = id(tensor) + object.__basicsize__, torch._C._dispatch_keys(tensor).raw_repr()
        learnt.append(library.oph_torch_learn_eager(is_inferring, handle, tensor._cdata, keys))

    def learn_both() -> None:
        learn(False)
        with torch.inference_mode():
            learn(True)

    if address:
        thread = threading.Thread(target=learn_both)  # a new one, since ours may be in any mode
        thread.start()
        thread.join()
    return address if learnt == [True, True] else 0


@functools.cache
def _function_type() -> Any:
    if not (address := _open()):
        return None
    flags = (
        (vars(forward_ad), "_current_level", -1),
        (vars(_symbolic_trace), "_is_fx_tracing_flag", False),
    )
    types = torch.Tensor, torch.nn.Parameter
    return _native.torch_function_type(Function, Function.__basicsize__, address, *types, *flags)


def quicken(operator: Operator, general: Callable[..., Any]) -> Function:
    """The op's function, which leaves to `general` each call that is not plain."""
    schema = operator.schema
    is_suited = schema.outputs and not schema.has_variadic_output and not operator.gives_handles
    if not (is_suited and _TRIED_RELEASES.fullmatch(torch.__version__) and _function_type()):
        return Function(general)
    formals = (*schema.inputs, *schema.attributes)
    function: Function = _function_type()(general)
    function._enable(  # type: ignore[attr-defined]
        operator.plugin.address,
        operator.plugin.schemas.index(schema),
        (*(formal.keyword for formal in formals), out_keyword(schema)),
        bytes(schema.choose_outputs(None, 0)),
        operator.has_effect,
        general,
        functools.partial(store, schema),
    )
    return function
