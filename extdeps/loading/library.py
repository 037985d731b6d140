"""An installed library."""

import ctypes
import os
import re
from collections.abc import Iterable, Sequence

from extdeps.build.flags import (
    LibraryFlags,
    compile_flags,
    include_order,
    link_flags,
    options,
    unique,
)
from extdeps.build.formats import RUN_PATH
from extdeps.build.toolchain import Nvcc
from extdeps.errors import LoadError, RecipeError
from extdeps.forks import cached_property
from extdeps.hook.isolation import can_isolate, isolate_plugins
from extdeps.hook.needs import is_system_folder
from extdeps.platform.loader import open_unique, refuse_interposed
from extdeps.recipe.needs import needs_first
from extdeps.recipe.spec import CUDA_RUNTIME, Spec
from extdeps.recipe.summary import RecipeSummary
from extdeps.store.files import is_inside
from extdeps.store.receipt import LINKS, OWN_HEADERS, ROOT, Origin, Receipt, SmokeState, lease

_variables_set: dict[str, tuple[str, str]] = {}
"""By a variable's name: its value, and the library that it was set for."""


class Library:
    """An installed library. All paths are absolute."""

    def __init__(
        self,
        entry: str,
        receipt: Receipt,
        needs: Sequence["Library"] = (),
        recipe: RecipeSummary | None = None,
    ) -> None:
        self.recipe = recipe or RecipeSummary()
        self.entry = entry
        self.receipt = receipt
        self.needs = list(needs)
        self.name = receipt.name
        self.version = receipt.version
        self.origin: Origin = receipt.origin
        self.identity = os.path.basename(entry)
        self.root = self._path(receipt.root)

    def __repr__(self) -> str:
        return f"<Library {self.name} {self.version} ({self.origin}) at {self.root}>"

    def located(self, spec: Spec) -> Spec:
        """The SPEC that gave it, in a form that leads to the same recipe without the lock file."""
        return spec._replace(path=spec.path or self.recipe.path)

    def with_receipt(self, receipt: Receipt) -> "Library":
        return Library(self.entry, receipt, self.needs, self.recipe)

    @property
    def smoke(self) -> SmokeState:
        """`ran`; `built`, without the part that needs a GPU; or `loaded`, without a compiler."""
        return self.receipt.smoke.result if self.receipt.smoke else "loaded"

    @property
    def include_dirs(self) -> list[str]:
        """Its own, and those of the libraries that its headers need."""
        return unique(folder for usage in flags_of([self]) for folder in usage.include_dirs)

    @property
    def headers(self) -> list[str]:
        """Its main headers, as a source names them."""
        folders = sorted(self.own_flags.include_dirs, key=len, reverse=True)
        paths = (self._path(path) for path in self.receipt.headers if not path.endswith(".a"))
        return [
            os.path.relpath(path, next(folder for folder in folders if is_inside(path, folder)))
            for path in paths
        ]

    @property
    def lib_dirs(self) -> list[str]:
        return list(map(self._path, self.receipt.lib_dirs))

    @property
    def libraries(self) -> list[str]:
        """Its shared libraries, the main one first."""
        files = sorted(self.receipt.libraries, key=lambda f: f.name != self.receipt.main_library)
        return [self._path(file.path) for file in files if file.name]

    @property
    def load_order(self) -> list[str]:
        """Its shared libraries, with those that they came with and cannot find."""
        return [self._path(file.path) for file in self.receipt.libraries]

    @cached_property
    def has_shared_prefix(self) -> bool:
        """Whether its root, such as /usr or a conda environment, holds unrelated things too."""
        return self.root in ("/", "/usr", "/usr/local") or any(
            os.path.exists(os.path.join(self.root, mark)) for mark in ("conda-meta", "pyvenv.cfg")
        )

    @property
    def programs(self) -> list[str]:
        return [self._path(program) for program in self.receipt.programs]

    @property
    def variables(self) -> dict[str, str]:
        """Those that conda's activation would set."""
        return {
            name: text.replace(ROOT, self.root) for name, text in self.receipt.variables.items()
        }

    @property
    def cflags(self) -> list[str]:
        return compile_flags(flags_of([self]))

    @property
    def ldflags(self) -> list[str]:
        return link_flags(flags_of([self]))

    @property
    def cdll(self) -> ctypes.CDLL:
        """The vendor's main library."""
        handles = self.load()
        if self.receipt.main_library not in handles:
            raise LoadError(
                f"{self.name} has no shared library", "Use its include_dirs, or name it in `needs`."
            )
        return handles[self.receipt.main_library]

    def load(self) -> dict[str, ctypes.CDLL]:
        """Loads it into this process, after what it needs."""
        walk = needs_first([self], lambda library: library.needs, lambda library: library.identity)
        return [library._load_alone() for library in walk][-1]

    def _load_alone(self) -> dict[str, ctypes.CDLL]:
        lease(self.entry)
        for name, value in self.receipt.variables_at_load.items():
            _set_variable(name, value.replace(ROOT, self.root), self.name)
        if self.receipt.is_isolated and can_isolate():
            isolate_plugins(self.root, self.lib_dirs)
        elif self.receipt.is_isolated:
            refuse_interposed(self.load_order)
        how = self.identity, self.receipt.is_isolated, self.receipt.stamps
        handles = {
            file.name: open_unique(self._path(file.path), file.size, file.soname, *how)
            for file in self.receipt.libraries
        }
        return {name: handle for name, handle in handles.items() if name}

    @cached_property
    def own_flags(self) -> LibraryFlags:
        receipt = self.receipt
        # A run path to the system's folder would put all of it before the other libraries.
        run_paths = (LINKS if is_system_folder(folder) else folder for folder in receipt.lib_dirs)
        own_headers = tuple(filter(os.path.isdir, [self._path(OWN_HEADERS)]))
        is_alone = receipt.is_solved or is_inside(self.root, self.entry)  # no other copy is there
        linked = (file for file in reversed(receipt.libraries) if file.linked)
        return LibraryFlags(
            identity=self.identity,
            include_dirs=tuple(map(self._path, receipt.include_dirs)),
            link_dirs=tuple(map(self._path, receipt.link_dirs)),
            lib_dirs=tuple(unique(map(self._path, run_paths))),
            names=tuple(file.name or f":{os.path.basename(file.path)}" for file in linked),
            cflags=tuple(flag.replace(ROOT, self.root) for flag in receipt.cflags),
            ldflags=receipt.ldflags,
            first_dirs=() if is_alone else own_headers,
            last_dirs=own_headers if is_alone else (),
        )

    def as_nvcc(self) -> Nvcc | None:
        program = next((path for path in self.programs if os.path.basename(path) == "nvcc"), None)
        return Nvcc(program, tuple(include_order([self.own_flags]))) if program else None

    def require_nvcc(self) -> Nvcc:
        if nvcc := self.as_nvcc():
            return nvcc
        raise RecipeError(f"the nvcc in {self.root} has no nvcc", "Add it to 'programs'.")

    def _path(self, path: str) -> str:
        return os.path.normpath(os.path.join(self.entry, path))


def _set_variable(name: str, value: str, library: str) -> None:
    """The user's own value stays. One that leads into a store was set for another copy."""
    present, (ours, other) = os.environ.get(name), _variables_set.get(name, (None, ""))
    if present is not None and present == ours != value:
        raise LoadError(
            f"cannot load {library}: it needs {name}={value}, and {other} has set it to {ours}",
            f"Install the two in one command, or use another process, or set {name} yourself.",
        )
    if present in (None, value) or re.search(r"/(prefixes|libraries)-v\d+/", present or ""):
        os.environ[name] = value
        _variables_set[name] = value, library


def with_needs(libraries: Iterable[Library]) -> list[Library]:
    """The libraries and all that they need, each once, and each before what it needs."""
    ordered: dict[str, Library] = {}
    roots = reversed(list(libraries))
    for library in needs_first(
        roots, lambda library: reversed(library.needs), lambda library: library.identity
    ):
        other = ordered.setdefault(library.name, library)
        if other is not library:
            raise LoadError(
                f"two copies of {library.name} are asked for at once: {other.version} at "
                f"{other.root}, and {library.version} at {library.root}",
                "Ask for one version of it, and name that one first.",
            )
    return list(reversed(ordered.values()))


def flags_of(libraries: Iterable[Library]) -> list[LibraryFlags]:
    # Downloads come first: a found copy's folders may also hold other copies of them.
    ordered = sorted(with_needs(libraries), key=lambda library: library.origin != "download")
    return [library.own_flags for library in ordered]


def linker_flags(libraries: Iterable[Library]) -> list[str]:
    """For a program that may lie anywhere."""
    used = flags_of(libraries)
    RUN_PATH.check(folder for usage in used for folder in usage.lib_dirs)
    # pkg-config and CMake drop a word that they have seen before, such as a second -Xlinker.
    return [
        word
        for flag, *value in options(link_flags(used))
        for word in (
            [f"--for-linker={value[0]}"] if flag == "-Xlinker" and value else [flag, *value]
        )
    ]


def cuda_runtime_among(libraries: Iterable[Library]) -> Library | None:
    return next(
        (library for library in with_needs(libraries) if library.name == CUDA_RUNTIME.name), None
    )


def nvcc_among(libraries: Iterable[Library]) -> Nvcc | None:
    return next(filter(None, (library.as_nvcc() for library in with_needs(libraries))), None)
