"""The effect under which JAX orders the calls that may keep state, and its tokens."""

import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

jax: Any = sys.modules["jax"]
_tokens: Any = sys.modules["jax._src.dispatch"].runtime_tokens
"""For each thread and effect, the token that the latest program gave and the next will take."""


@cache
def state_effect() -> Any:
    effects = import_module("jax._src.effects")

    class State(effects.Effect):  # type: ignore[misc,name-defined]
        def __str__(self) -> str:
            return "the state of an op of extdeps; if it keeps none, call extdeps::declare_pure()"

    for kind in ("ordered", "shardable_ordered", "lowerable", "partial_eval_kept"):
        getattr(effects, f"{kind}_effects").add_type(State)
    # jax.checkpoint saves the results of an effect that it allows, and does not repeat it.
    for place in ("control_flow", "custom_derivatives", "remat"):
        getattr(effects, f"{place}_allowed_effects").add_type(State)
    _forget_failed_tokens(State)
    return State()


def _forget_failed_tokens(kind: type) -> None:
    """A program that fails leaves a token that would fail every later one."""
    take_token = type(_tokens).get_token_input

    def take_good_token(tokens: Any, effect: Any, *arguments: Any) -> Any:
        token = tokens.current_tokens.get(effect) if isinstance(effect, kind) else None
        try:
            if token is not None and token._buf.is_ready():
                token.block_until_ready()
        except jax.errors.JaxRuntimeError:
            del tokens.current_tokens[effect]
        return take_token(tokens, effect, *arguments)

    type(_tokens).get_token_input = take_good_token


def wait_for_stateful_calls() -> None:
    """Those that this thread has dispatched, so that a call made at once comes after them."""
    if token := _tokens.current_tokens.pop(state_effect(), None):
        with suppress(jax.errors.JaxRuntimeError):  # that program's results raise it
            token.block_until_ready()
