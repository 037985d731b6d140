"""What conda would do for a package beyond unpacking it, told without running its scripts."""

import json
import os
import re
from collections.abc import Collection, Sequence

from extdeps import events
from extdeps.errors import FetchError, some_of
from extdeps.recipe.schema import Archive
from extdeps.store.digests import digest_key
from extdeps.store.files import list_folder
from extdeps.store.receipt import ROOT, Receipt

_DECLARED, _SCRIPTS = "etc/conda/env_vars.d", "etc/conda/activate.d"
_WORD = re.compile(r"^export[ \t]+(\w+)=([\w.+-]+)[ \t]*$", re.M)  # under no condition
_PATH = re.compile(r"^[ \t]*export[ \t]+(\w+)=\$\{?CONDA_PREFIX\b\}?(/[\w./+-]*|)[ \t]*$", re.M)
# These lead a build or the loader, which `run` does in its own way.
_NOT_TAKEN = re.compile(r"(LD_|PYTHON|CONDA|CMAKE_|PKG_CONFIG|_).*|C?PATH|LIBRARY_PATH|PREFIX")
_KEPT_ASIDE = re.compile("CONDA|BACKUP|^_")  # what a script saves for its deactivation
_INTERPRETERS = ("python", "python_abi", "perl", "pypy", "ruby")


def with_variables(receipt: Receipt, root: str, entry_name: str) -> tuple[Receipt, dict[str, str]]:
    """Also gives the private name of each variable that a script sets.

    A load sets only that one, since another copy of the library, as in a wheel, reads the real one.
    """
    exported = _exported(root)
    declared = _declared(root, receipt.prefixed.root if receipt.prefixed else root)
    private = {name: f"{name}_EXTDEPS_{digest_key(entry_name)[:12]}" for name in exported}
    at_load = declared | {private[name]: value for name, value in exported.items()}
    return receipt._replace(variables=declared | exported, variables_at_load=at_load), private


def warn_of_scripts(name: str, root: str, files: Collection[str], known: Collection[str]) -> None:
    """`files` are the library's own, and `known` the variables that we do set."""
    for script in (file for file in files if file.startswith(_SCRIPTS) and file.endswith(".sh")):
        names = re.findall(r"^[ \t]*export[ \t]+(\w+)", text := _read(f"{root}/{script}"), re.M)
        missed = {item for item in names if item not in known and not _KEPT_ASIDE.search(item)}
        if missed and "CONDA_BUILD" not in text:
            events.warn(
                f"{name} has a script that works out {some_of(sorted(missed))}, and extdeps runs "
                f"none. If you need that, read {script} in its root"
            )
    for script in (file for file in files if file.endswith("-post-link.sh")):
        events.warn(
            f"{name} has a script that conda would run, and extdeps runs none. If a plugin is not "
            f"found, read {script} in its root, and run it with PREFIX set to that root"
        )


def _declared(root: str, prefix: str) -> dict[str, str]:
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
        name: str(value).replace(ROOT, "").replace(prefix, ROOT)
        for name, value in variables.items()
        if name.isascii() and name.isidentifier()
    }


def _exported(root: str) -> dict[str, str]:
    """The plain words, and paths in the prefix, that the scripts export."""
    variables: dict[str, str] = {}
    for script in (name for name in list_folder(f"{root}/{_SCRIPTS}") if name.endswith(".sh")):
        text = _read(f"{root}/{_SCRIPTS}/{script}")
        variables |= dict(_WORD.findall(text))
        paths = _PATH.findall(text)
        variables |= {name: ROOT + path for name, path in paths if os.path.exists(root + path)}
    return {name: value for name, value in variables.items() if not _NOT_TAKEN.fullmatch(name)}


def _read(script: str) -> str:
    with open(script, errors="surrogateescape") as file:
        return file.read().replace('"', "")


def only_for_interpreters(packages: Sequence[Archive]) -> list[str]:
    """The digests of a closure's own Python or Perl, and of what only that needs.

    The first package is the one that was asked for. A build is to find the machine's interpreter.
    """
    by_name = {package.package_name: package for package in packages}
    needed = {name for package in packages for name in package.needs}
    names = [packages[0].package_name, *sorted(by_name.keys() - needed)]
    for name in names:
        names += sorted((by_name.keys() & by_name[name].needs) - {*names, *_INTERPRETERS})
    return [package.digest for name, package in by_name.items() if name not in names]
