"""The effect that keeps calls in order, and keeps JAX from dropping or repeating them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any

from ..._values.errors import error_for
from ..kept import kept_name
from .api import RELEASE, callback, dispatch, effects, jax, loops, partial_eval

# Exported programs name these classes, and make new instances of them.


@kept_name
@dataclass(frozen=True)
class _Ordered(effects.Effect):  # type: ignore[misc,name-defined]
    """JAX threads a token through its calls, and refuses it on several devices."""

    name: str = "ophost"


@kept_name
class _LikeCallback(effects.Effect):  # type: ignore[misc,name-defined]
    """Passes for the effect of io_callback, which cannot be exported. It is the one for which vmap
    will not run both branches of a cond, or the body of a loop that has ended."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _LikeCallback) or other is callback._IOEffect

    def __hash__(self) -> int:
        return hash(callback._IOEffect)

    def __repr__(self) -> str:
        return "IO"


ORDERED = _Ordered()
EFFECTS = frozenset([ORDERED, _LikeCallback()])

effects.ordered_effects.add_type(_Ordered)
for _effect in (_Ordered, _LikeCallback):
    effects.lowerable_effects.add_type(_effect)
    effects.control_flow_allowed_effects.add_type(_effect)


def finish() -> None:
    """Waits for this thread's ordered calls. If one has failed, this raises its error, once."""
    tokens = dispatch.runtime_tokens
    try:
        if token := tokens.current_tokens.get(ORDERED):
            token.block_until_ready()
    except RuntimeError:
        del tokens.current_tokens[ORDERED]
        tokens.output_runtime_tokens.clear()
        raise


# ---- Two derivatives that would repeat effects. Programs without ours are left alone. ----


def _split_while(original: Callable[..., Any], trace: Any, *tracers: Any, **settings: Any) -> Any:
    """JAX runs the loop for its results, and then all of it again for their tangents."""
    is_split = len({tracer.pval.is_known() for tracer in tracers}) == 2
    if is_split and any(ORDERED in settings[key].effects for key in ("cond_jaxpr", "body_jaxpr")):
        message = "the derivative of a while_loop would repeat the effects of its ophost ops"
        raise error_for(
            "unsupported", f"{message}; use scan, or stop_gradient on the loop's inputs"
        )
    return original(trace, *tracers, **settings)


def _export_vjp(original: Callable[..., Any], exported: Any) -> Any:
    """An exported gradient starts by running the function again."""
    if ORDERED in exported.ordered_effects:
        message = (
            f"the gradient of the exported {exported.fun_name} would repeat the effects of its"
        )
        raise error_for("unsupported", f"{message} ophost ops; export its jax.value_and_grad")
    return original(exported)


# ---- Two repairs for releases before 0.12, which leave programs without our effect alone ----


def _get_token(original: Callable[..., Any], tokens: Any, effect: Any, devices: Any) -> Any:
    """After one call has failed, JAX would fail every later one with that error."""
    if effect == ORDERED:
        finish()  # JAX waits here too
    return original(tokens, effect, devices)


def _hoist(original: Callable[..., Any], body: Any, constants: Any, residual_count: int) -> Any:
    """When it differentiates a scan, JAX moves out of the loop each call whose inputs do not vary,
    even one with an effect, which would then run once."""
    if ORDERED in body.effects:
        return body, constants, [False] * residual_count, []
    return original(body, constants, residual_count)


def _wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)
    setattr(
        owner, name, wraps(original)(lambda *given, **named: wrapper(original, *given, **named))
    )


_rules = partial_eval.custom_partial_eval_rules
_rules[loops.while_p] = partial(_split_while, _rules[loops.while_p])
_wrap(jax.export.Exported, "vjp", _export_vjp)
if RELEASE < (0, 12):
    _wrap(dispatch.RuntimeTokenSet, "get_token_input", _get_token)
if hasattr(loops, "_scan_known_hoisting"):
    _wrap(loops, "_scan_known_hoisting", _hoist)
