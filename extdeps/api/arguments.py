"""Reading the arguments that the public functions share."""

import os
import shlex
from collections.abc import Sequence

from extdeps.build.anchoring import anchored
from extdeps.errors import ArgumentTypeError, ArgumentValueError
from extdeps.recipe.spec import Spec, SpecLike, parse_spec

Flags = str | Sequence[str]
NeedsLike = SpecLike | Sequence[SpecLike]


def read_flags(extra_flags: Flags) -> tuple[str, ...]:
    return tuple(anchored(split_flags(extra_flags, "extra_flags")))


def split_flags(given: Flags, argument: str) -> list[str]:
    try:
        words = shlex.split(given) if isinstance(given, str) else given
        flags = [os.fsdecode(word) for word in words]
    except TypeError:
        raise ArgumentTypeError(f"{argument} must be a string, or a list of strings") from None
    except ValueError as error:
        raise ArgumentValueError(
            f"{argument} cannot be split: {error}", "Check its quotes."
        ) from None
    if any("\0" in flag for flag in flags):
        raise ArgumentValueError(f"{argument} holds a NUL character", "Take it out.")
    return flags


def read_needs(needs: NeedsLike) -> list[Spec]:
    if isinstance(needs, str) or not isinstance(needs, Sequence):
        return [parse_spec(needs)]
    return [parse_spec(spec) for spec in needs]
