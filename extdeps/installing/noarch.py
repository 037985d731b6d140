"""Putting conda's `noarch: python` packages where the prefix's own Python finds them."""

import glob
import json
import os
import shlex
from collections.abc import Iterable
from contextlib import suppress

from extdeps.fetch.unpack.selection import CONDA_LINK, notes_folder
from extdeps.recipe.schema import Archive
from extdeps.store.files import list_folder


def link_python_packages(root: str, archives: Iterable[Archive]) -> None:
    """By links, so that the files serve another prefix whatever its Python's version."""
    for site in glob.glob(f"{glob.escape(root)}/lib/python*/site-packages"):
        _link_contents(f"{root}/site-packages", os.path.realpath(site))
    if not os.path.exists(f"{root}/bin/python"):
        return
    _link_contents(f"{root}/python-scripts", f"{root}/bin")
    for archive in (archive for archive in archives if archive.subdir == "noarch"):
        with suppress(OSError, ValueError, LookupError, TypeError):  # most have none
            with open(os.path.join(root, *notes_folder(archive), CONDA_LINK), "rb") as file:
                entry_points = json.load(file)["noarch"]["entry_points"]
            for text in entry_points:
                _write_entry_point(root, *map(str.strip, str(text).split("=")))


def _link_contents(source: str, folder: str) -> None:
    for name in list_folder(source):
        path, place = f"{source}/{name}", f"{folder}/{name}"
        if not os.path.lexists(place):
            os.symlink(os.path.relpath(os.path.realpath(path), os.path.realpath(folder)), place)
        elif os.path.isdir(place) and not os.path.islink(place):
            _link_contents(path, place)


def _write_entry_point(root: str, name: str, function: str) -> None:
    # -c would otherwise let the current folder's modules come first.
    code = (
        "import pkgutil, sys; sys.path.pop(0) if sys.path[0] == '' else 0; del sys.argv[0]; "
        f"sys.exit(pkgutil.resolve_name({function.partition(' ')[0]!r})())"
    )
    if not os.path.lexists(path := f"{root}/bin/{os.path.basename(name)}"):
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o777), "w", encoding="utf-8") as file:
            file.write(f'#!/bin/sh\nexec "${{0%/*}}/python" -c {shlex.quote(code)} "$0" "$@"\n')
