"""Compiler and linker flags for a program that may lie anywhere."""

import shlex
from collections.abc import Sequence

from extdeps.build.flags import compile_flags, options
from extdeps.build.formats import LINE, Format
from extdeps.export.folder import Export
from extdeps.loading.library import Library, flags_of, linker_flags
from extdeps.prefix.merged import Files
from extdeps.prefix.pkgconfig import include_dir
from extdeps.store.layout import Store

# It hands these to a shell without quotes.
_NVCC = Format("a flag for nvcc", r"[^\w@%+=:,./~-]")


def flags_line(
    libraries: Sequence[Library],
    store: Store,
    cflags: bool,
    libs: bool,
    nvcc: bool,
) -> str:
    """One line, quoted for a shell."""
    compiling = compile_flags(flags_of(libraries)) if cflags else []
    linking = linker_flags(libraries) if libs else []
    LINE.check([*compiling, *linking])
    if cflags:
        folder = Export(libraries, store, _fit_for_a_line).publish()
        compiling.append(f"-I{include_dir(folder)}")
    else:
        Export(libraries, store).record()
    return shlex.join(_for_nvcc([*compiling, *linking]) if nvcc else [*compiling, *linking])


def _fit_for_a_line(folder: str) -> Files:
    LINE.check([folder])
    return {}


def _for_nvcc(flags: Sequence[str]) -> list[str]:
    """nvcc puts libraries and linker options apart, so those that only bracket others are lost."""
    words = []
    for flag, *value in options(flags):
        if flag.startswith(("-I", "-L", "-l", "-D", "-U", "-std=")):
            words += [flag, *value]
        elif flag.startswith(("-Wl,", "--for-linker=")):
            given = flag[4:] if flag.startswith("-Wl,") else flag.partition("=")[2]
            words += [] if "-state" in flag else ["-Xlinker", given]
        else:
            words += [word for other in (flag, *value) for word in ("-Xcompiler", other)]
    _NVCC.check(word for word in words if not word.startswith(("-I", "-L")))
    return words
