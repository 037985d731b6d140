"""Reading the imported targets of a CMake package, for a release build with GCC on Linux."""

import os
import re
from collections.abc import Iterable, Iterator

from extdeps.prefix.pc_reader import Module
from extdeps.store.receipt import ROOT

CONFIG_FILE = re.compile(r".*(Config|-config)\.cmake")
_TOKEN = re.compile(
    r"""\#\[(=*)\[.*?\]\1\] | \#[^\n]* | \[(=*)\[(?P<raw>.*?)\]\2\]
    | "(?P<quoted>(?:\\.|[^"\\])*)" | (?P<plain>[()] | (?:\\.|[^\s()"\#\\])+)""",
    re.DOTALL | re.VERBOSE,
)
_BLOCKS = ("if", "foreach", "while", "function", "macro")
_FALSE = ("", "0", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND")
_FACTS = {
    "CONFIG": {"RELEASE"},
    "PLATFORM_ID": {"LINUX"},
    "COMPILE_LANGUAGE": {"C", "CXX"},
    "LINK_LANGUAGE": {"C", "CXX"},
    "C_COMPILER_ID": {"GNU"},
    "CXX_COMPILER_ID": {"GNU"},
}
_PRIVATE, _UNKNOWN = "\1", "\2"
_COMMAND_PROPERTIES = {
    "target_compile_definitions": "INTERFACE_COMPILE_DEFINITIONS",
    "target_compile_options": "INTERFACE_COMPILE_OPTIONS",
    "target_include_directories": "INTERFACE_INCLUDE_DIRECTORIES",
    "target_link_libraries": "INTERFACE_LINK_LIBRARIES",
}

Properties = dict[str, str]


def read_targets(root: str, names: Iterable[str]) -> dict[str, Module]:
    """`names` are the paths of one package's files, from `root`."""
    targets: dict[str, Properties] = {}
    variables: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (not CONFIG_FILE.fullmatch(name), name)):
        with open(os.path.join(root, name), errors="surrogateescape") as file:
            text, folder = file.read().replace(root, ROOT), f"{ROOT}/{os.path.dirname(name)}"
        for target, key, value, appends in _settings(text, folder, variables):
            properties = targets.setdefault(target, {})
            properties[key] = f"{properties.get(key, '')};{value}" if appends else value
    return {name: _as_module(name, properties) for name, properties in targets.items()}


def _commands(text: str) -> Iterator[tuple[str, list[str]]]:
    name, words, depth = "", list[str](), 0
    for token in _TOKEN.finditer(text):
        if (word := token["plain"]) in ("(", ")"):
            depth += 1 if word == "(" else -1
            if depth == 0:
                yield name, words
                words = []
        elif token.lastgroup and depth:
            words.append(token[token.lastgroup])
        elif word:
            name = word.lower()


def _settings(
    text: str, folder: str, variables: dict[str, str]
) -> Iterator[tuple[str, str, str, bool]]:
    """A target, a property, its value, and whether that is added to the one before."""
    top = re.split(r"/(?:lib|lib64|share|cmake)(?:/|$)", folder)[0]
    fixed = {"CMAKE_CURRENT_LIST_DIR": folder, "_IMPORT_PREFIX": top, "PACKAGE_PREFIX_DIR": top}
    is_run: list[bool] = []

    def expand(match: re.Match[str]) -> str:
        return match[1] or fixed.get(match[2]) or variables.get(match[2], _UNKNOWN)

    for command, raw in _commands(text):
        words = [re.sub(r"\\([^;])|\$\{(\w+)\}", expand, word) for word in raw]
        if command in _BLOCKS:
            # Nothing else can be told without running CMake, and exported targets need no more.
            is_run.append(command == "if" and words[:2] == ["NOT", "TARGET"])
        elif command in ("else", "elseif"):
            is_run[-1:] = [False]
        elif command.startswith("end") and command[3:] in _BLOCKS:
            del is_run[-1:]
        elif not (words and all(is_run)):
            continue
        elif command == "set":
            variables[words[0]] = ";".join(words[1:])
        elif command == "get_filename_component" and len(words) > 2:
            path = {"PATH": "/..", "DIRECTORY": "/..", "ABSOLUTE": "", "REALPATH": ""}.get(words[2])
            variables[words[0]] = _UNKNOWN if path is None else words[1] + path
        elif command == "add_library" and "ALIAS" in words[1:2]:
            yield words[0], "INTERFACE_LINK_LIBRARIES", words[-1], False
        elif command == "set_target_properties" and "PROPERTIES" in words:
            at = words.index("PROPERTIES")
            for key, value in zip(words[at + 1 :: 2], words[at + 2 :: 2], strict=False):
                yield from ((target, key, value, False) for target in words[:at])
        elif command == "set_property" and words[0] == "TARGET" and "PROPERTY" in words[:-1]:
            at = words.index("PROPERTY")
            yield words[1], words[at + 1], ";".join(words[at + 2 :]), "APPEND" in words[:at]
        elif command in _COMMAND_PROPERTIES and "INTERFACE" in words[1:2]:
            yield words[0], _COMMAND_PROPERTIES[command], ";".join(words[2:]), True


def _items(value: str) -> list[str]:
    """A list, with its generator expressions worked out from the inside."""
    count = 1
    while count:
        value, count = re.subn(r"\$<((?:(?!\$<)[^>])*)>", lambda m: _evaluate(m[1]), value)
    items = (item.replace("\\;", ";") for item in re.split(r"(?<!\\);", value))
    return [item for item in items if item and _UNKNOWN not in item]


def _evaluate(expression: str) -> str:
    name, _, text = expression.partition(":")
    words = text.split(",")
    if name in ("0", "BUILD_INTERFACE"):
        return ""
    if name in ("1", "INSTALL_INTERFACE"):
        return text
    if name == "LINK_ONLY":
        return _PRIVATE + text
    if name == "IF" and len(words) == 3 and words[0] in ("0", "1"):
        return words[1] if words[0] == "1" else words[2]
    truths = {
        "BOOL": text.upper() not in _FALSE and not text.endswith("-NOTFOUND"),
        "NOT": text == "0",
        "AND": "0" not in words,
        "OR": "1" in words,
        "STREQUAL": len({*words}) == 1,
        "COMPILE_LANG_AND_ID": words[0] in ("C", "CXX") and "GNU" in words,
        **{key: not values.isdisjoint(text.upper().split(",")) for key, values in _FACTS.items()},
    }
    return str(int(truths[name])) if name in truths and _UNKNOWN not in text else _UNKNOWN


def _as_module(name: str, properties: Properties) -> Module:
    def items(key: str) -> list[str]:
        return _items(properties.get(f"INTERFACE_{key}", ""))

    standards = (re.fullmatch(r"cxx_std_(\d+)", item) for item in items("COMPILE_FEATURES"))
    cflags = [
        *(f"-I{folder}" for folder in items("INCLUDE_DIRECTORIES")),
        *(f"-D{item.removeprefix('-D')}" for item in items("COMPILE_DEFINITIONS")),
        *(word for item in items("COMPILE_OPTIONS") for word in _options(item)),
        *(f"-std=c++{match[1]}" for match in standards if match),
    ]
    locations = sorted(key for key in properties if key.startswith("IMPORTED_LOCATION"))
    own = [properties[key] for key in locations if not key.endswith("DEBUG")][:1]
    linked = items("LINK_LIBRARIES")
    public = [item for item in linked if item[0] != _PRIVATE]
    private = [item[1:] for item in linked if item[0] == _PRIVATE and item[1:]]
    # A word may name a target or a library, and the one that it does not name is not found.
    return Module(
        name,
        tuple(cflags),
        (*own, *map(_as_flag, public)),
        tuple(public),
        tuple(map(_as_flag, private)),
    )


def _options(item: str) -> list[str]:
    return item[6:].split() if item.startswith("SHELL:") else [item]


def _as_flag(item: str) -> str:
    return item if item.startswith(("-", "/", ROOT)) else f"-l{item}"
