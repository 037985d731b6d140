"""An installed library. A warm load needs only its files, so the rest is imported late."""

from __future__ import annotations

import os

from extdeps.errors import LoadError, RecipeError
from extdeps.forks import cached_property
from extdeps.hook.isolation import can_isolate, isolate_plugins
from extdeps.platform.leases import lease
from extdeps.platform.loader import open_unique, refuse_interposed

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from collections.abc import Iterable, Sequence
    from typing import Any

    from extdeps.build.flags import LibraryFlags
    from extdeps.build.toolchain import Nvcc
    from extdeps.recipe.spec import Spec
    from extdeps.recipe.summary import RecipeSummary
    from extdeps.store.receipt import Origin, Receipt, SmokeState

_variables_set: dict[str, tuple[str, str]] = {}
"""By a variable's name: its value, and the library that it was set for."""
_SAVED = ("entry", "name", "version", "origin", "identity", "root", "_lib_dirs", "_loading")


class Library:
    """An installed library. All paths are absolute."""

    _pickled: bytes

    def __init__(
        self,
        entry: str,
        receipt: Receipt,
        needs: Sequence[Library] = (),
        recipe: RecipeSummary | None = None,
    ) -> None:
        from extdeps.recipe.summary import RecipeSummary
        from extdeps.store.receipt import RECEIPT_FILE, ROOT

        self._details = receipt, recipe or RecipeSummary()
        self.entry = entry
        self.needs = list(needs)
        self.name = receipt.name
        self.version = receipt.version
        self.origin: Origin = receipt.origin
        self.identity = os.path.basename(entry)
        self.root = self._path(receipt.root)
        self._lib_dirs = list(map(self._path, receipt.lib_dirs))
        variables = receipt.variables_at_load.items()
        self._loading: dict[str, Any] = {
            "lease": os.path.join(entry, RECEIPT_FILE),
            "variables": {name: text.replace(ROOT, self.root) for name, text in variables},
            "is_isolated": receipt.is_isolated,
            "originals": list(receipt.stamps),
            "main": receipt.main_library,
            "files": [
                (file.name, self._path(file.path), file.size, file.soname)
                for file in receipt.libraries
            ],
        }

    @cached_property
    def _details(self) -> tuple[Receipt, RecipeSummary]:
        """For one that came from a load record."""
        import pickle

        return pickle.loads(self._pickled)  # type: ignore[no-any-return]

    @property
    def receipt(self) -> Receipt:
        return self._details[0]

    @property
    def recipe(self) -> RecipeSummary:
        return self._details[1]

    def __repr__(self) -> str:
        return f"<Library {self.name} {self.version} ({self.origin}) at {self.root}>"

    def located(self, spec: Spec) -> Spec:
        """The SPEC that gave it, in a form that leads to the same recipe without the lock file."""
        return spec._replace(path=spec.path or self.recipe.path)

    def with_receipt(self, receipt: Receipt) -> Library:
        return Library(self.entry, receipt, self.needs, self.recipe)

    @property
    def smoke(self) -> SmokeState:
        """`ran`; `built`, without the part that needs a GPU; or `loaded`, without a compiler."""
        return self.receipt.smoke.result if self.receipt.smoke else "loaded"

    @property
    def include_dirs(self) -> list[str]:
        """Its own, and those of the libraries that its headers need."""
        folders = (folder for usage in flags_of([self]) for folder in usage.include_dirs)
        return list(dict.fromkeys(folders))

    @property
    def headers(self) -> list[str]:
        """Its main headers, as a source names them."""
        from extdeps.store.files import is_inside

        folders = sorted(self.own_flags.include_dirs, key=len, reverse=True)
        paths = (self._path(path) for path in self.receipt.headers if not path.endswith(".a"))
        return [
            os.path.relpath(path, next(folder for folder in folders if is_inside(path, folder)))
            for path in paths
        ]

    @property
    def lib_dirs(self) -> list[str]:
        return list(self._lib_dirs)

    @property
    def libraries(self) -> list[str]:
        """Its shared libraries, the main one first."""
        files = sorted(self._loading["files"], key=lambda file: file[0] != self._loading["main"])
        return [path for name, path, *_ in files if name]

    @property
    def load_order(self) -> list[str]:
        """Its shared libraries, with those that they came with and cannot find."""
        return [path for _, path, *_ in self._loading["files"]]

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
        from extdeps.store.receipt import ROOT

        return {
            name: text.replace(ROOT, self.root) for name, text in self.receipt.variables.items()
        }

    @property
    def cflags(self) -> list[str]:
        from extdeps.build.flags import compile_flags

        return compile_flags(flags_of([self]))

    @property
    def ldflags(self) -> list[str]:
        from extdeps.build.flags import link_flags

        return link_flags(flags_of([self]))

    @property
    def cdll(self) -> ctypes.CDLL:
        """The vendor's main library."""
        handles = self.load()
        if self._loading["main"] not in handles:
            raise LoadError(
                f"{self.name} has no shared library", "Use its include_dirs, or name it in `needs`."
            )
        return handles[self._loading["main"]]

    def load(self) -> dict[str, ctypes.CDLL]:
        """Loads it into this process, after what it needs."""
        return [library._load_alone() for library in _needs_first([self])][-1]

    def _load_alone(self) -> dict[str, ctypes.CDLL]:
        loading = self._loading
        lease(loading["lease"])
        for name, value in loading["variables"].items():
            _set_variable(name, value, self.name)
        if loading["is_isolated"] and can_isolate():
            isolate_plugins(self.root, self._lib_dirs)
        elif loading["is_isolated"]:
            refuse_interposed(self.load_order)
        how = self.identity, loading["is_isolated"], loading["originals"]
        handles = {
            name: open_unique(path, size, soname, *how)
            for name, path, size, soname in loading["files"]
        }
        return {name: handle for name, handle in handles.items() if name}

    @cached_property
    def own_flags(self) -> LibraryFlags:
        from extdeps.build.flags import LibraryFlags, unique
        from extdeps.hook.needs import is_system_folder
        from extdeps.store.files import is_inside
        from extdeps.store.receipt import LINKS, OWN_HEADERS, ROOT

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
        from extdeps.build.flags import include_order
        from extdeps.build.toolchain import Nvcc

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
    if present is None or present == value or "/prefixes-v" in present or "/libraries-v" in present:
        os.environ[name] = value
        _variables_set[name] = value, library


def _needs_first(roots: Sequence[Library], step: int = 1) -> list[Library]:
    """Each once. Resolving has refused circles and long chains."""
    ordered: dict[str, Library] = {}

    def visit(libraries: Sequence[Library]) -> None:
        for library in libraries[::step]:
            if library.identity not in ordered:
                visit(library.needs)
                ordered[library.identity] = library

    visit(roots)
    return list(ordered.values())


def save_libraries(roots: Sequence[Library]) -> tuple[object, list[str]]:
    """Plain data for a load record, and the files that loading them opens."""
    import pickle

    libraries = _needs_first(roots)
    saved = [
        (
            {name: vars(library)[name] for name in _SAVED},
            pickle.dumps(library._details),
            [need.identity for need in library.needs],
        )
        for library in libraries
    ]
    files = [path for library in libraries for path in library.load_order]
    return (saved, [root.identity for root in roots]), files


def restore_libraries(saved: Any) -> list[Library]:
    made: dict[str, Library] = {}
    for fields, pickled, needs in saved[0]:
        library = made[fields["identity"]] = Library.__new__(Library)
        vars(library).update(fields, _pickled=pickled, needs=[made[need] for need in needs])
    return [made[root] for root in saved[1]]


def with_needs(libraries: Iterable[Library]) -> list[Library]:
    """The libraries and all that they need, each once, and each before what it needs."""
    ordered: dict[str, Library] = {}
    for library in _needs_first(list(libraries), step=-1):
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
    from extdeps.build.flags import link_flags, options
    from extdeps.build.formats import RUN_PATH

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
    from extdeps.recipe.spec import CUDA_RUNTIME

    return next(
        (library for library in with_needs(libraries) if library.name == CUDA_RUNTIME.name), None
    )


def nvcc_among(libraries: Iterable[Library]) -> Nvcc | None:
    return next(filter(None, (library.as_nvcc() for library in with_needs(libraries))), None)
