"""What conda would do for a package beyond unpacking it, told without running its scripts."""

import json
import mmap
import os
import re
from collections.abc import Collection, Iterable, Sequence

from extdeps import events
from extdeps.errors import FetchError
from extdeps.recipe.schema import Archive
from extdeps.resolving.found import FoundLibrary
from extdeps.store.files import list_folder
from extdeps.store.receipt import ROOT, Receipt

_DECLARED, _SCRIPTS = "etc/conda/env_vars.d", "etc/conda/activate.d"
_EXPORT = re.compile(
    r"""^[ \t]*export[ \t]+(\w+)=("?)\$\{?(?:CONDA_)?PREFIX\b\}?"?(/[\w./+-]*|)"?[ \t]*$""", re.M
)
# These lead a build or the loader, which `run` does in its own way.
_NOT_TAKEN = re.compile(r"(LD_|PYTHON|CONDA|CMAKE_|PKG_CONFIG|_).*|C?PATH|LIBRARY_PATH|PREFIX")
_INTERPRETERS = ("python", "python_abi", "perl", "pypy", "ruby")


def with_activation(
    receipt: Receipt, found: FoundLibrary, own: Collection[str], packages: Sequence[Archive]
) -> Receipt:
    """`own` are the library's files, and `packages` those of its prefix, with its own first."""
    root = found.place.root
    for name in (name for name in own if name.endswith("-post-link.sh")):
        events.warn(
            f"{receipt.name} has a script that conda would run, and extdeps runs none. If a plugin "
            f"is not found, read {name} in its root, and run it with PREFIX set to that root"
        )
    scripts = (f"{_SCRIPTS}/{name}" for name in list_folder(f"{root}/{_SCRIPTS}"))
    return receipt._replace(
        build=packages[0].build,
        variables=_declared(root) | _exported(root, scripts),
        needed_variables=tuple(_needed_in_process(root, own, [*found.libraries.values()])),
        hidden_packages=tuple(_only_for_interpreters(packages)),
    )


def _needed_in_process(root: str, own: Collection[str], libraries: Sequence[str]) -> list[str]:
    """Those that a load must set. Another copy of the library, as in a wheel, reads them too, so
    a script's variable is left out if it only repeats a path that the library holds.
    """
    exported = _exported(root, (name for name in own if os.path.dirname(name) == _SCRIPTS))
    paths = {name: value.replace(ROOT, root) for name, value in exported.items()}
    return [*_declared(root), *(name for name in paths if not _any_holds(libraries, paths[name]))]


def _declared(root: str) -> dict[str, str]:
    variables: dict[str, object] = {}
    for name in list_folder(folder := f"{root}/{_DECLARED}"):
        try:
            with open(f"{folder}/{name}", "rb") as file:
                variables |= json.load(file) if name.endswith(".json") else {}
        except (ValueError, TypeError) as error:
            raise FetchError(
                f"a package's {_DECLARED}/{name} is damaged: {error}",
                "Ask for another version of that package.",
            ) from None
    return {
        name: str(value).replace(ROOT, "").replace(root, ROOT)
        for name, value in variables.items()
        if name.isascii() and name.isidentifier()
    }


def _exported(root: str, scripts: Iterable[str]) -> dict[str, str]:
    variables = {}
    for script in (name for name in scripts if name.endswith(".sh")):
        with open(f"{root}/{script}", errors="surrogateescape") as file:
            for name, _, path in _EXPORT.findall(file.read()):
                if os.path.exists(root + path) and not _NOT_TAKEN.fullmatch(name):
                    variables[name] = ROOT + path
    return variables


def _any_holds(libraries: Sequence[str], text: str) -> bool:
    for path in libraries:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data.find(os.fsencode(text.rstrip("/"))) >= 0:
                return True
    return False


def _only_for_interpreters(packages: Sequence[Archive]) -> list[str]:
    """The digests of a closure's own Python or Perl, and of what only that needs.

    A build is to find the machine's interpreter.
    """
    by_name = {package.package_name: package for package in packages}
    needed = {name for package in packages for name in package.needs}
    names = [packages[0].package_name, *sorted(by_name.keys() - needed)]
    for name in names:
        names += sorted((by_name.keys() & by_name[name].needs) - {*names, *_INTERPRETERS})
    return [package.digest for name, package in by_name.items() if name not in names]
