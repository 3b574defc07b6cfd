"""Records calls for torch.fx.symbolic_trace. Those of make_fx pass through the dispatcher."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.fx import Proxy, Tracer, _symbolic_trace
from torch.fx.node import has_side_effect, map_aggregate

from ..kept import kept_name
from .op import Operator, find_loaded


def is_fx_tracing() -> Any:
    """On any thread."""
    return _symbolic_trace._is_fx_tracing_flag


def record(
    operator: Operator, is_plain: bool, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Proxy | None:
    """Adds a node for the call, unless nothing traces it.

    `is_plain` says that the operator means the same by these arguments, if they are tensors and
    constants. Any other call is bound when the graph runs, since a proxy has no type yet.
    """
    among_arguments, among_keywords = _proxies(arguments), _proxies(keywords)
    proxies = among_arguments + among_keywords
    tracer = proxies[0].tracer if proxies else _current_tracer() if operator.has_effect else None
    if tracer is None:
        return None
    target: Callable[..., Any] = operator.overload
    has_tensors = all(isinstance(item, Proxy | torch.Tensor) for item in arguments)
    # Unpickling traces the graph again, and would then just run an operator that gets no proxy.
    if not (is_plain and has_tensors and among_arguments) or among_keywords:
        target, arguments = _call_op, (operator.schema.full_name, operator.schema.since, *arguments)
    name = operator.schema.function_name
    return tracer.create_proxy("call_function", target, arguments, keywords, name=name)


@has_side_effect
@kept_name
def _call_op(full_name: str, since: int, /, *arguments: Any, **keywords: Any) -> Any:
    return find_loaded(full_name, since).function(*arguments, **keywords)


def _proxies(value: Any) -> list[Proxy]:
    found: list[Any] = []
    map_aggregate(value, found.append)
    return [item for item in found if isinstance(item, Proxy)]


def _current_tracer() -> Any:
    """A call with an effect is recorded even if it has no proxy, or it would run just this once.

    Only a proxy leads to the tracer, so the stack is searched.
    """
    from torch.fx.experimental.proxy_tensor import PythonKeyTracer  # slow to import

    frame: FrameType | None = sys._getframe()
    while frame:
        tracer = frame.f_code.co_name == "trace" and frame.f_locals.get("self")
        if isinstance(tracer, Tracer):
            return None if isinstance(tracer, PythonKeyTracer) else tracer
        frame = frame.f_back
    return None
