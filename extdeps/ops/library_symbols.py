"""The symbols that compiled code and its libraries both have. A program would have one of each."""

import os
import re
from collections.abc import Sequence

from extdeps.build.flags import options
from extdeps.errors import CompileError
from extdeps.loading.library import Library, with_needs
from extdeps.platform.elf import (
    SharedObject,
    is_of_standard_library,
    read_object,
    read_with_dependencies,
)
from extdeps.platform.object_files import c_functions_of, object_symbols, statics_of, undefine


def share_symbols(libraries: Sequence[Library], objects: Sequence[str]) -> list[str]:
    """Changes the object files to use the libraries' statics. Returns the files that have those."""
    paths = [path for library in with_needs(libraries) for path in library.load_order]
    objects = objects if paths else ()
    statics = {name for path in objects for name in statics_of(path)}
    statics = {name for name in statics if not is_of_standard_library(name)}
    functions = {name for path in objects for name in c_functions_of(path)}
    functions = {name for name in functions if not name.startswith("extdeps_")}
    owners: dict[str, str] = {}
    for shared in read_with_dependencies(paths if statics or functions else ()):
        if replaced := functions and functions & shared.function_names:
            raise CompileError(
                f"the code defines {min(replaced)}, which {shared.path} has too. In a program "
                "the library would call yours, but here it is loaded first and keeps its own",
                "If it is only for your own use, make it static. To replace a handler, use the "
                "library's function for that, or build a program under `extdeps run`.",
            )
        owners = dict.fromkeys(sorted(statics.intersection(shared.statics())), shared.path) | owners
    for path in objects if owners else ():
        undefine(path, owners)
    return sorted(set(owners.values()))


def use_op_librarys_statics(op_library: str, objects: Sequence[str]) -> None:
    """Changes a kernel's object files to use the inline variables that its op library has."""
    names = (name for name in SharedObject(op_library).statics() if "7extdeps" not in name)
    shared = {name for name in names if not is_of_standard_library(name)}
    for path in objects if shared else ():
        undefine(path, shared & statics_of(path))


def without_second_copies(op_library: str, flags: Sequence[str]) -> list[str]:
    """A kernel's link flags, less what the op library holds whole, with its variables."""
    exported = SharedObject(op_library).function_names
    objects = (flag for flag in flags if flag.endswith(".o") and os.path.isfile(flag))
    held = {path for path in objects if exported & object_symbols(path).defined}
    kept = (flag for option in options(flags) if option[-1] not in held for flag in option)
    return [re.sub(r"(^|,)--?whole-archive", r"\1--no-whole-archive", flag) for flag in kept]


def own_malloc_flags(libraries: Sequence[Library]) -> list[str]:
    """To go before the libraries. What the C library allocates, another's `free` cannot take."""
    paths = (path for library in with_needs(libraries) for path in library.libraries)
    if any(shared.replaces_malloc for shared in map(read_object, paths) if shared):
        # g++ would move a plain -lc to the end.
        return ["-Wl,--push-state,--no-as-needed", "-lstdc++", "-l:libc.so.6", "-Wl,--pop-state"]
    return []
