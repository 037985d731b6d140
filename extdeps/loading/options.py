"""What a call allows, for everything that it causes."""

import os
from typing import Literal, NamedTuple

from extdeps import facts, records
from extdeps.errors import ArgumentTypeError, RecipeError
from extdeps.loading.library import Library
from extdeps.recipe.names import CONDA, index_of
from extdeps.recipe.spec import Spec
from extdeps.settings import absolute

LOCK_FILE, PROJECT_FILE = "extdeps.lock", "pyproject.toml"
PROJECT_EXAMPLE = 'List its libraries under [tool.extdeps], as in: libraries = ["mkl", "cudnn"]'
RESTORE_LOCK = (
    "To keep its pins, restore it from version control (after a merge, take either side), and run "
    "`extdeps lock`. To pin everything afresh, delete it first."
)
SOURCE_CHOICES = ("auto", "download", "system")

SourceChoice = Literal["auto", "download", "system"]
LockLike = bool | str | os.PathLike[str] | None


class LockText(NamedTuple):
    """A lock file and its project as they were when the call was made. Neither is parsed yet."""

    path: str
    text: str | None
    project: str | None
    """None if it was shipped without its pyproject.toml."""
    allows_others: bool = False
    """Whether a library that it does not pin is left free, and not refused."""


class Options(NamedTuple):
    """They hold now, and for every kernel that is compiled later for the same ops."""

    source: SourceChoice = "auto"
    offline: bool = False
    lock: LockText | None = None
    install: bool = True
    """If false, only what has a receipt is used, and nothing is run or written."""
    force: bool = False
    require_gpu: bool = False
    recheck: bool = False
    """Set by an explicit install. It finishes a smoke test that lacked a GPU or a compiler, tests
    again a found copy that failed, and checks that what is installed can still be loaded."""
    fetches_compiler: bool = False
    """Whether a machine without one gets it for a smoke test, and not only for code to compile."""

    @property
    def lasting(self) -> "Options":
        """Without those that ask for something to be done once."""
        return self._replace(force=False, require_gpu=False, recheck=False, fetches_compiler=False)

    def spec_text(self, spec: Spec, library: Library) -> str:
        """For a reader that may have no lock file: with the version and build that ours chose."""
        if not (self.lock and library.origin == "download"):
            return str(spec)
        build = (
            f"={library.receipt.build}"
            if index_of(spec.name) == CONDA and library.receipt.build
            else ""
        )
        return str(spec._replace(constraint=f"=={library.version}{build}"))


def nearest_pyproject() -> str | None:
    return facts.nearest_file(PROJECT_FILE)


def require_pyproject() -> str:
    if path := nearest_pyproject():
        return path
    raise RecipeError(
        f"there is no {PROJECT_FILE} in {os.getcwd()} or above it",
        f"Go to the project's folder, or make one. {PROJECT_EXAMPLE}",
    )


def lock_path_of(lock: LockLike) -> str | None:
    """Takes a `lock` argument: True is the nearest project's."""
    if lock is None or lock is False:
        return None
    given = require_pyproject() if lock is True else lock
    if not isinstance(given, str | os.PathLike) or "\0" in os.fsdecode(given):
        raise ArgumentTypeError(f"lock is {lock!r}", "Give a lock file's path, or True.")
    path = absolute(os.fsdecode(given))
    path = os.path.dirname(path) if os.path.basename(path) == PROJECT_FILE else path
    return os.path.join(path, LOCK_FILE) if facts.is_folder(path) else path


def project_beside(lock_path: str) -> str:
    return os.path.join(os.path.dirname(lock_path), PROJECT_FILE)


def read_lock_text(lock: LockLike) -> LockText | None:
    if not (path := lock_path_of(lock)):
        return None
    beside = project_beside(path)
    project = records.read_text(beside) if facts.is_file(beside) else None
    try:
        return LockText(path, records.read_text(path) if facts.exists(path) else None, project)
    except RecipeError as error:
        raise RecipeError(error.message, f"{error.hint} {RESTORE_LOCK}") from None
