"""Loading shared libraries: by absolute path, RTLD_LOCAL, and one copy of each SONAME."""

from __future__ import annotations

import ctypes
import os

from extdeps.errors import LoadError
from extdeps.facts import fact
from extdeps.hook.isolation import PRIVATE_MARK, already_loaded, can_isolate, path_of
from extdeps.platform.environ import with_live_environ
from extdeps.platform.leases import lease

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence

    CodeFile = tuple[str, int, bool, str, tuple[str, ...], tuple[str, ...]]
    """A build, as a load record keeps it: its path and size, whether it is isolated, its manifest,
    and for a portable one, the libraries that it needs and the folders that have them."""

OPENMP = "libgomp.so.1"
_C_RUNTIME = (
    *("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libutil.", "libresolv.", "libmvec."),
    *("ld-linux", "libgcc_s."),
)
# A process must have only one of each: the C library, the unwinder, OpenMP and the GPU's driver.
_PROCESS_WIDE = (*_C_RUNTIME, "libgomp.", "libomp.", "libiomp5.", "libcuda.", "libnvidia-")

_loaded: dict[str, tuple[str, ctypes.CDLL]] = {}
"""By SONAME: which build we loaded, and its handle."""


def open_library(
    path: str,
    size: int,
    kind: type[ctypes.CDLL] = ctypes.CDLL,
    is_isolated: bool = False,
    needed: Sequence[str] = (),
) -> ctypes.CDLL:
    """An isolated one takes symbols from what it needs, before those of the program itself.

    `needed` are libraries to bind it to, which it does not name itself.
    """

    def load(mode: int) -> ctypes.CDLL:
        if not needed:
            return kind(path, mode)
        from extdeps.hook.needs import NEEDED
        from extdeps.hook.tiny import open_tiny

        return kind(path, handle=open_tiny([(NEEDED, name) for name in (path, *needed)], mode))

    try:
        found = os.path.getsize(path)
        # The loader would map the missing part, and reading it kills the process.
        if found != size:
            raise LoadError(
                f"cannot load {path}: it has {found} bytes, and should have {size}",
                "Run `extdeps verify`, then install it again.",
            )
        if is_isolated and can_isolate():
            return with_live_environ(lambda: load(os.RTLD_NOW | os.RTLD_DEEPBIND))
        return load(os.RTLD_NOW)
    except OSError as error:
        raise load_error(path, str(error)) from None


def open_code(code: CodeFile, kind: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
    path, size, is_isolated, manifest, names, folders = code
    lease(manifest)
    needed = []
    for name in names:
        if not (is_everywhere(name) or already_loaded(name)):
            needed += [*filter(os.path.exists, (f"{folder}/{name}" for folder in folders))][:1]
        needed.append(name)  # the loader must also hear the SONAME, to check symbol versions
    return open_library(path, size, kind, is_isolated, needed)


def is_process_wide(soname: str) -> bool:
    return soname.startswith(_PROCESS_WIDE)


def is_everywhere(soname: str) -> bool:
    """Whether a manylinux wheel may count on the machine for it."""
    return soname.startswith(_C_RUNTIME) or soname == "libstdc++.so.6"


@fact
def system_copy(soname: str) -> str:
    """The real file that the loader's own folders have under that name, if any."""
    from extdeps.hook.needs import system_folders

    paths = (os.path.join(folder, soname) for folder in system_folders())
    return next((os.path.realpath(path) for path in paths if os.path.isfile(path)), "")


def load_error(path: str, problem: str) -> LoadError:
    return LoadError(f"cannot load {path}: {problem}", _remedy(path, problem))


def open_unique(
    path: str, size: int, soname: str, identity: str, is_isolated: bool, originals: Collection[str]
) -> ctypes.CDLL:
    """Loads a vendor's library, unless the process holds another under the same SONAME.

    `originals` are the files that it may be our copy of.
    """
    known_identity, known = _loaded.get(soname, ("", None))
    if known and known_identity == identity:
        return known
    library = already_loaded(soname)
    if library is None:
        library = open_library(path, size, is_isolated=is_isolated)
    elif not (
        PRIVATE_MARK in soname
        or is_process_wide(soname)
        or os.path.realpath(path_of(library)) in originals
        or _same_contents(path_of(library), path)
    ):
        raise LoadError(
            f"cannot load {path}: this process already holds another {soname}, {path_of(library)}",
            "A process can hold one copy. Use that one (source='system', or its "
            "EXTDEPS_<NAME>_ROOT), or load this one first, or use a new process.",
        )
    _loaded[soname] = identity, library
    return library


def refuse_interposed(paths: Iterable[str]) -> None:
    """For a process that cannot isolate: raises if its own symbols would stand in for theirs."""
    from itertools import islice

    from extdeps.platform.elf import read_with_dependencies

    program = ctypes.CDLL(None)
    for shared in read_with_dependencies(paths):
        # Two of libstdc++ do work together, and most replacements of malloc bring one.
        if PRIVATE_MARK in shared.soname and "stdc++" not in shared.soname:
            plain = (name for name in islice(shared.functions(), 20) if not name.startswith("_Z"))
            if clash := next((name for name in plain if hasattr(program, name)), ""):
                raise LoadError(
                    f"cannot load {shared.path}: {file_of(program[clash])} also has {clash}, and "
                    "the two cannot be kept apart in a process with a malloc of its own",
                    "Unset LD_PRELOAD, or use a Python that is not linked with that library.",
                )


def file_of(function: object) -> str:
    """The library that holds a ctypes function."""
    info = (ctypes.c_char_p * 4)()
    ctypes.CDLL("libdl.so.2").dladdr(function, info)
    return os.fsdecode(info[0] or b"the program")


def _same_contents(first: str, second: str) -> bool:
    import filecmp

    try:
        return os.path.samefile(first, second) or filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False


def _remedy(path: str, problem: str) -> str:
    if "GLIBCXX_" in problem or "CXXABI_" in problem:
        return (
            "This process loaded a libstdc++ that is older than the compiler's, as conda's often "
            "is. Update it (`conda install libstdcxx-ng`), or set CXX to that environment's own "
            "compiler, or set LDFLAGS=-static-libstdc++."
        )
    if "version `" in problem:
        return (
            "The first file named there is too old for the second. Update it, or load this library "
            "before whatever loaded that file."
        )
    if any(f"${word}" in path.replace("{", "") for word in ("ORIGIN", "LIB", "PLATFORM")):
        return "The loader replaces $ORIGIN, $LIB and $PLATFORM in a path. Rename that folder."
    if "libgomp" in problem:
        return "Install the OpenMP runtime: `apt install libgomp1` or `dnf install libgomp`."
    if os.path.exists(path) and os.statvfs(path).f_flag & os.ST_NOEXEC:
        return "Its file system is mounted noexec. Set EXTDEPS_HOME to a folder on another."
    if "cannot open shared object file" in problem:
        return (
            "Install the system package that has that file, or put its folder in LD_LIBRARY_PATH."
        )
    return "Run `extdeps verify` to check the store, and `extdeps doctor` to check the machine."
