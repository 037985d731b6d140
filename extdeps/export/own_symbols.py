"""Keeping another build's module on our copy of a library that Python itself is linked with."""

import os
from collections.abc import Sequence

from extdeps.build.builder import Job, Unit
from extdeps.build.cache import BuildTarget
from extdeps.export.folder import Export
from extdeps.hook.isolation import PRIVATE_MARK
from extdeps.loading.library import Library, with_needs
from extdeps.prefix.merged import Files, LinkTo
from extdeps.session import Session
from extdeps.store.files import list_folder

# Debian's and Ubuntu's python3 have these modules built in.
_IN_PYTHON = ("libz", "libexpat")
_SOURCE = os.path.join(os.path.dirname(os.path.realpath(__file__)), "own_symbols.c")
_OBJECT = "own_symbols.o"


def _overshadowed(libraries: Sequence[Library]) -> set[str]:
    """Of those that Python may have too, the ones that the libraries have their own copy of."""
    folders = (folder for library in with_needs(libraries) for folder in library.lib_dirs)
    names = (name for folder in folders for name in list_folder(folder) if PRIVATE_MARK in name)
    stems = {name.partition(".")[0].partition(PRIVATE_MARK)[0] for name in names}
    return stems.intersection(_IN_PYTHON)


def own_symbols_object(libraries: Sequence[Library], session: Session) -> str:
    """The object file to link in, if one is called for. Without a compiler, nothing is linked."""
    target = BuildTarget(session.toolchain, "own_symbols", "what keeps a module's symbols", {})
    if not (_overshadowed(libraries) and (session.toolchain.can_build or target.find())):
        return ""
    unit = Unit(_OBJECT, ["-fno-lto"], path=_SOURCE, is_c=True)
    with open(session.build(target, lambda: Job([unit])).path, "rb") as file:
        files = {_OBJECT: os.fsdecode(file.read())}
    return os.path.join(Export(libraries, session.store, lambda _: files).publish(), _OBJECT)


def linking_with(libraries: Sequence[Library], path: str) -> list[Library]:
    """The libraries, with that object among the flags of each that no other of them needs."""
    needed = {need.identity for library in libraries for need in with_needs(library.needs)}
    flags = ("-Xlinker", path) if path else ()
    changed = {
        library.identity: library.with_receipt(
            library.receipt._replace(ldflags=(*library.receipt.ldflags, *flags))
        )
        for library in libraries
        if library.identity not in needed and library.receipt.is_isolated
    }
    return [changed.get(library.identity, library) for library in libraries]


def with_linker_scripts(files: Files, path: str) -> Files:
    """A build that takes no flags from us still gets that object, along with such a library."""
    scripts = {
        name: f'INPUT("{path}" "{link.target}")\n'
        for name in (f"lib/{stem}.so" for stem in _IN_PYTHON)
        if path and isinstance(link := files.get(name), LinkTo) and '"' not in path + link.target
    }
    return {**files, **scripts}
