"""The paths that a compiler or linker looks at, besides the headers that it lists as read."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise, takewhile
from typing import NamedTuple

from extdeps.build.cache import ITSELF, Absent
from extdeps.build.flags import INCLUDING, is_linked_file, linker_words, options, usual_spelling
from extdeps.build.response_files import read_response
from extdeps.facts import stamp_of
from extdeps.store.digests import settled_at
from extdeps.store.files import is_inside

_INCLUDE = re.compile(rb'include(?:_next)?[ \t]*(\(?)[ \t]*([<"])([^<>"\n\0]{1,255})[>"]')
_NAMED_BY_A_MACRO = re.compile(rb'define[ \t]+\w+[ \t=]+[<"]([\w./+-]+\.\w*h\w*)[>"]')
_INCBIN = re.compile(rb'\.incbin[ \t]+\\?"([^"\\\n\0]{1,4095})')
_MEMBER_NAMES = re.compile(rb"//  +(\d+) *`\n")
_FILE_OPTION = re.compile(
    r"(?:^|[, ])(?:@|-T[, ]?|--?(?:f(?:pass-)?plugin|specs|f(?:auto-profile|profile-use)|script"
    r"|version-script|dynamic-list)[=, ])(/[^,\0]+)"
)
_LARGEST_SCRIPT = 1 << 20
_C_LIBRARY = ("-lc", "-lm", "-ldl", "-lpthread", "-lrt")


class HeaderLookups(NamedTuple):
    included: set[str]
    """Wherever a header would be found by a name that is included."""
    tested: set[str]
    """The same for `__has_include` and `.incbin`. The compiler lists none of these."""


def header_lookups(
    read: Sequence[str], search_path: Sequence[str], flags: Sequence[str]
) -> HeaderLookups:
    """Errs on the side of more paths, which at worst cost a compile that was not needed."""
    # The names of what was read stand in for those that are included through a macro.
    included = {
        path[len(folder) + 1 :]
        for path in read
        for folder in search_path
        if is_inside(path, folder)
    }
    tested: set[str] = set()
    by_macro = _NAMED_BY_A_MACRO.findall(os.fsencode(" ".join(flags).replace("-D", "define ")))
    lookups = HeaderLookups(set(), set())
    for path in read:
        text = _content(path)
        by_macro += _NAMED_BY_A_MACRO.findall(text)
        for is_test, bracket, name in _INCLUDE.findall(text):
            (tested if is_test else included).add(os.fsdecode(name))
            if bracket == b'"':  # which looks beside its own file first
                beside = os.path.join(os.path.dirname(path), os.fsdecode(name))
                (lookups.tested if is_test else lookups.included).add(beside)
        tested.update(map(os.fsdecode, _INCBIN.findall(text)))
    tested.update(map(os.fsdecode, by_macro))
    for flag, *value in map(usual_spelling, options(flags)):
        # A precompiled header is not listed, nor is what it stands for.
        if flag in INCLUDING and value:
            tested.update((value[0], f"{value[0]}.gch"))
    for paths, names in zip(lookups, (included, tested), strict=True):
        paths.update(os.path.join(folder, name) for folder in search_path for name in names)
    return lookups


def passed_over(path: str, quoted: Sequence[str], angled: Sequence[str]) -> Iterator[str]:
    """Where a header that this file names was sought before it was found. Errs on fewer paths.

    `quoted` and `angled` are the search paths for the two kinds of name.
    """
    for is_test, bracket, name in _INCLUDE.findall(_content(path)):
        folders = [os.path.dirname(path), *quoted] if bracket == b'"' else angled
        paths = [os.path.join(folder, os.fsdecode(name)) for folder in folders]
        missed = list(takewhile(lambda tried: not os.path.isfile(tried), paths))
        if is_test or len(missed) < len(paths):  # else it stands in a branch that was left out
            yield from missed


def with_response_files(flags: Sequence[str]) -> list[str]:
    """The flags, and after them those in the response files that they name."""
    words = list(flags)
    seen: set[str] = set()
    for word in words:
        for path in {*re.findall(r"(?:^|,)@(/[^,]+)", word)} - seen:
            seen.add(path)
            words += read_response(path) or []
    return words


def files_named_by(flags: Sequence[str]) -> list[str]:
    """The response files, linker scripts, plugins, specs and profiles among the flags."""
    words = [flag for flag in flags if flag != "-Xlinker"]
    pairs = (f"{first} {second}" for first, second in pairwise(words))
    named = (path for text in (*words, *pairs) for path in _FILE_OPTION.findall(text))
    return list(filter(os.path.isfile, named))


def library_lookups(flags: Sequence[str], default_folders: Sequence[str]) -> Iterator[str]:
    """Each path that the linker tries for a library, up to the one that it takes."""
    words = linker_words(flags)
    folders = [*(word[2:] for word in words if word.startswith("-L")), *default_folders]
    is_static = any("-Bstatic" in word for word in flags)
    for word in words:
        tried = [word] if os.path.isabs(word) and word.endswith((".a", ".o", ".so")) else []
        if word.startswith("-l") and word not in _C_LIBRARY:
            names = [word[3:]] if word[2:3] == ":" else [f"lib{word[2:]}.{x}" for x in ("so", "a")]
            tried = [f"{folder}/{name}" for folder in folders for name in names]
        for path in tried:
            yield path
            if os.path.isfile(path):
                words += [inner for inner in _named_in(path) if inner not in words]
                if not (is_static and path.endswith(".so")):
                    break


def absent_files(paths: Iterable[str], started: int) -> dict[str, Absent]:
    """Of paths that a build did not read: by the last folder that exists, the names it lacked."""
    exists, has_name = cache(os.path.exists), cache(os.path.lexists)
    missing: dict[str, set[str]] = {}
    pending = list(paths)
    for path in pending:
        folder, name = os.path.split(path)
        while not exists(folder):
            folder, name = os.path.split(folder)
        is_named = has_name(first := os.path.join(folder, name))
        is_broken_link = is_named and not exists(first)
        # A file that is newer than the build may have come after the compiler looked.
        if not is_named or is_broken_link or _is_newer(path, started):
            missing.setdefault(folder, set()).add(name)
        if os.path.isdir(path):  # the compiler passes over it, but not over a file in its place
            missing.setdefault(path, set()).add(ITSELF)
        if is_broken_link and (target := os.path.realpath(path)) not in pending:
            pending.append(target)
    return {
        folder: Absent(_settled_stamp(folder, started), "/".join(sorted(names)))
        for folder, names in sorted(missing.items())
    }


def _is_newer(path: str, started: int) -> bool:
    with suppress(OSError):
        return os.path.isfile(path) and os.stat(path).st_ctime_ns > started
    return False


def _settled_stamp(folder: str, started: int) -> str:
    with suppress(OSError):
        if settled_at(stamp := stamp_of(folder)) < started:
            return stamp
    return ""


def _content(path: str, limit: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except OSError:
        return b""


def _named_in(path: str) -> list[str]:
    """The members of a thin archive, or what a linker script names in a library's place."""
    folder, data = os.path.dirname(path), _content(path, _LARGEST_SCRIPT)
    if data.startswith(b"!<thin>\n"):
        table = _MEMBER_NAMES.search(data := _content(path))
        members = data[table.end() :][: int(table[1])].split(b"/\n")[:-1] if table else []
        return [os.path.join(folder, os.fsdecode(member)) for member in members]
    words = [] if b"\0" in data else re.findall(r'"[^"]*"|[^\s(),"]+', os.fsdecode(data))
    words = [word.strip('"') for word in words]
    names = [word for word in words if is_linked_file(word) and not os.path.isabs(word)]
    return [*words, *(f"{folder}/{name}" for name in names), *(f"-l:{name}" for name in names)]
