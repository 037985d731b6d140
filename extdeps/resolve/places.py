"""Where copies that we did not install may be, and the variables that name them."""

import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from extdeps.build.flags import unique
from extdeps.errors import SettingsError
from extdeps.platform.machine import installed_packages, site_folders, underscored, which
from extdeps.platform.proc import mapped_libraries
from extdeps.recipe.schema import Recipe
from extdeps.recipe.variants import Platform, packages_of, variants_for
from extdeps.resolve.found import SearchPath, prefix_place
from extdeps.settings import Settings
from extdeps.store.files import is_inside
from extdeps.store.layout import NAMES_FILE
from extdeps.store.receipt import TREE, Origin

_LARGEST_WRAPPER = 4096


def root_variable(name: str) -> str:
    return f"EXTDEPS_{name.upper().replace('-', '_')}_ROOT"


def use_variable(name: str) -> str:
    return f"use_{underscored(name)}"


def path_variables(name: str) -> tuple[str, str]:
    return f"{underscored(name)}_include_path", f"{underscored(name)}_lib_path"


def program_variable(name: str) -> str:
    return f"{name}_path"


class Search(NamedTuple):
    recipe: Recipe
    platform: Platform
    settings: Settings

    def prefix(self, origin: Origin, folder: str, why: str = "") -> SearchPath:
        return prefix_place(origin, folder, self.recipe, self.platform.arch, why)


def override(search: Search) -> SearchPath | None:
    name, settings = search.recipe.name, search.settings
    if root := settings.path(root_variable(name)):
        return search.prefix("override", root, root_variable(name))
    variables = path_variables(name)
    include, lib = map(settings.path, variables)
    if include and (lib or not search.recipe.provides.libraries):
        return SearchPath(
            "override", os.path.dirname(include), [include], [lib], " and ".join(variables)
        )
    if include or lib:
        raise SettingsError(
            f"only one of {' and '.join(variables)} is set",
            f"Set both, or set {root_variable(name)} instead.",
        )
    if name in search.recipe.provides.programs and (
        program := settings.text(program_variable(name))
    ):
        prefix = _program_prefix(which(program, settings) or os.path.abspath(program))
        return search.prefix("override", prefix, program_variable(name))
    return None


def mapped_copies(search: Search) -> list[str]:
    names = search.recipe.provides.libraries[:1]
    return [path for name in names for path in mapped_libraries(name) if not _is_private(path)]


def _is_private(path: str) -> bool:
    """Such a copy is in nobody's way."""
    if not os.path.exists(os.path.join(path.rpartition(f"/{TREE}/")[0], NAMES_FILE)):
        return False
    from extdeps.platform.elf import read_object
    from extdeps.platform.loader import PRIVATE_MARK

    return PRIVATE_MARK in shared.soname if (shared := read_object(path)) else False


def mapped_place(search: Search, path: str) -> SearchPath:
    folder = os.path.dirname(path)
    conda = search.settings.path("CONDA_PREFIX")
    origin: Origin = "system"
    if any(is_inside(path, os.path.realpath(site)) for site in site_folders()):
        origin = "python"
    elif conda and is_inside(path, os.path.realpath(conda)):
        origin = "conda"
    place = search.prefix(origin, _prefix_above(folder), "already loaded in this process")
    return place._replace(lib_dirs=[folder])


def python_places(search: Search, exact: bool = False) -> Iterator[SearchPath]:
    """Vendors' wheels in this Python's environment: the same ones that the recipe downloads.

    With `exact`, of the same versions too.
    """
    variants = [v for v in variants_for(search.recipe, search.platform) if packages_of(v)]
    for site in site_folders() if variants else ():
        installed = installed_packages(site)
        for variant in variants:
            versions = [installed.get(package) for package in packages_of(variant)]
            pinned = [archive.package_version for archive in variant.archive]
            if versions == pinned or not (exact or None in versions):
                root = variant.archive[0].root
                # A wheel's data folder is installed into the prefix, three above site-packages.
                folder = os.path.join(site, "../../.." if root.endswith(".data/data") else root)
                place = search.prefix("python", os.path.realpath(folder), "this Python's packages")
                yield place._replace(package_version=installed[packages_of(variant)[0]])


def conda_places(search: Search) -> Iterator[SearchPath]:
    own = sys.prefix if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) else ""
    for prefix in unique(filter(None, [search.settings.path("CONDA_PREFIX"), own])):
        yield search.prefix("conda", os.path.realpath(prefix))


def system_places(search: Search) -> Iterator[SearchPath]:
    import glob

    detect, settings = search.recipe.detect, search.settings
    for variable in (*detect.variables, "CMAKE_PREFIX_PATH"):
        for prefix in settings.paths(variable):
            yield search.prefix("system", os.path.realpath(prefix), variable)
    for name in (*search.recipe.provides.programs, *detect.beside):
        if program := which(name, settings):
            yield search.prefix("system", _program_prefix(program), f"{name} on PATH")
    # A cluster's modules announce themselves through these.
    includes = [*settings.paths("CPATH"), *settings.paths("CPLUS_INCLUDE_PATH")]
    for variable in ("LD_LIBRARY_PATH", "LIBRARY_PATH"):
        for folder in settings.paths(variable):
            if os.path.basename(folder) != "stubs":
                place = search.prefix("system", _prefix_above(os.path.realpath(folder)), variable)
                yield place._replace(
                    lib_dirs=[folder], include_dirs=[*place.include_dirs, *includes]
                )
    for folder in includes:
        place = search.prefix("system", _prefix_above(os.path.realpath(folder)), "CPATH")
        yield place._replace(include_dirs=[folder, *place.include_dirs])
    for pattern in (*detect.prefixes, f"/opt/{search.recipe.name}", "/usr/local", "/usr"):
        for prefix in sorted(glob.glob(os.path.expanduser(pattern)), key=_natural, reverse=True):
            yield search.prefix("system", os.path.realpath(prefix))


def _natural(path: str) -> list[str]:
    """Sorts sdk-10 after sdk-9."""
    import re

    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _prefix_above(folder: str) -> str:
    parent = os.path.dirname(folder)
    return os.path.dirname(parent) if folder.endswith("-linux-gnu") else parent


def _program_prefix(program: str) -> str:
    """The prefix of a program, or of the one that it starts if it is a small wrapper script."""
    import re

    real = os.path.realpath(program)
    try:
        with open(real, "rb") as file:
            text = os.fsdecode(file.read(_LARGEST_WRAPPER))
    except OSError:
        text = ""
    name = re.escape(os.path.basename(program))
    wrapped = re.findall(rf"""[\s"'](/[^\s"']*/{name})\b""", text) if text[:2] == "#!" else []
    target = next((path for path in wrapped if os.path.isfile(path)), real)
    return os.path.dirname(os.path.dirname(os.path.realpath(target)))
