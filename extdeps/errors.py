"""Every failure that extdeps reports."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence


class Error(Exception):
    """What failed and why (`message`), and what to do next (`hint`)."""

    def __init__(self, message: str, hint: str = "") -> None:
        from extdeps.credentials import scrub_urls

        message, hint = scrub_urls(message), scrub_urls(hint)
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class SettingsError(Error):
    """An environment variable holds a value that cannot be used."""


class RecipeError(Error):
    """A SPEC, recipe, lock file or descriptor file is unknown or malformed."""


class StoreError(Error):
    """The store cannot be written, or an entry in it is damaged."""


class FetchError(Error):
    """An archive could not be downloaded or unpacked."""


class ChecksumError(FetchError):
    """An archive is not the one that its recipe pins."""


class NotFoundError(Error):
    """No usable copy of a library was found, and none could be installed."""


class ToolchainError(Error):
    """A compiler is missing, or cannot do what was asked of it."""


class CompileError(Error):
    """A source was rejected, by the compiler or before it."""


class SmokeTestError(Error):
    """A library failed its smoke test."""


class LoadError(Error):
    """A library could not be loaded into this process."""


class ExportError(Error):
    """A path or flag cannot be written in the form that another build system reads."""


class ArgumentError(Error):
    """A call was given something that it cannot take."""


class ArgumentValueError(ArgumentError, ValueError):
    """An argument has a wrong shape, dtype or value."""


class ArgumentTypeError(ArgumentError, TypeError):
    """An argument is missing, unknown or of a wrong type."""


class OpError(Error):
    """An op failed while it ran."""


class OutOfMemoryError(OpError, MemoryError):
    """An op's outputs or scratch memory could not be allocated."""


class DeviceError(Error):
    """A GPU or its driver is missing, or failed."""


def some_of(names: Sequence[str]) -> str:
    """For a message: the first few of a list that may be long."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if names[5:] else "")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A hint for a mistyped `word`: the nearest choice, or all of them if none is near."""
    import difflib

    names = sorted(choices)
    nearest = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.5)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
