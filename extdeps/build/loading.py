"""Loading what was built."""

import ctypes
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from extdeps.build.cache import MANIFEST_FILE, Build
from extdeps.errors import LoadError
from extdeps.platform.elf import UNIQUE, SharedObject, is_of_standard_library
from extdeps.platform.loader import load_error, open_code, open_library
from extdeps.store.digests import Fingerprint, fingerprint, is_unchanged
from extdeps.store.receipt import read_receipt

if TYPE_CHECKING:
    from extdeps.platform.loader import CodeFile

_users_libraries: dict[str, tuple[str, Fingerprint]] = {}
"""The files that loaded builds have linked through the user's flags, by the loader's name."""
_unique_variables: dict[tuple[str, str], str] = {}
"""The digest of each archive that was first linked with a variable, by both their names."""


def require_its_own_libraries(built: Build) -> None:
    """Raises if the loader would give it what it has under a name, and not what it linked."""
    inputs, names = built.manifest.inputs, built.manifest.users_files
    # A name may start with its folder's label.
    files = (os.path.basename(name.rpartition(":")[2]) for name in names)
    if linked := [file.partition(".so")[0] for file in files if ".so" in file]:
        _require_shared_libraries(SharedObject(built.path), linked)
    if archives := {name: inputs[name].sha256 for name in names if name.endswith((".a", ".o"))}:
        _require_unique_variables(SharedObject(built.path), archives)


def _require_unique_variables(shared: SharedObject, archives: Mapping[str, str]) -> None:
    """g++ has the loader keep one copy of an inline variable, whichever library defines it."""
    statics = shared.statics().items()
    unique = (name for name, static in statics if static.kind & 0xF0 == UNIQUE)
    for name in (name for name in unique if not is_of_standard_library(name)):
        for path, digest in archives.items():
            if _unique_variables.setdefault((name, os.path.basename(path)), digest) != digest:
                raise LoadError(
                    f"cannot use {path}: this process has its variable {name} from another build",
                    "Restart Python. Compile that library with -fno-gnu-unique to avoid this.",
                )


def _require_shared_libraries(shared: SharedObject, linked: Sequence[str]) -> None:
    for name in shared.needed:
        paths = (os.path.join(folder, name) for folder in (*shared.run_paths, "/"))
        path = next(filter(os.path.isfile, paths), None)
        if path and os.path.basename(name).partition(".so")[0] in linked:
            if name not in _users_libraries:  # hashing reads the whole file
                _users_libraries.setdefault(name, (path, fingerprint(path)))
            earlier, loaded = _users_libraries[name]
            if not is_unchanged(path, loaded):
                which = "as it was before it changed" if earlier == path else f"from {earlier}"
                raise LoadError(
                    f"cannot load {path}: this process already has {name}, {which}",
                    "Restart Python, or give the library another name.",
                )


def open_build(built: Build) -> ctypes.CDLL:
    return open_code(code_file(built))


def code_file(built: Build) -> "CodeFile":
    size, manifest = built.manifest.output_file.size, os.path.join(built.folder, MANIFEST_FILE)
    needed = built.manifest.portable.needed if built.manifest.portable else ()
    return built.path, size, _is_isolated(built), manifest, needed, built.lib_dirs


def _is_isolated(built: Build) -> bool:
    """Whether it is linked with a library that has private names. Release 0.1 did not note that."""
    store = os.path.join(built.folder, "../../..")
    receipts = (read_receipt(f"{store}/{entry}") for entry in built.manifest.uses)
    return built.manifest.is_isolated or any(
        receipt and receipt.is_isolated for receipt in receipts
    )


def open_kernel(kernel: Build, op_library: Build) -> ctypes.CDLL:
    """A kernel that was linked with another compiler's build of the op library is bound to this."""
    linked_with = kernel.manifest.key["op library"]
    if linked_with == op_library.identity:
        return open_build(kernel)
    name = os.fsencode(op_library.manifest.output)
    other_name = name.replace(op_library.identity.encode(), linked_with.encode())
    if kernel.manifest.portable:
        names = map(os.fsencode, kernel.manifest.portable.needed)
        needed = tuple(os.fsdecode(name if item == other_name else item) for item in names)
        portable = kernel.manifest.portable._replace(needed=needed)
        return open_build(kernel._replace(manifest=kernel.manifest._replace(portable=portable)))
    try:
        copy = os.memfd_create(kernel.manifest.output)  # stays open: the loader knows it by number
        with open(kernel.path, "rb") as source, open(copy, "wb", closefd=False) as target:
            target.write(source.read().replace(other_name, name))
    except OSError as error:
        raise load_error(kernel.path, str(error)) from None
    return open_library(f"/proc/self/fd/{copy}", kernel.manifest.output_file.size)
