"""What a project asks for: the [tool.extdeps] table of its pyproject.toml."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from extdeps import records
from extdeps.errors import RecipeError
from extdeps.platform.machine import MACHINES
from extdeps.recipe.schema import CUDA_MAJORS, CudaMajor, Machine, Text, not_empty
from extdeps.recipe.spec import Spec, parse_spec

PROJECT_FILE = "pyproject.toml"

_EXAMPLE = 'List its libraries under [tool.extdeps], as in: libraries = ["mkl", "cudnn"]'


class Request(NamedTuple):
    libraries: tuple[Text, ...]
    platforms: Annotated[tuple[Machine, ...], not_empty] = MACHINES
    cuda: Annotated[tuple[CudaMajor, ...], not_empty] = CUDA_MAJORS


class Project(NamedTuple):
    path: str
    """The file that the request was read from. Relative recipe paths start beside it."""
    request: Request

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @property
    def specs(self) -> list[Spec]:
        try:
            return [parse_spec(text, self.folder) for text in self.request.libraries]
        except RecipeError as error:
            raise RecipeError(f"{self.path}: libraries: {error.message}", error.hint) from None


def nearest_pyproject() -> str | None:
    folder = os.getcwd()
    while not os.path.isfile(os.path.join(folder, PROJECT_FILE)):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return os.path.join(folder, PROJECT_FILE)


def nearest_project() -> Project:
    path = nearest_pyproject()
    if path is None:
        raise RecipeError(
            f"there is no {PROJECT_FILE} in {os.getcwd()} or above it",
            f"Go to the project's folder, or make one. {_EXAMPLE}",
        )
    return read_project(path)


def read_project(path: str) -> Project:
    return project_in(records.parse_file(path, "TOML"), path)


def project_in(document: Mapping[str, Any], path: str) -> Project:
    tools = document.get("tool")
    table = tools.get("extdeps") if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise RecipeError(f"{path} has no [tool.extdeps] table", _EXAMPLE)
    lists = {key: _as_strings(value) for key, value in table.items()}
    try:
        return Project(path, records.decode(Request, lists, "tool.extdeps"))
    except records.FieldError as error:
        raise RecipeError(f"{path}: {error}", error.hint or "Correct that value.") from None


def _as_strings(value: Any) -> list[Any]:
    """Takes `cuda = 13` for `cuda = ["13"]`."""
    items = value if isinstance(value, list) else [value]
    return [str(item) if type(item) is int else item for item in items]


def nearest_specs() -> list[Spec]:
    """The libraries of the project around the current folder, if there is one that can be read."""
    try:
        return nearest_project().specs
    except (RecipeError, OSError):
        return []


def is_in_project() -> bool:
    """Whether the nearest pyproject.toml has anything to say to us."""
    path = nearest_pyproject()
    tools = records.parse_file(path, "TOML").get("tool") if path else None
    return isinstance(tools, dict) and "extdeps" in tools
