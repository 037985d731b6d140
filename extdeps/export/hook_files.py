"""The files through which the hook serves some libraries: its own, its record, and programs."""

import fnmatch
import os
import pprint
import shlex
from collections.abc import Sequence
from pathlib import Path

from extdeps import hook
from extdeps.hook.isolation import PRIVATE_MARK
from extdeps.hook.needs import is_system_folder, read_native
from extdeps.hook.serving import RECORD_FILE
from extdeps.loading.library import Library, with_needs
from extdeps.prefix.packages import hidden_paths, program_command
from extdeps.recipe.python_packages import python_packages
from extdeps.store.files import is_inside, list_folder
from extdeps.store.receipt import ROOT, files_entry, read_receipt

_START = "site_start.py"


def code_files(folder: str = "") -> dict[str, str]:
    sources = sorted(Path(hook.__file__).parent.glob("*.py"))
    return {folder + path.name: path.read_text("utf-8") for path in sources if path.name != _START}


def files_for_run(libraries: Sequence[Library], folder: str) -> dict[str, str]:
    """With `folder` on PYTHONPATH, every Python has the libraries."""
    files = code_files("_extdeps_run/") | record_file(
        libraries, "Start it with `extdeps run` again."
    )
    files["sitecustomize.py"] = Path(hook.__file__).with_name(_START).read_text("utf-8")
    return {f"{folder}/{name}": text for name, text in files.items()}


def record_file(libraries: Sequence[Library], remedy: str) -> dict[str, str]:
    """`remedy` is what to do when a library is gone."""
    by_root: dict[str, list[Library]] = {}
    for library in with_needs(libraries):
        by_root.setdefault(library.root, []).append(library)
    prefixes = [_prefix(root, views) | {"remedy": remedy} for root, views in by_root.items()]
    text = pprint.pformat([prefix for prefix in prefixes if prefix["libraries"]], compact=True)
    return {RECORD_FILE: text.encode("ascii", "backslashreplace").decode() + "\n"}


def _prefix(root: str, views: Sequence[Library]) -> dict[str, object]:
    """The arguments of a ServedPrefix."""
    hidden = hidden_paths(views) | _unrelated_paths(views)
    paths: dict[str, str] = {}
    own = {os.path.realpath(path) for library in views for path in library.libraries}
    for library in views:
        for folder in (folder for folder in library.lib_dirs if not is_system_folder(folder)):
            for name in (name for name in list_folder(folder) if _is_library_name(name)):
                path = f"{folder}/{name}"
                # A found copy's folder may hold unrelated things.
                is_its = library.origin == "download" or os.path.realpath(path) in own
                if is_its and path not in hidden and _is_loadable(path):
                    paths.setdefault(name, path)
    opened = {
        row.module: [name for pattern in row.opens for name in fnmatch.filter(paths, pattern)]
        for row in python_packages().packages.values()
    }
    return {
        "root": root,
        "libraries": {
            name: os.path.relpath(os.path.dirname(path), root) for name, path in paths.items()
        },
        "listed": [name for name, path in paths.items() if os.path.realpath(path) in own],
        "variables": {
            name: value.replace(ROOT, root)
            for library in views
            for name, value in library.receipt.variables_at_load.items()
        },
        "packages": {module: names for module, names in opened.items() if names},
    }


def _unrelated_paths(views: Sequence[Library]) -> set[str]:
    """A prefix may also have the packages that some other command asked for along with these."""
    first, closures = views[0], [library.receipt.closure for library in views]
    prefix = read_receipt(files_entry(first.entry, first.receipt)) if all(closures) else None
    related = {digest for closure in closures for digest in closure}
    packages = prefix.packages.items() if prefix else ()
    names = {name for digest, files in packages if digest not in related for name in files}
    names -= {name for digest, files in packages if digest in related for name in files}
    return {f"{first.root}/{name}" for name in names}


def _is_loadable(path: str) -> bool:
    """A name that ends in .so may be that of a script for the linker."""
    return bool(read_native(path)) if path.endswith(".so") else os.path.isfile(path)


def home_variables(libraries: Sequence[Library]) -> dict[str, str]:
    """Those of conda's activation that say where a listed library's programs are."""
    return {
        name: value
        for library in libraries
        for name, value in library.variables.items()
        if name.endswith("_HOME")
        and any(is_inside(os.path.realpath(path), value) for path in library.programs)
    }


def _is_library_name(name: str) -> bool:
    is_shared = name.endswith(".so") or ".so." in name
    return is_shared and PRIVATE_MARK not in name and not name.startswith("libpython")


def program_files(libraries: Sequence[Library], remedy: str) -> dict[str, str]:
    """A script for each program, since only that program is to get its prefix's variables."""
    scripts: dict[str, str] = {}
    for library in with_needs(libraries):
        lines = [
            f'[ "${{{name}+set}}" ] || export {name}={shlex.quote(value)}'
            for name, value in library.variables.items()
        ]
        if library.receipt.build:  # it may start others, which the machine lacks
            lines.append(f'PATH="$PATH":{shlex.quote(f"{library.root}/bin")}')
        for path in library.programs:
            program, gone = shlex.quote(path), shlex.quote(f"{path} is gone. {remedy}")
            check = f"[ -e {program} ] || {{ printf '%s\\n' {gone} >&2; exit 127; }}"
            script = ["#!/bin/sh", check, *lines, f'exec {program_command(path)} "$@"', ""]
            scripts.setdefault(f"bin/{os.path.basename(path)}", "\n".join(script))
    return scripts
