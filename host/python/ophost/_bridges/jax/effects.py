"""The effect that keeps calls in order, and keeps JAX from dropping or repeating them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..kept import kept_name
from .api import RELEASE, callback, dispatch, effects, loops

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
    if original := getattr(owner, name, None):
        setattr(owner, name, lambda *arguments: wrapper(original, *arguments))


if RELEASE < (0, 12):
    _wrap(dispatch.RuntimeTokenSet, "get_token_input", _get_token)
    _wrap(loops, "_scan_known_hoisting", _hoist)
