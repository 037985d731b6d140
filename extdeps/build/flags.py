"""Compiler and linker flags: those that a library calls for, and those that a user gives."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from extdeps.store.files import is_inside

INCLUDING = ("-include", "-imacros")
HEADER_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter", *INCLUDING)
PATH_OPTIONS = ("-L", "-B", *HEADER_OPTIONS)
NAMING = ("-soname", "--soname", "-h", "--exclude-libs", "-rpath", "--rpath", "-rpath-link", "-R")
"""The linker's options whose value may look like a file to link, but is none."""
_LONG_NAMES = {
    "--include": "-include",
    "--imacros": "-imacros",
    "--include-directory": "-I",
    "--library-directory": "-L",
}
_JOINED_PATH = re.compile(r"(-i(?:system|quote|dirafter|nclude|macros))([^-=].*)", re.DOTALL)
_NVCC_OPTIONS_WITH_VALUE = ("-gencode", "-arch", "-code", "-Xptxas", "-Xcompiler", "-maxrregcount")
_DEPFILE_OPTIONS = ("-MF", "-MT", "-MQ")
_OPTIONS_WITH_VALUE = (
    *PATH_OPTIONS,
    *_LONG_NAMES,
    *_NVCC_OPTIONS_WITH_VALUE,
    "-D",
    "-U",
    "-l",
    "-T",
    "-Xlinker",
    "-Xpreprocessor",
    *_DEPFILE_OPTIONS,
)
_LINK_ONLY = ("-l", "-L", "-T", "-Wl,", "-Xlinker", "-static-lib", "-rdynamic", "-fuse-ld")
_NVCC_ONLY = (
    *_NVCC_OPTIONS_WITH_VALUE,
    *("-lineinfo", "-G", "--use_fast_math", "-use_fast_math", "--expt-", "--extended-lambda"),
    *("--generate-", "--gpu-", "--ptxas-", "--maxrregcount", "--fmad", "-fmad", "--ftz", "--prec-"),
    *("-allow-unsupported-compiler", "--allow-unsupported-compiler", "--diag-"),
)
# At link time these turn on flush-to-zero for the whole process that loads the result.
FAST_MATH = ("-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-mdaz-ftz")
_AGAINST_SHARED_CODE = (
    *("-fpie", "-fPIE", "-fno-pic", "-fno-PIC", "-fno-pie", "-fno-PIE", "-fwhole-program"),
    *("-pie", "-no-pie", "-static", "-static-pie", "-Wl,-pie"),
    *("-Wl,-z,defs", "-Wl,--no-undefined"),  # the bridge and extensions leave Python's undefined
)
_LISTING_INPUTS = ("-M", "-Wp,-M", "--write-dependencies", "--write-user-dependencies")
_AGAINST_OUR_HEADERS = (
    *("-ansi", "-fno-exceptions", "-fno-openmp", "-fno-threadsafe-statics", "-fvisibility="),
    *("-fpack-struct", "-fshort-enums"),
)
_OLD_STANDARDS = ("98", "03", "0x", "11", "1y", "14")

LEAVE_NEEDS_TO_LOADER = "-Wl,--allow-shlib-undefined"
"""Without it, a program links only if the linker too finds all that its libraries need.

One with a sysroot, such as conda's, does not. It takes the machine's folders and every run path
for folders of the sysroot, whose C library may also be older than the one that they need.
"""


class LibraryFlags(NamedTuple):
    """What it takes to compile and link against one library. All folders are absolute."""

    identity: str
    include_dirs: tuple[str, ...] = ()
    link_dirs: tuple[str, ...] = ()
    """Where the linker finds libNAME.so."""
    lib_dirs: tuple[str, ...] = ()
    """Where the loader finds each SONAME."""
    names: tuple[str, ...] = ()
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    first_dirs: tuple[str, ...] = ()
    """Lead to its own headers, ahead of every library's `include_dirs`."""
    last_dirs: tuple[str, ...] = ()
    """The same, behind its own `include_dirs`, in case the compiler ignores one of those."""


class RunPathBase(NamedTuple):
    """Where a program will lie, so that it can name what is in `store` by relative paths."""

    folder: str
    store: str

    def run_path(self, folder: str) -> str:
        if not is_inside(folder, self.store):
            return folder
        return "$ORIGIN/" + os.path.relpath(folder, self.folder)


def unique(items: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(items))


def include_order(libraries: Sequence[LibraryFlags]) -> list[str]:
    first = (folder for library in libraries for folder in library.first_dirs)
    others = (
        folder for library in libraries for folder in library.include_dirs + library.last_dirs
    )
    return unique([*first, *others])


def compile_flags(libraries: Sequence[LibraryFlags]) -> list[str]:
    return [
        *(f"-I{folder}" for folder in include_order(libraries)),
        *(flag for library in libraries for flag in library.cflags),
    ]


def search_flags(libraries: Sequence[LibraryFlags], base: RunPathBase | None = None) -> list[str]:
    """The folders for the linker and the loader."""
    flags = [
        f"-L{folder}" for folder in unique(d for library in libraries for d in library.link_dirs)
    ]
    for folder in unique(folder for library in libraries for folder in library.lib_dirs):
        flags += run_path_flags(base.run_path(folder) if base else folder)
        # The linker too looks for what they need, and would take $ORIGIN for another folder.
        flags += ["-Xlinker", f"-rpath-link={folder}"] if base else []
    return flags


def link_flags(libraries: Sequence[LibraryFlags], base: RunPathBase | None = None) -> list[str]:
    """Flags for a program that finds these very files, whatever LD_LIBRARY_PATH says."""
    flags = search_flags(libraries, base)
    names = unique(name for library in libraries for name in library.names)
    if names:
        # Some libraries open others late, by bare name, and find only those already loaded.
        flags += ["-Wl,--disable-new-dtags", "-Wl,--push-state,--no-as-needed"]
        flags += [*(f"-l{name}" for name in names), "-Wl,--pop-state"]
    flags += [LEAVE_NEEDS_TO_LOADER] if any(library.lib_dirs for library in libraries) else []
    return [*flags, *(flag for library in libraries for flag in library.ldflags)]


def as_needed(flags: Sequence[str]) -> tuple[str, ...]:
    """So that a program gets only those of the libraries that it calls."""
    return ("-Wl,--push-state,--as-needed", *flags, "-Wl,--pop-state") if flags else ()


def run_path_flags(folder: str) -> list[str]:
    # -Wl splits its argument at commas.
    return ["-Xlinker", f"-rpath={folder}"] if "," in folder else [f"-Wl,-rpath,{folder}"]


def options(flags: Sequence[str]) -> list[tuple[str, ...]]:
    """The flags, each with the value that follows it if it takes one."""
    grouped: list[tuple[str, ...]] = []
    remaining = iter(flags)
    for flag in remaining:
        value = next(remaining, None) if flag in _OPTIONS_WITH_VALUE else None
        if value is not None and flag in ("-I", "-L", "-D", "-U", "-l"):
            grouped.append((flag + value,))
        else:
            grouped.append((flag,) if value is None else (flag, value))
    return grouped


def usual_spelling(option: tuple[str, ...]) -> tuple[str, ...]:
    """As `-isystem DIR` for `-isystemDIR`, and `-include FILE` for `--include=FILE`."""
    name, _, value = option[0].partition("=")
    if name in _LONG_NAMES:
        return options([_LONG_NAMES[name], *([value] if value else option[1:])])[0]
    joined = _JOINED_PATH.fullmatch(option[0])
    return joined.groups() if joined else option


def passed_on(option: tuple[str, ...]) -> tuple[str, list[str]]:
    """For the linker or the preprocessor: the flag that passes a word on, and the words."""
    flag, *value = option
    if flag in ("-Xlinker", "-Xpreprocessor") and value:
        return flag, value
    if flag.startswith(("-Wl,", "-Wp,")) and not flag.startswith(_LISTING_INPUTS):
        return "-Xlinker" if flag[2] == "l" else "-Xpreprocessor", flag.split(",")[1:]
    return "", []


def linker_words(flags: Sequence[str]) -> list[str]:
    """What the linker gets, with each folder as -LDIR and each library as -lNAME."""
    words: list[str] = []
    for option in options(flags):
        tool, passed = passed_on(option)
        if tool == "-Xlinker":
            words += passed
        elif option[0].startswith("-B"):  # the linker searches it too
            words.append("-L" + "".join(option)[2:])
        else:
            words.append(usual_spelling(option)[0])
    pairs = zip(["", *words], words, strict=False)
    words = [word for before, word in pairs if before not in NAMING]
    words = [re.sub("^--library-path(=|$)", "-L", word) for word in words]
    return [
        option[0] for option in options([re.sub("^--library(=|$)", "-l", word) for word in words])
    ]


def links_files(flags: Sequence[str]) -> bool:
    return any(
        word.startswith(("-l", "-T", "--script", "--version-script")) or is_linked_file(word)
        for word in linker_words(flags)
    )


def is_linked_file(flag: str) -> bool:
    return not flag.startswith("-") and (flag.endswith((".a", ".o", ".so")) or ".so." in flag)


def for_shared_code(flags: Sequence[str]) -> list[str]:
    """Without those that rule out a shared library, or change the list of what was read (-M...)."""
    return [
        word
        for option in options(flags)
        if option[0] not in _AGAINST_SHARED_CODE and not option[0].startswith(_LISTING_INPUTS)
        for word in option
    ]


def for_our_headers(flags: Sequence[str]) -> list[str]:
    """Without those that ops cannot be built under. An older standard becomes C++17."""
    kept = (flag for flag in flags if not flag.startswith(_AGAINST_OUR_HEADERS))
    return [
        flag[:-2] + "17"
        if flag.lstrip("-").startswith("std=") and flag.rpartition("++")[2] in _OLD_STANDARDS
        else flag
        for flag in kept
    ]


class SortedFlags(NamedTuple):
    compile: list[str]
    nvcc: list[str]
    """Those that only nvcc knows."""
    link: list[str]
    """These go after the objects."""


def sort_flags(flags: Sequence[str]) -> SortedFlags:
    result = SortedFlags([], [], [])
    for option in options(flags):
        flag = option[0]
        if flag.startswith(_NVCC_ONLY):
            result.nvcc.extend(option)
        elif flag.startswith(_LINK_ONLY) or is_linked_file(flag):
            result.link.extend(option)
        else:
            result.compile.extend(option)
            if flag not in FAST_MATH and not flag.startswith(("-I", "-i", "-D", "-U")):
                result.link.extend(option)
    return result


def linked_files(flags: Sequence[str]) -> list[str]:
    """The files that the flags link by path, or from their own -L folders."""
    words = linker_words(flags)
    folders = [word[2:] for word in words if word.startswith("-L")]
    names = [word[2:] for word in words if word.startswith("-l")]
    paths = [word for word in words if is_linked_file(word)]
    for folder in folders:
        paths += [f"{folder}/lib{name}{suffix}" for name in names for suffix in (".so", ".a")]
    return [path for path in paths if os.path.isfile(path)]
