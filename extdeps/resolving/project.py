"""What a project asks for: the [tool.extdeps] table of its pyproject.toml."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from extdeps import records
from extdeps.errors import RecipeError
from extdeps.loading.options import PROJECT_EXAMPLE, nearest_pyproject, require_pyproject
from extdeps.platform.machine import MACHINES
from extdeps.recipe.schema import CUDA_MAJORS, CudaMajor, Glibc, Machine, Text, not_empty
from extdeps.recipe.spec import Spec, parse_spec

DEFAULT_GLIBC = "2.28"


class ProjectTable(NamedTuple):
    libraries: tuple[Text, ...]
    platforms: Annotated[tuple[Machine, ...], not_empty] = MACHINES
    cuda: Annotated[tuple[CudaMajor, ...], not_empty] = ()
    glibc: Glibc = ""


class Project(NamedTuple):
    path: str
    """The file that the table was read from. Relative recipe paths start beside it."""
    table: ProjectTable

    @property
    def cuda(self) -> tuple[str, ...]:
        return self.table.cuda or CUDA_MAJORS

    @property
    def glibc(self) -> str:
        return self.table.glibc or DEFAULT_GLIBC

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    @property
    def specs(self) -> list[Spec]:
        try:
            return [parse_spec(text, self.folder) for text in self.table.libraries]
        except RecipeError as error:
            raise RecipeError(f"{self.path}: libraries: {error.message}", error.hint) from None


def nearest_project() -> Project:
    return read_project(require_pyproject())


def read_project(path: str) -> Project:
    return project_in(records.parse_file(path, "TOML"), path)


def project_in(document: Mapping[str, Any], path: str) -> Project:
    tools = document.get("tool")
    table = tools.get("extdeps") if isinstance(tools, dict) else None
    if not isinstance(table, dict):
        raise RecipeError(f"{path} has no [tool.extdeps] table", PROJECT_EXAMPLE)
    lists = {key: value if key == "glibc" else _as_strings(value) for key, value in table.items()}
    try:
        return Project(path, records.decode(ProjectTable, lists, "tool.extdeps"))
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
