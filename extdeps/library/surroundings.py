"""What outranks the store: variables that name a copy, and this Python's own packages."""

import os
import sys

from extdeps.recipe.fields import underscored
from extdeps.store.files import list_folder


def root_variable(name: str) -> str:
    return f"EXTDEPS_{name.upper().replace('-', '_')}_ROOT"


def use_variable(name: str) -> str:
    return f"use_{underscored(name)}"


def path_variables(name: str) -> tuple[str, str]:
    return f"{underscored(name)}_include_path", f"{underscored(name)}_lib_path"


def program_variable(name: str) -> str:
    return f"{name}_path"


def all_variables(name: str) -> tuple[str, ...]:
    return root_variable(name), use_variable(name), *path_variables(name), program_variable(name)


def installed_packages(site: str) -> dict[str, str]:
    """The versions of the packages in a site-packages folder, by name with underscores."""
    records = (
        name[:-10].partition("-") for name in list_folder(site) if name[-10:] == ".dist-info"
    )
    return {underscored(name): version for name, _, version in records}


def environment_packages() -> dict[str, str]:
    folders = reversed(site_folders())
    return {name: version for site in folders for name, version in installed_packages(site).items()}


def site_folders() -> list[str]:
    # The current folder and the script's come first in sys.path, and are not the environment.
    first = 0 if sys.flags.safe_path or (sys.path[:1] and sys.path[0].endswith("-packages")) else 1
    return [
        folder for folder in sys.path[first:] if os.path.isabs(folder) and os.path.isdir(folder)
    ]
