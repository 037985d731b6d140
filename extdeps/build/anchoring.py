"""Making the paths in a user's flags absolute, since compilers run in another folder.

A flag that needs no change keeps its spelling, which stands in the keys of exported programs.
"""

import re
from collections.abc import Callable, Sequence

from extdeps.build.flags import (
    INCLUDING,
    NAMING,
    PATH_OPTIONS,
    is_linked_file,
    options,
    passed_on,
    usual_spelling,
)
from extdeps.build.response_files import read_response
from extdeps.facts import absolute_path, exists, is_file
from extdeps.settings import Settings

_LINKERS_PATH_OPTIONS = ("--library-path", "--version-script", "-version-script", "--dynamic-list")
_SEARCHED_FOR = (*INCLUDING, "-T", "--script")
"""A file that is not in the current folder is sought in others."""
_ABSOLUTE = r"(-[IL]|[\w-]+=)?/"
_ONLY_IF_PRESENT = (
    r"(?s)(-B(?!static|dynamic|symbolic)|--?specs=|--sysroot=|-f(?:pass-)?plugin="
    r"|-f(?:auto-profile|profile-use)=)(.+)"
)


def anchored(flags: Sequence[str], within: Sequence[str] = ()) -> list[str]:
    """`within` are the response files that the flags come from."""
    result: list[str] = []
    before = ""
    for option in options(flags):
        tool, words = passed_on(option)
        if tool:
            changed = _for_a_tool(words, within, before)
            spelled = [word for item in changed for word in (tool, item)]
            result += option if changed == words else spelled
            before = words[-1]
        else:
            changed = _for_the_compiler(usual := usual_spelling(option), within)
            result += option if tuple(changed) == usual else changed
    return result


def anchored_text(settings: Settings, variable: str) -> str:
    """The value of a variable such as CXXFLAGS, which then means the same in any folder."""
    words = settings.words(variable)
    if (changed := anchored(words)) == words:
        return settings.text(variable)
    import shlex

    return shlex.join(changed)


def depend_on_files(flags: Sequence[str]) -> bool:
    """Whether `anchored` may give other flags for these once a file has changed."""
    usual = (passed_on(option)[1] or usual_spelling(option)[:1] for option in options(flags))
    return any(word.startswith(("@", *INCLUDING)) for words in usual for word in words)


def _for_the_compiler(option: tuple[str, ...], within: Sequence[str]) -> list[str]:
    flag, *value = option
    if flag.startswith("@"):
        return _response(flag, within, anchored)
    if value:
        return [flag, _value(flag, value[0])]
    if flag[:2] in ("-I", "-L") and flag[2:]:
        return [flag[:2] + absolute_path(flag[2:])]
    if (joined := re.fullmatch(_ONLY_IF_PRESENT, flag)) and exists(joined[2]):
        return [flag if joined[2].startswith("/") else joined[1] + absolute_path(joined[2])]
    return [absolute_path(flag) if is_linked_file(flag) else flag]


def _for_a_tool(words: Sequence[str], within: Sequence[str], before: str = "") -> list[str]:
    """The words of the linker or the preprocessor."""
    result: list[str] = []
    for option, word in zip([before, *words], words, strict=False):
        name, equals, value = word.partition("=")
        if word.startswith("@"):
            result += _response(word, within, _for_a_tool)
        elif option in NAMING or re.match(_ABSOLUTE, word):
            result.append(word)
        elif option in (*PATH_OPTIONS, *_LINKERS_PATH_OPTIONS, *_SEARCHED_FOR):
            result.append(_value(option, word))
        elif equals and name in (*_LINKERS_PATH_OPTIONS, "--script"):
            result.append(f"{name}={_value(name, value)}")
        else:
            result += anchored([word], within)
    return result


def _value(option: str, value: str) -> str:
    if option in _SEARCHED_FOR:
        return absolute_path(value) if is_file(value) else value
    return absolute_path(value) if option in (*PATH_OPTIONS, *_LINKERS_PATH_OPTIONS) else value


def _response(
    flag: str, within: Sequence[str], anchor: Callable[[Sequence[str], Sequence[str]], list[str]]
) -> list[str]:
    """The file's words if they hold a relative path, and else its name."""
    words = read_response(path := absolute_path(flag[1:]), within) or []
    changed = anchor(words, [*within, path])
    return [f"@{path}"] if options(changed) == options(words) else changed
