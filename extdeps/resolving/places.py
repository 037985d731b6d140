"""Where copies that we did not install may be, and the variables that name them."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from extdeps import facts
from extdeps.build.flags import unique
from extdeps.errors import NotFoundError, SettingsError
from extdeps.platform.machine import (
    matching_paths,
    own_conda_prefix,
    program_prefix,
    site_folders,
    sites_with,
    underscored,
    which,
)
from extdeps.recipe.schema import Recipe
from extdeps.recipe.variants import Platform, packages_of, variants_for
from extdeps.resolving.found import SearchPath, prefix_place
from extdeps.settings import Settings, absolute
from extdeps.store.files import is_inside
from extdeps.store.receipt import Origin


def root_variable(name: str) -> str:
    return f"EXTDEPS_{name.upper().replace('-', '_')}_ROOT"


def require_enabled(name: str, settings: Settings) -> None:
    if not settings.switch(variable := f"use_{underscored(name)}", default=True):
        raise NotFoundError(f"{name} is turned off", f"Unset {variable}.")


class Places(NamedTuple):
    recipe: Recipe
    platform: Platform
    settings: Settings

    def prefix(self, origin: Origin, folder: str, why: str = "") -> SearchPath:
        return prefix_place(origin, folder, self.recipe.provides, self.platform.arch, why)

    def override(self) -> SearchPath | None:
        name, settings, provides = self.recipe.name, self.settings, self.recipe.provides
        if root := settings.path(root_variable(name)):
            return self.prefix("override", root, root_variable(name))
        variables = f"{underscored(name)}_include_path", f"{underscored(name)}_lib_path"
        include, lib = map(settings.path, variables)
        both = " and ".join(variables)
        if include and (lib or not provides.libraries):
            return SearchPath("override", os.path.dirname(include), [include], [lib], both)
        if include or lib:
            raise SettingsError(
                f"only one of {both} is set", f"Set both, or set {root_variable(name)} instead."
            )
        if name in provides.programs and (program := settings.text(f"{name}_path")):
            prefix = program_prefix(which(program, settings) or absolute(program))
            return self.prefix("override", prefix, f"{name}_path")
        return None

    def of_loaded(self, path: str) -> SearchPath:
        folder, conda = os.path.dirname(path), self.settings.path("CONDA_PREFIX")
        origin: Origin = "system"
        if any(is_inside(path, facts.real_path(site)) for site in site_folders()):
            origin = "python"
        elif conda and is_inside(path, facts.real_path(conda)):
            origin = "conda"
        place = self.prefix(origin, _prefix_above(folder), "already loaded in this process")
        return place._replace(lib_dirs=[folder])

    def in_python(self, exact: bool = False) -> Iterator[SearchPath]:
        """The wheels that the recipe downloads, if this Python has them; `exact`ly those or not."""
        found = []
        for variant in filter(packages_of, variants_for(self.recipe, self.platform)):
            installed = [sites_with(package) for package in packages_of(variant)]
            pinned = [archive.package_version for archive in variant.archive]
            for site, version in installed[0].items():
                versions = [sites.get(site) for sites in installed]
                if versions == pinned or not (exact or None in versions):
                    found.append((site, variant.archive[0].root, version))
        for site, root, version in sorted(found, key=lambda item: site_folders().index(item[0])):
            # A wheel's data folder is installed into the prefix, three above site-packages.
            folder = os.path.join(site, "../../.." if root.endswith(".data/data") else root)
            place = self.prefix("python", facts.real_path(folder), "this Python's packages")
            yield place._replace(package_version=version)

    def on_the_machine(self) -> Iterator[SearchPath]:
        detect, settings, real = self.recipe.detect, self.settings, facts.real_path
        for prefix in unique(filter(None, [settings.path("CONDA_PREFIX"), own_conda_prefix()])):
            yield self.prefix("conda", real(prefix))
        for variable in (*detect.variables, "CMAKE_PREFIX_PATH"):
            for prefix in settings.paths(variable):
                yield self.prefix("system", real(prefix), variable)
        for name in (*self.recipe.provides.programs, *detect.beside):
            if program := which(name, settings):
                yield self.prefix("system", program_prefix(program), f"{name} on PATH")
        # A cluster's modules announce themselves through these.
        includes = [*settings.paths("CPATH"), *settings.paths("CPLUS_INCLUDE_PATH")]
        for variable in ("LD_LIBRARY_PATH", "LIBRARY_PATH"):
            for folder in settings.paths(variable):
                if os.path.basename(folder) != "stubs":
                    place = self.prefix("system", _prefix_above(real(folder)), variable)
                    folders = [*place.include_dirs, *includes]
                    yield place._replace(lib_dirs=[folder], include_dirs=folders)
        for folder in includes:
            place = self.prefix("system", _prefix_above(real(folder)), "CPATH")
            yield place._replace(include_dirs=[folder, *place.include_dirs])
        for pattern in (*detect.prefixes, f"/opt/{self.recipe.name}", "/usr/local", "/usr"):
            for prefix in sorted(matching_paths(pattern), key=_natural, reverse=True):
                yield self.prefix("system", real(prefix))


def _natural(path: str) -> list[str]:
    """Sorts sdk-10 after sdk-9."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _prefix_above(folder: str) -> str:
    parent = os.path.dirname(folder)
    return os.path.dirname(parent) if folder.endswith("-linux-gnu") else parent
