"""What makes a merged prefix a CUDA toolkit."""

import os
import re
from collections.abc import Mapping, Sequence

from extdeps.loading.library import Library
from extdeps.platform.elf import read_object
from extdeps.platform.machine import host_machine
from extdeps.prefix.links import merge
from extdeps.recipe.schema import Provides
from extdeps.resolving.found import find_stubs, prefix_place
from extdeps.store.files import is_inside

NVCC_OPTIONS = {"lib/flags/nvcc.options": "--forward-unknown-to-host-compiler\n"}
"""A makefile may hand LDFLAGS to nvcc, which would refuse the -Wl flags that we put there."""

_STUBS = "lib/stubs"
# Apart from the others, since builds do put that folder on a run path.
_BY_SONAME = f"{_STUBS}/by-soname"
_COMPILER_RUNTIME = re.compile(r"lib/(lib)?(stdc\+\+|gcc_s|gomp|atomic|itm|quadmath)[._~]")
_VERSIONED = re.compile(r"(lib/lib[^/]+\.so)\.\d+")


def with_links(links: Mapping[str, str], libraries: Sequence[Library]) -> dict[str, str]:
    """`links` and the result give the target of each path in the prefix."""
    if stubs := _stub_links(libraries):
        links = _without(links, [_STUBS]) | stubs
    nvcc = next((library for library in libraries if library.as_nvcc()), None)
    if nvcc is None or nvcc.has_shared_prefix:  # such as /usr, which is a toolkit already
        return dict(links)
    own = {**dict(merge("bin", [f"{nvcc.root}/bin"], depth=1)), "nvvm": f"{nvcc.root}/nvvm"}
    # Whole folders, or CUB and Thrust would gain the files of another copy's release.
    homes = [path for path in nvcc.own_flags.include_dirs if os.path.basename(path) == "include"]
    own |= merge("include", homes, depth=1)
    # conda's nvcc comes with a C++ runtime, which must not take the place of the compiler's.
    nvcc_root = os.path.realpath(nvcc.root)
    kept = {
        name: target
        for name, target in _without(links, list(own)).items()
        if not (_COMPILER_RUNTIME.match(name) and is_inside(target, nvcc_root))
    }
    return _names_for_the_linker(kept, libraries) | kept | own


def variables(folder: str, libraries: Sequence[Library]) -> dict[str, list[str]]:
    """More items for lists. Each names the folder, by which our own compiles know to ignore it."""
    # NVRTC opens a library of its own by name, and only the older kind of run path serves that.
    linking = f"--disable-new-dtags,-rpath-link,{folder}/{_BY_SONAME}"
    lists = {"LDFLAGS": [f"-Wl,{linking}"]}
    if any(library.recipe.stubs for library in libraries):
        # Under both names, since CMake gives a run path to any folder that is not listed here.
        lists["LIBRARY_PATH"] = [f"{folder}/{_STUBS}", f"{folder}/lib64/stubs"]
    if any(library.as_nvcc() for library in libraries):
        files = (f"--options-file={folder}/{name}" for name in NVCC_OPTIONS)
        lists["NVCC_APPEND_FLAGS"] = [*files, f"-Xlinker={linking}"]
    return lists


def _stub_links(libraries: Sequence[Library]) -> dict[str, str]:
    links = {}
    for library in reversed([library for library in libraries if library.recipe.stubs]):
        place = prefix_place(library.origin, library.root, Provides(), host_machine())
        for name, path in find_stubs(library.recipe.stubs, place).items():
            if path and (stub := read_object(path)):
                links[f"lib/{name}"] = path
                links[f"{_BY_SONAME}/{os.path.basename(stub.soname or name)}"] = path
    return links


def _names_for_the_linker(links: Mapping[str, str], libraries: Sequence[Library]) -> dict[str, str]:
    """NVIDIA's wheels have libcufftw.so.11, but no libcufftw.so."""
    roots = [os.path.realpath(library.root) for library in libraries if library.receipt.cuda]
    return {
        match[1]: target
        for name, target in links.items()
        if (match := _VERSIONED.fullmatch(name)) and any(is_inside(target, root) for root in roots)
    }


def _without(links: Mapping[str, str], names: Sequence[str]) -> dict[str, str]:
    """Without these paths, and all that lies under them."""
    starts = tuple(f"{name}/" for name in names)
    return {name: target for name, target in links.items() if not f"{name}/".startswith(starts)}
