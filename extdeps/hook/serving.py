"""Decides which copy of a library a Python package gets: a prefix's, or the machine's."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache

from .isolation import PRIVATE_MARK
from .needs import PROGRAM, Machine, all_needs, is_system_folder, outside_needs, read_native

RECORD_FILE = "libraries.txt"
# Through these a vendor's driver is reached, or handed a display. The machine's copy comes first.
_DRIVERS = (
    *("libGL.", "libGLX", "libEGL", "libOpenGL.", "libGLES", "libGLdispatch.", "libgbm."),
    *("libvulkan", "libOpenCL.", "libcuda.", "libnvidia-"),
    *("libX11.", "libxcb.", "libwayland-client."),
)
_DRIVER_FILES = ("libGLX_*", "libEGL_*", "libvulkan_*", "libgallium*", "dri/*_dri.so")
# Nearly everything needs these, and some packages reach into Python's own copy. So they alone do
# not take a package to a prefix that has them only as a need.
_RUNTIMES = ("libstdc++.", "libgcc_s.", "libatomic.", "libgomp.", "libomp.", "libiomp5.")
_COMMON = (
    *_RUNTIMES,
    *("libz.", "libbz2.", "liblzma.", "libzstd.", "libssl.", "libcrypto.", "libcrypt."),
    *("libsqlite3.", "libffi.", "libexpat.", "libuuid.", "libreadline.", "libncurses", "libtinfo"),
)

attached: list[str] = []
"""The folders that hold a record."""
machine = Machine()
_named: set[str] = set()
"""The real names that lead to a prefix's library in this process."""


class ServedPrefix:
    """The libraries under one root. export/hook_files.py writes these arguments."""

    def __init__(
        self,
        root: str,
        libraries: dict[str, str],
        listed: list[str],
        variables: dict[str, str],
        packages: dict[str, list[str]],
        remedy: str,
    ) -> None:
        self.root, self.libraries, self.listed = root, libraries, listed
        self.variables, self.packages, self.remedy = variables, packages, remedy

    def path(self, name: str) -> str:
        path = os.path.join(self.root, self.libraries[name], name)
        if not os.path.exists(path):
            # Not an OSError, after which a package would try other names and hide this.
            raise ImportError(f"{name} was at {path}, and is gone. {self.remedy}")
        return path

    def soname(self, name: str) -> str:
        file = read_native(os.path.join(self.root, self.libraries[name], name))
        return (file and file.soname) or name

    def loaded_name(self, name: str) -> str:
        """Opens it again, or the copy that the process already had under its SONAME."""
        file = read_native(path := self.path(name))
        return (file and file.soname) or path


class _Package:
    """What one Python package has been given. Its copies must fit one another."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.prefix: ServedPrefix | None = None
        self.sonames: dict[str, str] = {}
        """By a library's real name, the SONAME of the copy that it has."""
        self.from_machine: set[str] = set()


_package = cache(_Package)


@cache
def read_prefixes(folder: str) -> list[ServedPrefix]:
    with suppress(FileNotFoundError), open(f"{folder}/{RECORD_FILE}", encoding="ascii") as file:
        # It is a literal. Importing json or ast would take longer than all else that we do.
        return [ServedPrefix(**fields) for fields in eval(file.read(), {"__builtins__": {}})]
    return []


def _prefixes() -> list[ServedPrefix]:
    return [prefix for folder in reversed(attached) for prefix in read_prefixes(folder)]


def names_for(stem: str, names: Iterable[str]) -> list[str]:
    """What `find_library` may answer, with the likeliest SONAME first."""
    fitting = (name for name in names if name.startswith(f"lib{stem}.so"))
    return sorted(fitting, key=lambda name: (name.endswith(".so"), len(name), name))


def find_library(package: str, stem: str) -> str | None:
    names = names_for(stem, {name for prefix in _prefixes() for name in prefix.libraries})
    chosen = _choose(_package(package), names[:1])
    return next((prefix.path(name) for name, prefix in chosen.items()), None)


def before_open(caller: str, target: str, mode: int) -> str | None:
    """Loads what opening `target` takes from a prefix. Returns another name to open, if any."""
    if mode & os.RTLD_NOLOAD:
        return None
    folder, name = os.path.split(target)
    package = _package(
        target.rpartition("-packages/")[2].split("/")[0] if "-packages/" in target else caller
    )
    for prefix in _prefixes():
        if name in prefix.libraries and target.startswith(f"{prefix.root}/"):
            _give(package, {name: prefix}, mode)
            return None
    if folder and not is_system_folder(folder):
        _load_private_needs(target)
        _give(package, _choose_below(package, outside_needs(target)), mode, target)
        return None
    chosen = _choose_below(package, [name])
    if name in chosen:
        _give(package, chosen, mode)
        return chosen[name].loaded_name(name)
    _give(package, chosen, mode, target)
    # The machine's copy may be asked for by a name that only the prefix has, such as libGL.so.
    real_names = (_real_name(item.soname(name)) for item in _prefixes() if name in item.libraries)
    return None if machine.find(name) else next(filter(machine.find, real_names), None)


def _load_private_needs(path: str) -> None:
    """Of a module that was built under `run`. Its run path leads nowhere if the store has moved."""
    file = read_native(path)
    for soname in (name for name in (file.needed if file else ()) if PRIVATE_MARK in name):
        name = _real_name(soname)
        having = (item for item in _prefixes() if name in item.libraries)
        if prefix := next((item for item in having if item.soname(name) == soname), None):
            _load(name, prefix)


def _choose(package: _Package, names: Collection[str]) -> dict[str, ServedPrefix]:
    """The names that it is to get from a prefix: one prefix, as far as that has them."""

    def rank(prefix: ServedPrefix) -> tuple[bool, int, int]:
        wanted = {*names, *prefix.packages.get(package.name, ())} & prefix.libraries.keys()
        return prefix is not package.prefix, -len(wanted), -len(wanted.intersection(prefix.listed))

    offers = sorted(_prefixes(), key=rank)
    chosen = {}
    for name in names:
        prefix = next((prefix for prefix in offers if name in prefix.libraries), None)
        if prefix and not _is_the_machines(name, prefix):
            chosen[name] = prefix
    if package.prefix:
        return chosen
    if all(_is_incidental(*item) for item in chosen.items()):
        return {}
    # What it has through a library of the machine, it must get from there too.
    taken = machine.closure(package.from_machine).keys() - package.from_machine
    return {name: prefix for name, prefix in chosen.items() if name not in taken}


def _choose_below(package: _Package, names: Collection[str]) -> dict[str, ServedPrefix]:
    """Also for the machine's libraries among them, if they need one that it has from a prefix."""
    chosen = _choose(package, names)
    given = {name for name in (*chosen, *package.sonames) if not name.startswith(_COMMON)}
    for name in [name for name in names if name not in chosen and not name.startswith(_DRIVERS)]:
        if given and not given.isdisjoint(below := machine.closure([name])):
            chosen = _choose(package, sorted({*chosen, *below}))
        else:
            package.from_machine.add(name)
    return chosen


def _is_the_machines(name: str, prefix: ServedPrefix) -> bool:
    is_first = name.startswith(_DRIVERS) or (
        name.startswith(_RUNTIMES) and name not in prefix.listed
    )
    return is_first and bool(machine.find(_real_name(prefix.soname(name))))


def _is_incidental(name: str, prefix: ServedPrefix) -> bool:
    is_common = name.startswith(_COMMON) and name not in prefix.listed
    return is_common and bool(machine.find(_real_name(prefix.soname(name))))


def _real_name(soname: str) -> str:
    return soname.partition(PRIVATE_MARK)[0]


def _give(package: _Package, chosen: dict[str, ServedPrefix], mode: int, file: str = "") -> None:
    """Loads them. With `file`, which needs them, it makes sure that this is bound to them."""
    given = dict(chosen)
    if "/" in file and not package.sonames:
        # Native code opens these by itself, where we cannot see it.
        known = (name for prefix in _prefixes() for name in prefix.packages.get(package.name, ()))
        given = _choose(package, sorted({*known, *chosen})) | chosen
    own = all_needs(file) if _named and "/" in file else {}
    shadowed = [path for name, path in own.items() if path and name in _named]
    if not (given or shadowed):
        return
    from . import isolation, opening

    for name, prefix in given.items():
        package.prefix = package.prefix or prefix
        soname = prefix.soname(name)
        for other in (soname, *all_needs(prefix.path(name))):
            _require_one_copy(package, name, other)
        package.sonames[_real_name(soname)] = soname
        _load(name, prefix)
    if mode & os.RTLD_GLOBAL:
        isolation.made_global.extend(chosen)
    for name, prefix in given.items():
        if not machine.find(name) or (file and name not in _kept_names()):
            _named.add(name)
            opening.add_name(name, prefix.path(name))
    if file:
        needs = machine.closure(outside_needs(file) if "/" in file else [file])
        for name in sorted(needs.keys() & _kept_names()):
            opening.open_if_there(name)  # by itself, so that it stays bound to the machine's
        taken = [
            prefix.loaded_name(name)
            for name, prefix in chosen.items()
            if opening.is_taken(name, prefix.loaded_name(name), name in prefix.listed)
        ]
        opening.open_bound(file, [*shadowed, *taken])


def _require_one_copy(package: _Package, asked: str, soname: str) -> None:
    name = _real_name(soname)
    if package.sonames.get(name, soname) != soname and not name.startswith(_COMMON + _DRIVERS):
        raise ImportError(
            f"{package.name} has one copy of {name}, and {asked} comes with another. Name both "
            "libraries in one `extdeps sync` or `extdeps.expose`, each as conda:NAME."
        )


def _load(name: str, prefix: ServedPrefix) -> None:
    from . import isolation, opening

    path = prefix.path(name)
    for soname in all_needs(path):
        if PRIVATE_MARK in soname and _real_name(soname).startswith(_DRIVERS):
            opening.open_if_there(_real_name(soname))
    for driver in (driver for driver in prefix.libraries if driver.startswith(_DRIVERS)):
        opening.stand_in(prefix.soname(driver))
    # A recipe's library has no run path to those of the recipes that it needs.
    for need in outside_needs(path):
        for other in _prefixes():
            if other is not prefix and need in other.listed and not isolation.already_loaded(need):
                _load(need, other)
                opening.add_name(need, other.path(need))
    opening.load(path, prefix.loaded_name(name), prefix.root, prefix.variables)


@cache
def _kept_names() -> set[str]:
    """Those that Python's own modules need, or a graphics driver. They stay the machine's."""
    from glob import escape, glob

    places = [(folder, "*.so") for folder in sys.path if str(folder).endswith("/lib-dynload")]
    places += [(folder, pattern) for folder in machine.folders for pattern in _DRIVER_FILES]
    files = [path for folder, pattern in places for path in glob(f"{escape(folder)}/{pattern}")]
    names = [name for file in (os.path.realpath(PROGRAM), *files) for name in all_needs(file)]
    # A project lists libstdc++ to get a newer one, which serves those too.
    return {name for name in machine.closure(names) if not name.startswith(_RUNTIMES)}
