"""The Python packages of an environment that lack a library or a program. None is imported."""

import csv
import fnmatch
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from importlib import metadata
from typing import NamedTuple

from packaging.utils import canonicalize_name

from extdeps.commands.python_environment import PythonEnvironment
from extdeps.commands.sync import hook_folder
from extdeps.errors import some_of
from extdeps.hook.isolation import PRIVATE_MARK
from extdeps.hook.needs import Machine, cached_folders, outside_needs, read_native
from extdeps.hook.serving import read_prefixes
from extdeps.platform.machine import which
from extdeps.recipe.python_packages import PythonPackage, python_packages
from extdeps.recipe.spec import parse_spec
from extdeps.resolving.project import nearest_specs
from extdeps.settings import Settings
from extdeps.store.files import list_folder

_NATIVE = re.compile(r"\.so(\.\d+)*$")
_EXTENSION = re.compile(r"(\.cpython-[^/]*|\.abi3|/(?!lib)\w+)\.so$")
_CODE = re.compile(r"\.py,[^,]*,(?!0\b)")  # a line of RECORD ends with the file's size


class Lack(NamedTuple):
    package: str
    version: str
    missing: tuple[str, ...]
    """SONAMEs, patterns for them, and programs."""
    specs: tuple[str, ...]
    """What has them, as far as that is known."""

    @property
    def problem(self) -> str:
        return f"{self.package} {self.version} lacks {some_of(self.missing)}"

    @property
    def remedy(self) -> str:
        if PRIVATE_MARK in self.missing[0]:
            return "It was built against a copy that is gone. Build it again under `extdeps run`."
        if not self.specs:
            stem = self.missing[0].removeprefix("lib").partition(".so")[0]
            return f"No SPEC is known for that. Try `extdeps search {shlex.quote(stem)}`."
        adding = "`extdeps add --missing`, and then " if unlisted_specs([self]) else ""
        return f"That is in {', '.join(self.specs)}. Run {adding}`extdeps sync`."


def find_lacks(environment: PythonEnvironment, settings: Settings) -> list[Lack]:
    """What `sync` has attached counts as present."""
    installed = _installed_packages(environment)
    files = {name: list(_native_files(found)) for name, found in installed.items()}
    machine, table = Machine(environment.python), python_packages()
    # One package may load a library for another, as torch does.
    present = {os.path.basename(path) for paths in files.values() for path in paths}
    for prefix in read_prefixes(hook_folder(environment)):
        if os.path.isdir(prefix.root):
            present.update(prefix.libraries, map(prefix.soname, prefix.libraries))
    known = {*cached_folders()}.union(*map(list_folder, machine.folders))

    def has_library(pattern: str) -> bool:
        on_machine = map(machine.find, fnmatch.filter(known, pattern))
        return bool(fnmatch.filter(present, pattern)) or any(on_machine)

    def has_program(name: str) -> bool:
        folders = f"{hook_folder(environment)}/bin/", f"{environment.prefix}/bin/", ""
        return any(which(folder + name, settings) for folder in folders)

    lacks = []
    for name, found in sorted(installed.items()):
        row = table.packages.get(name, PythonPackage(()))
        if installed.keys() & row.unless:
            continue
        direct = _direct_needs(found, files[name], present)
        needed = [
            need
            for need, path in sorted(machine.closure(direct).items())
            if not (path or any(fnmatch.fnmatch(need, p) for p in row.optional))
        ]
        by_name = [pattern for pattern in row.opens if not has_library(pattern)]
        by_name += [program for program in row.runs if not has_program(program)]
        if missing := tuple(dict.fromkeys([*by_name, *needed])):
            specs = [table.libraries[need] for need in missing if need in table.libraries]
            # Where a row says what its SPECs are for, they are no remedy for anything else.
            if {*(by_name if row.opens or row.runs else needed)} - table.libraries.keys():
                specs = [*row.specs, *filter(None, map(table.libraries.get, needed))]
            lacks.append(Lack(name, found.version, missing, tuple(dict.fromkeys(specs))))
    return lacks


def unlisted_specs(lacks: Iterable[Lack]) -> list[str]:
    """Their SPECs, without those whose library the project has already, at whatever version."""
    by_name: dict[str, str] = {}
    for spec in (spec for lack in lacks for spec in lack.specs):
        name = parse_spec(spec).name
        by_name[name] = max(by_name.get(name, ""), spec, key=len)  # one that limits the version
    listed = {spec.name for spec in nearest_specs()}
    return [spec for name, spec in by_name.items() if name not in listed]


def _installed_packages(environment: PythonEnvironment) -> dict[str, metadata.Distribution]:
    installed: dict[str, metadata.Distribution] = {}
    for found in metadata.distributions(path=environment.search_path):
        # pip may leave empty folders
        if found.read_text("METADATA") or found.read_text("PKG-INFO"):
            installed.setdefault(canonicalize_name(found.metadata["Name"] or ""), found)
    return installed


def _direct_needs(found: metadata.Distribution, files: list[str], present: set[str]) -> set[str]:
    """The SONAMEs that a package's own binaries ask for, and that no package has."""
    # Its other libraries are plugins, unless only its Python code can be what loads them.
    # With no code either, it holds them for another package, as NVIDIA's and Qt's do.
    modules = [path for path in files if _EXTENSION.search(path)]
    if files and not modules and _CODE.search(found.read_text("RECORD") or ""):
        modules = files
    needs = {need for path in modules for need in outside_needs(path)} - present
    if needs:  # a wheel cannot hold the link that has a library's SONAME
        needs -= {file.soname for file in map(read_native, files) if file}
    return needs


def _native_files(found: metadata.Distribution) -> Iterator[str]:
    # Its `files` would take seconds for a large package.
    rows = csv.reader(
        line for line in (found.read_text("RECORD") or "").splitlines() if ".so" in line
    )
    return (str(found.locate_file(row[0])) for row in rows if _NATIVE.search(row[0]))
