"""Reading a .pc file as pkg-config does."""

import os
import re
import shlex
from typing import NamedTuple

from extdeps.store.receipt import ROOT

_LINE = re.compile(r"\s*([\w.]+)\s*([=:])\s*(.*?)\s*")
_REQUIREMENT = re.compile(r"([^\s,<>=!]+)(?:\s*[<>=!]+\s*[^\s,]+)?")


class Module(NamedTuple):
    """What a vendor tells the users of one library: a .pc file, or a CMake target."""

    name: str
    cflags: tuple[str, ...] = ()
    libs: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()
    private_libs: tuple[str, ...] = ()
    private_requires: tuple[str, ...] = ()
    """Their compiler flags count always, and their libraries only for a static link."""


def read_pc_file(root: str, name: str) -> Module:
    """`name` is its path from `root`."""
    with open(os.path.join(root, name), encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read().replace(root, ROOT).replace("\\\n", "")
    folder = os.path.dirname(name)
    variables, fields = {"pcfiledir": f"{ROOT}/{folder}"}, dict[str, str]()
    for line in text.split("\n"):
        if match := _LINE.fullmatch(re.split(r"(?<!\\)#", line)[0].replace("\\#", "#")):
            key, sign, value = match.groups()
            value = re.sub(r"\$\{(.*?)\}|\$(\$)", lambda m: m[2] or variables.get(m[1], ""), value)
            if sign == ":":
                fields[key.lower()] = f"{fields.get(key.lower(), '')} {value}"
            elif key == "prefix" and ROOT not in value:  # where it was built, as in a wheel
                variables[key] = f"{ROOT}/{folder}/../.."
            else:
                variables[key] = value
    return Module(
        os.path.basename(name).removesuffix(".pc"),
        _words(fields.get("cflags", "")),
        _words(fields.get("libs", "")),
        tuple(_REQUIREMENT.findall(fields.get("requires", ""))),
        _words(fields.get("libs.private", "")),
        tuple(_REQUIREMENT.findall(fields.get("requires.private", ""))),
    )


def _words(text: str) -> tuple[str, ...]:
    try:
        return tuple(shlex.split(text))
    except ValueError:  # pkg-config too passes over a field with an open quote
        return ()
