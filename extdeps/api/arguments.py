"""Reading the arguments that the public functions share."""

import os
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from extdeps.build.flags import anchored
from extdeps.errors import ArgumentTypeError, ArgumentValueError
from extdeps.recipe.spec import Spec, SpecLike, parse_spec

if TYPE_CHECKING:
    from extdeps.resolve.plan import Lock

Flags = str | Sequence[str]
NeedsLike = SpecLike | Sequence[SpecLike]
LockLike = bool | str | os.PathLike[str] | None


def read_lock_argument(lock: LockLike) -> "Lock | None":
    if lock is None or lock is False:
        return None
    from extdeps.resolve.locking import open_lock

    return open_lock(lock)


def lock_path_of(lock: LockLike) -> str | None:
    """The same lock file from any folder. It is not read."""
    if lock is None or lock is False:
        return None
    from extdeps.resolve.locking import find_lock

    return find_lock(lock)[0]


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


def read_source_text(name: str, text: str) -> str:
    """Checks that an argument can be written to a source file."""
    if not isinstance(text, str):
        raise ArgumentTypeError(f"{name} must be a string, not {type(text).__name__}")
    try:
        text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise ArgumentValueError(f"{name} holds a lone surrogate", "Take it out.") from None
    return text
