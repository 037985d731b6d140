"""Compiler and linker flags: those that a library calls for, and those that a user gives."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from extdeps.errors import SettingsError
from extdeps.facts import absolute_path, is_file, note_content
from extdeps.store.files import is_inside

INCLUDING = ("-include", "-imacros")
HEADER_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter", *INCLUDING)
_PATH_OPTIONS = ("-L", *HEADER_OPTIONS)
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
    *_PATH_OPTIONS,
    *_LONG_NAMES,
    *_NVCC_OPTIONS_WITH_VALUE,
    "-D",
    "-U",
    "-l",
    "-Xlinker",
    *_DEPFILE_OPTIONS,
)
_LINK_ONLY = ("-l", "-L", "-Wl,", "-Xlinker", "-static-lib", "-rdynamic", "-fuse-ld")
_NVCC_ONLY = (
    *_NVCC_OPTIONS_WITH_VALUE,
    *("-lineinfo", "-G", "--use_fast_math", "-use_fast_math", "--expt-", "--extended-lambda"),
    *("--generate-", "--gpu-", "--ptxas-", "--maxrregcount", "--fmad", "-fmad", "--ftz", "--prec-"),
    *("-allow-unsupported-compiler", "--allow-unsupported-compiler", "--diag-"),
)
# At link time these turn on flush-to-zero for the whole process that loads the result.
_FAST_MATH = ("-Ofast", "-ffast-math", "-funsafe-math-optimizations", "-mdaz-ftz")
_AGAINST_SHARED_CODE = (
    *("-fpie", "-fPIE", "-fno-pic", "-fno-PIC", "-fno-pie", "-fno-PIE", "-fwhole-program"),
    *("-pie", "-no-pie", "-static", "-static-pie", "-Wl,-pie"),
    *("-Wl,-z,defs", "-Wl,--no-undefined"),  # the bridge and extensions leave Python's undefined
)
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


def link_flags(libraries: Sequence[LibraryFlags], base: RunPathBase | None = None) -> list[str]:
    """Flags for a program that finds these very files, whatever LD_LIBRARY_PATH says."""
    flags = [
        f"-L{folder}" for folder in unique(d for library in libraries for d in library.link_dirs)
    ]
    for folder in unique(folder for library in libraries for folder in library.lib_dirs):
        flags += run_path_flags(base.run_path(folder) if base else folder)
        # The linker too looks for what they need, and would take $ORIGIN for another folder.
        flags += ["-Xlinker", f"-rpath-link={folder}"] if base else []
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


def anchored(flags: Sequence[str], within: Sequence[str] = ()) -> list[str]:
    """The flags with their paths made absolute, since compilers run in another folder.

    `within` are the response files that they come from.
    """
    result: list[str] = []
    for option in options(flags):
        changed = _anchored_option(usual := usual_spelling(option), within)
        result += option if tuple(changed) == usual else changed  # its spelling stands in keys
    return result


def _anchored_option(option: tuple[str, ...], within: Sequence[str]) -> list[str]:
    flag, *value = option
    if flag.startswith("@"):
        return _anchored_response(absolute_path(flag[1:]), within)
    if flag in _PATH_OPTIONS and value:
        is_searched_for = flag in INCLUDING and not is_file(value[0])
        return [flag, value[0] if is_searched_for else absolute_path(value[0])]
    if flag[:2] in ("-I", "-L") and flag[2:]:
        return [flag[:2] + absolute_path(flag[2:])]
    return [absolute_path(flag) if _is_linked_file(flag) else flag, *value]


def usual_spelling(option: tuple[str, ...]) -> tuple[str, ...]:
    """As `-isystem DIR` for `-isystemDIR`, and `-include FILE` for `--include=FILE`."""
    name, _, value = option[0].partition("=")
    if name in _LONG_NAMES:
        return options([_LONG_NAMES[name], *([value] if value else option[1:])])[0]
    joined = _JOINED_PATH.fullmatch(option[0])
    return joined.groups() if joined else option


def _anchored_response(path: str, within: Sequence[str]) -> list[str]:
    """The file's words if they hold a relative path. Any other file is left to the compiler."""
    import shlex

    if path in within:
        raise SettingsError(f"the response file {path} names itself", "Take that @ flag out.")
    note_content(path)
    with suppress(OSError, ValueError):
        if is_file(path):
            with open(path, "rb") as file:
                words = shlex.split(os.fsdecode(file.read()))
            result = anchored(words, [*within, path])
            if result != [word for option in options(words) for word in option]:
                return result
    return [f"@{path}"]


def depend_on_files(flags: Sequence[str]) -> bool:
    """Whether `anchored` may give other flags for these once a file has changed."""
    return any(usual_spelling(option)[0].startswith(("@", *INCLUDING)) for option in options(flags))


def bring_in_files(flags: Sequence[str]) -> bool:
    """Whether a build under these flags reads files that its sources do not name."""
    is_linked = (flag.startswith("-l") or _is_linked_file(flag) for flag in flags)
    return depend_on_files(flags) or any(is_linked)


def _is_linked_file(flag: str) -> bool:
    return not flag.startswith("-") and (flag.endswith((".a", ".o", ".so")) or ".so." in flag)


def for_shared_code(flags: Sequence[str]) -> list[str]:
    """Without those that rule out a shared library, or change the list of what was read (-M...)."""
    return [
        word
        for option in options(flags)
        if option[0] not in _AGAINST_SHARED_CODE and not option[0].startswith(("-M", "-Wp,-M"))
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
        elif flag.startswith(_LINK_ONLY) or _is_linked_file(flag):
            result.link.extend(option)
        else:
            result.compile.extend(option)
            if flag not in _FAST_MATH and not flag.startswith(("-I", "-i", "-D", "-U")):
                result.link.extend(option)
    return result


def linked_files(flags: Sequence[str]) -> list[str]:
    """The files that the flags link by path, or from their own -L folders."""
    words = [option[0] for option in options(flags)]
    folders = [word[2:] for word in words if word.startswith("-L")]
    names = [word[2:] for word in words if word.startswith("-l")]
    paths = [word for word in words if _is_linked_file(word)]
    for folder in folders:
        paths += [f"{folder}/lib{name}{suffix}" for name in names for suffix in (".so", ".a")]
    return [path for path in paths if os.path.isfile(path)]
