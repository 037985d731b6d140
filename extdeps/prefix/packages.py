"""What other builds see of a conda prefix, beyond the libraries that were asked for."""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from extdeps.loading.library import Library
from extdeps.platform.machine import host_machine
from extdeps.store.files import list_folder
from extdeps.store.receipt import files_entry, read_receipt
from extdeps.store.users import library_holding

_TOOLS = ("cc", "gcc", "c++", "g++", "gfortran", "cpp", "ar", "as", "ld", "nm", "ranlib", "strip")


def hidden_paths(libraries: Sequence[Library]) -> set[str]:
    """The files and folders that only a closure's own interpreter has."""
    hidden = set()
    for root in {library.root for library in libraries if library.receipt.hidden_packages}:
        first, *others = (library for library in libraries if library.root == root)
        digests = {*first.receipt.hidden_packages}.intersection(
            *(other.receipt.hidden_packages for other in others)
        )
        receipt = read_receipt(files_entry(first.entry, first.receipt))
        packages = receipt.packages if receipt else {}
        names = _with_folders(packages, digests) - _with_folders(packages, {*packages} - digests)
        hidden |= {f"{top}/{name}" for top in (root, os.path.realpath(root)) for name in names}
    return hidden


def _with_folders(packages: Mapping[str, Sequence[str]], digests: Collection[str]) -> set[str]:
    names = set()
    for name in (name for digest in digests for name in packages.get(digest, ())):
        while name and name not in names:
            names.add(name)
            name = os.path.dirname(name)
    return names


def program_command(path: str) -> str:
    """For a shell. A script that looks on PATH for its interpreter gets that of its own prefix."""
    with suppress(OSError), open(path, "rb") as file:
        if line := re.match(rb"#! ?/usr/bin/env +(\w[\w.]*)([^\n]*)\n", file.read(256)):
            interpreter = os.path.join(os.path.dirname(path), os.fsdecode(line[1]))
            if library_holding(path) and os.path.isfile(interpreter):
                return shlex.join([interpreter, *os.fsdecode(line[2]).split(), path])
    return shlex.quote(path)


def missing_programs(
    libraries: Sequence[Library], hidden: Collection[str], path: str
) -> Iterator[tuple[str, str]]:
    """A name and its program, for what a conda package may start and the machine lacks."""
    folders = [folder for folder in path.split(":") if folder]
    conda = [library for library in libraries if library.receipt.build]
    for root in dict.fromkeys(library.root for library in conda):
        for name in list_folder(f"{root}/bin"):
            program = f"{root}/bin/{name}"
            is_program = name[0] != "." and os.path.isfile(program) and program not in hidden
            if is_program and not any(os.path.isfile(f"{folder}/{name}") for folder in folders):
                yield name, program
    # Wrappers such as mpicc name the compiler that they were built with.
    for name in _TOOLS if any(library.programs for library in conda) else ():
        yield f"{host_machine()}-conda-linux-gnu-{name}", name
