"""The smoke test that needs no compiler: opening a library's files in another process."""

import os
import re

from extdeps import events, tasks
from extdeps.build.flags import as_needed
from extdeps.errors import SmokeTestError
from extdeps.fetch.pins import SourceError
from extdeps.fetch.pip import find_python
from extdeps.loading.library import Library, with_needs
from extdeps.platform import open_child
from extdeps.platform.elf import SharedObject
from extdeps.settings import Settings
from extdeps.store.receipt import Receipt

_DEFAULT_TIMEOUT_SECONDS = 5 * 60
# Or it counts on its program for libstdc++, as a debugger's plugin may.
_LACKS_A_LIBRARY = re.compile(r"cannot open shared object file|undefined symbol: _Z\w{0,4}St\d")


def smoke_timeout(settings: Settings) -> int:
    return settings.number("EXTDEPS_SMOKE_TIMEOUT", _DEFAULT_TIMEOUT_SECONDS)


def require_opens(library: Library, settings: Settings) -> None:
    for path, problem in _failures(library, settings).items():
        raise _refusal(library, path, problem)


def without_extras(library: Library, first: str, settings: Settings) -> Receipt:
    """For a package that has no recipe: the receipt with only the libraries that are for use.

    So that a program gets just those that it calls, only the `first` is linked always, and any
    that a library in another folder needs: that one may have no run path to it.
    """
    receipt, failures = library.receipt, _failures(library, settings)
    files = dict(zip(library.load_order, receipt.libraries, strict=True))
    main = {path for path, file in files.items() if file.name in (first, receipt.main_library)}
    for path, problem in failures.items():
        is_plugin = "undefined symbol" in problem and not SharedObject(path).soname
        if path in main or not (is_plugin or _LACKS_A_LIBRARY.search(problem)):
            raise _refusal(library, path, problem)
        say = events.detail if is_plugin else events.warn  # only its own program can load a plugin
        say(f"Leaving {os.path.basename(path)} out of {library.name}: {problem}")
    objects = list(map(SharedObject, files))
    allocators = (shared.path for shared in objects if shared.replaces_malloc)
    extras = {*failures, *allocators} - main
    needs = {(name, os.path.dirname(shared.path)) for shared in objects for name in shared.needed}
    linked = {
        path
        for path, file in files.items()
        if (first and file.name == first)
        or any(name == file.soname and home != os.path.dirname(path) for name, home in needs)
    }
    kept = [
        file._replace(linked=path in linked) for path, file in files.items() if path not in extras
    ]
    optional = (file for path, file in files.items() if file.linked and path not in linked | extras)
    others = [f"-l{file.name}" for file in optional if file.name][::-1]
    return receipt._replace(libraries=tuple(kept), ldflags=(*as_needed(others), *receipt.ldflags))


def _refusal(library: Library, path: str, problem: str) -> SmokeTestError:
    return SmokeTestError(
        f"{library.name} {library.version} failed its smoke test: {os.path.basename(path)} cannot "
        f"be opened: {problem.replace(library.root + '/', '')}",
        "That copy does not work on this machine. Try another version, or write a recipe that "
        "provides only some of its libraries.",
    )


def _failures(library: Library, settings: Settings) -> dict[str, str]:
    """By path, why each library does not open."""
    paths = [path for other in reversed(with_needs([library])) for path in other.load_order]
    fatal: dict[str, str] = {}
    while paths := [path for path in paths if path not in fatal]:
        try:
            command = [find_python(), "-I", "-S", open_child.__file__, *paths]
        except SourceError as error:
            raise SmokeTestError(f"cannot test {library.name}: {error}", error.hint) from None
        ended = tasks.run(command, environ=settings.environ, timeout=smoke_timeout(settings))
        steps = re.split(r"^@(\d+|end)$", ended.output, flags=re.MULTILINE)
        if steps[-2:-1] == ["end"]:
            refused = re.findall(r"^!(\d+) (.*)", ended.output, re.MULTILINE)
            return fatal | {paths[int(index)]: problem for index, problem in refused}
        at = int(steps[-2]) if len(steps) > 1 else 0
        fatal[paths[at]] = f"the process {ended.describe()} {steps[-1].strip()[:300]}".strip()
    return fatal
