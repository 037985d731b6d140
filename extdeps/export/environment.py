"""The variables through which other build systems find the libraries."""

import os
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from extdeps.export import pkgconfig
from extdeps.export.cmake import cmake_files, warn_of_headers
from extdeps.export.folder import Export, Files
from extdeps.export.responses import Responses
from extdeps.export.text import RUN_PATH, SEARCH_PATH
from extdeps.library.model import Library, with_needs
from extdeps.settings import Settings
from extdeps.store.layout import Store
from extdeps.toolchain.flags import unique


class Environment(NamedTuple):
    values: dict[str, str]
    prepended: dict[str, list[str]]
    """Folders for the front of lists such as PATH."""


def check_store(store: Store) -> None:
    """Refuses a store whose downloads could not be exported, before any is made."""
    pkgconfig.PC_FILE.check([store.root])
    RUN_PATH.check([store.root])


def export_environment(
    libraries: Sequence[Library], store: Store, settings: Settings
) -> Environment:
    everything = with_needs(libraries)
    own = [path for one in everything if one.origin == "download" for path in one.programs]
    found = [path for one in everything if one.origin != "download" for path in one.programs]
    program_dirs = unique(map(os.path.dirname, own))
    SEARCH_PATH.check(program_dirs)
    # A found program's folder may be /usr/bin, which must not move to the front of PATH. A link
    # would not do either: nvcc looks for its parts beside the name that it was started by.
    launchers = {
        f"bin/{os.path.basename(path)}": f'#!/bin/sh\nexec {shlex.quote(path)} "$@"\n'
        for path in found
    }

    def render(folder: str) -> Files:
        SEARCH_PATH.check([folder])
        responses = Responses(folder)
        files = pkgconfig.pc_files(libraries, responses) | cmake_files(libraries, responses)
        return files | responses.files | launchers

    folder = Export(libraries, store, render).publish(settings)
    warn_of_headers(libraries)
    prepended = {
        "PKG_CONFIG_PATH": [os.path.join(folder, pkgconfig.FOLDER)],
        "CMAKE_PREFIX_PATH": [folder],
        "PATH": [*program_dirs, os.path.join(folder, "bin")] if launchers else program_dirs,
    }
    toolkit = _cuda_toolkit(everything)
    return Environment(
        {"CUDA_HOME": toolkit} if toolkit else {},
        {name: folders for name, folders in prepended.items() if folders},
    )


def _cuda_toolkit(libraries: Sequence[Library]) -> str:
    # Those who read CUDA_HOME expect bin/nvcc in it, which a downloaded runtime lacks.
    ordered = sorted(libraries, key=lambda library: library.as_nvcc() is None)
    roots = (library.root for library in ordered if library.receipt.cuda)
    return next((root for root in roots if os.path.isfile(f"{root}/bin/nvcc")), "")


def shell_lines(environment: Environment) -> list[str]:
    """A list's old value is read when the line runs, so the lines can be kept in a file."""
    return [
        *(f"export {name}={shlex.quote(value)}" for name, value in environment.values.items()),
        *(
            f'export {name}={shlex.quote(":".join(folders))}"${{{name}:+:${name}}}"'
            for name, folders in environment.prepended.items()
        ),
    ]
