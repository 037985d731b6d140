"""The Python environment that `sync` and `doctor` work on. It need not be our own."""

import json
import os
import sys
from typing import NamedTuple

from extdeps import tasks
from extdeps.errors import NotFoundError
from extdeps.loading.options import nearest_pyproject
from extdeps.platform.machine import is_tool_environment, which
from extdeps.settings import Settings, absolute

_OLDEST = [3, 9]
_QUESTION = """
import json, os, sys, sysconfig
paths = sysconfig.get_paths()
is_venv = sys.prefix != getattr(sys, "base_prefix", sys.prefix)
managed = not is_venv and os.path.exists(paths["stdlib"] + "/EXTERNALLY-MANAGED")
answer = [sys.prefix, paths["purelib"], sys.path, list(sys.version_info[:2]), managed]
sys.stdout.write("\\nanswer " + json.dumps(answer) + "\\n")
"""
_PATIENCE_SECONDS = 60
_REMEDY = "Activate a virtual environment, or name one with --python. `uv venv` makes one."


class PythonEnvironment(NamedTuple):
    python: str
    prefix: str
    site: str
    """Where its packages are installed."""
    search_path: list[str]
    version: list[int]
    is_the_machines: bool


def find_environment(
    settings: Settings, named: str | None = None, otherwise: str | None = None
) -> PythonEnvironment:
    """The one that is named, by its folder or its interpreter; or else the one that is meant."""
    place = (_meant(settings) or otherwise) if named is None else named
    if place is None:
        raise NotFoundError("no virtual environment is active, and there is no .venv", _REMEDY)
    is_folder = os.path.isdir(folder := absolute(place))
    python = which(f"{folder}/bin/python" if is_folder else place, settings)
    if not (python and place.strip()):
        raise NotFoundError(f"'{place}' is not a Python environment, nor a Python", _REMEDY)
    ended = tasks.run(
        [python, "-I", "-c", _QUESTION], environ=settings.environ, timeout=_PATIENCE_SECONDS
    )
    answers = [line[7:] for line in ended.output.splitlines() if line.startswith("answer [")]
    if not answers:
        raise NotFoundError(f"{python} does not run as Python 3: {ended.output[-300:]}", _REMEDY)
    found = PythonEnvironment(python, *json.loads(answers[-1]))
    if found.version < _OLDEST:
        raise NotFoundError(
            "{} is Python {}.{}".format(python, *found.version),
            "Use an environment of Python {}.{} or later.".format(*_OLDEST),
        )
    return found


def _meant(settings: Settings) -> str | None:
    if active := settings.text("VIRTUAL_ENV"):
        return active
    project = os.path.dirname(nearest_pyproject() or absolute("pyproject.toml"))
    own = os.path.join(project, settings.text("UV_PROJECT_ENVIRONMENT") or ".venv")
    if os.path.isdir(own):
        return own
    return sys.prefix if sys.prefix != sys.base_prefix and not is_tool_environment() else None
