"""Why a run of pip failed, and what to do about it."""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

from extdeps import records, tasks
from extdeps.credentials import scrub
from extdeps.errors import RecipeError
from extdeps.fetch.pins import SOCKS_HINT, ExpectedFile, MismatchError, SourceError
from extdeps.settings import Settings, user_folder

_WRONG_HASH = re.compile(r"Got\s+([0-9a-f]{64})")
_DISK_ERROR = re.compile(rf"\[Errno ({errno.ENOSPC}|{errno.EDQUOT})\]")
_LOGIN = re.compile(r"User for (\S+): ")
_UV_VARIABLES = (
    "UV_DEFAULT_INDEX",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
)
_UV_KEYS = {"index", "index-url", "extra-index-url", "find-links"}


def explain(result: tasks.ProcessResult, pin: ExpectedFile, settings: Settings) -> SourceError:
    if match := _DISK_ERROR.search(result.output):
        raise OSError(int(match[1]), os.strerror(int(match[1])))
    if match := _WRONG_HASH.search(result.output):
        return MismatchError(
            f"its digest is wrong\nexpected {pin.describe()}\nactual   SHA-256 {match[1]}"
        )
    if match := _LOGIN.search(result.output):
        return SourceError(
            f"the index at {scrub(match[1])} needs a login, and has accepted none (HTTP 401)",
            "Give pip one: in ~/.netrc, in the index's URL, or through keyring.",
        )
    lines = [line.strip() for line in result.output.splitlines()]
    lines = [line for line in lines if line and not line.startswith("Progress ")]
    # When the index cannot be reached, the cause stands only in a warning.
    causes = [line for line in lines if line.startswith(("WARNING", "Could not fetch"))][-1:]
    causes += [line for line in lines if line.lower().startswith(("error", "pip:"))][:3]
    words = "".join(f"\n{scrub(line)[:500]}" for line in causes or lines[-3:])
    hint = "'pip config list' shows pip's index. Check that it needs no login that pip lacks."
    if "No module named pip" in result.output or "--progress-bar" in words:
        hint = "Install pip 25.2 or later."
    elif "SOCKS" in words:
        hint = SOCKS_HINT
    elif setting := _uv_setting(settings):
        hint = f"pip does not read uv's {setting}. Set PIP_INDEX_URL to that index."
    return SourceError(f"pip {result.describe()}:{words}", hint)


def _uv_setting(settings: Settings) -> str:
    """Where uv is told of an index, if it is."""
    if name := next(filter(settings.text, _UV_VARIABLES), ""):
        return name
    here, user = Path.cwd(), user_folder("config", "uv")
    paths = [
        f"{folder}/{name}.toml" for folder in (here, *here.parents) for name in ("uv", "pyproject")
    ]
    for path in (settings.path("UV_CONFIG_FILE"), *paths, f"{user}/uv.toml", "/etc/uv/uv.toml"):
        with suppress(RecipeError, AttributeError, TypeError):
            table = records.parse_file(path, "TOML")
            table = table.get("tool", {}).get("uv", table)
            if keys := _UV_KEYS & {*table, *table.get("pip", ())}:
                return f"'{min(keys)}' in {path}"
    return ""
