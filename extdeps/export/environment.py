"""The variables through which other build systems find the libraries."""

import os
import shlex
from collections.abc import Sequence
from contextlib import ExitStack

from extdeps import events
from extdeps.build.formats import RUN_PATH, Format, Responses, quoted
from extdeps.errors import Error, ExportError, SettingsError
from extdeps.export.cmake import cmake_files, warn_of_headers
from extdeps.export.folder import Export
from extdeps.export.hook_files import files_for_run
from extdeps.export.own_symbols import linking_with, own_symbols_object, with_linker_scripts
from extdeps.export.wheel_caches import cache_variables
from extdeps.loading.library import Library, nvcc_among, with_needs
from extdeps.prefix import pkgconfig
from extdeps.prefix.merged import PLAIN, Environment, Files, LinkTo, Prefix
from extdeps.recipe.spec import NVCC, Spec
from extdeps.session import Session
from extdeps.settings import EXPORTS, Settings, separator_of
from extdeps.store.layout import Store

_PYTHON = "python-hook"
_FIRST_HEADERS = "include-first"
# A line break would start another variable. The runner reads the files as UTF-8.
_LINE = Format("$GITHUB_ENV or $GITHUB_PATH", "[\n\r\ud800-\udfff]")


def check_store(store: Store) -> None:
    """Refuses a store whose downloads could not be exported, before any is made."""
    pkgconfig.PC_FILE.check([store.root])
    RUN_PATH.check([store.root])


def export_environment(specs: Sequence[Spec], session: Session) -> Environment:
    """Installs what is missing."""
    libraries = session.libraries(specs)
    if any(library.receipt.cuda for library in with_needs(libraries)) and not nvcc_among(libraries):
        try:
            libraries.append(session.need(NVCC))
        except Error as error:
            events.warn(f"CUDA_HOME is not set, for lack of nvcc: {error.message}")
    own_symbols = own_symbols_object(libraries, session)
    libraries = linking_with(libraries, own_symbols)
    # Without another export's programs, which are gone when its command ends.
    path = (item for item in os.environ.get("PATH", "").split(":") if f"/{EXPORTS}/" not in item)
    prefix = Prefix(libraries, ":".join(path))
    for warning in prefix.clash_warnings():
        session.warn(warning)

    def render(folder: str) -> Files:
        responses = Responses(folder)
        files = with_linker_scripts(prefix.files(responses), own_symbols)
        files = {**files, **_ahead_of_cpath(files)}
        return {**files, **cmake_files(libraries, responses), **responses.files, **for_python}

    for_python = files_for_run(libraries, _PYTHON)
    environment = prefix.environment(folder := Export(libraries, session.store, render).publish())
    environment.prepended["PYTHONPATH"] = [f"{folder}/{_PYTHON}"]
    if os.path.isdir(first := f"{folder}/{_FIRST_HEADERS}"):
        environment.prepended["CPATH"].insert(0, first)
    environment.values.update(cache_variables(libraries, os.environ))
    flags = environment.prepended.get("LDFLAGS", [])
    if own_symbols:
        flags += ["-Xlinker", own_symbols] if "," in own_symbols else [f"-Wl,{own_symbols}"]
    if not environment.has_plain_flags:
        flags[:] = [_in_response_file(flags, libraries, session.store)]
    warn_of_headers(libraries)
    return environment


def _ahead_of_cpath(files: Files) -> Files:
    """Second links to the headers that CPATH has other copies of.

    CMake names our include folder with -isystem, which moves it behind all of CPATH.
    """
    others, real = Settings(keep_exports=True).paths("CPATH"), os.path.realpath
    return {
        _FIRST_HEADERS + name.removeprefix("include"): link
        for name, link in files.items()
        if name.startswith("include/") and isinstance(link, LinkTo)
        for other in (folder + name.removeprefix("include") for folder in others)
        if os.path.exists(other) and real(other) != real(link.target)
    }


def _in_response_file(flags: Sequence[str], libraries: Sequence[Library], store: Store) -> str:
    """Builds split LDFLAGS in different ways, so the file lies where its own path is plain."""

    def render(folder: str) -> Files:
        PLAIN.check([folder])
        return {"ldflags": "".join(f"{quoted(flag)}\n" for flag in flags)}

    return f"@{Export(libraries, store, render).publish()}/ldflags"


def shell_lines(environment: Environment) -> list[str]:
    """A list's old value is read when the line runs, so the lines can be kept in a file."""
    return [
        *(f"export {name}={shlex.quote(value)}" for name, value in environment.values.items()),
        *(
            f'export {name}={shlex.quote(joint.join(items))}"${{{name}:+{joint}${name}}}"'
            for name, items in environment.prepended.items()
            for joint in separator_of(name)
        ),
    ]


class GithubFiles:
    """Refuses what it can at once, before anything is installed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        for name in ("GITHUB_ENV", "GITHUB_PATH"):
            if not settings.text(name):
                raise SettingsError(
                    f"--github appends to the file that {name} names, and it is not set",
                    'Outside GitHub Actions, use eval "$(extdeps env ...)".',
                )
        names = "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH", "PYTHONPATH"
        lists = (os.environ.get(name, "") for name in names)
        _LINE.check([settings.home, *lists])

    def append(self, environment: Environment) -> None:
        values = environment.applied_to(os.environ)
        variables = [f"{name}={value}" for name, value in values.items() if name != "PATH"]
        programs = environment.prepended.get("PATH", [])
        _LINE.check([*variables, *programs])
        # The runner puts each line in front of those before it.
        self._write({"GITHUB_ENV": variables, "GITHUB_PATH": programs[::-1]})

    def _write(self, lines_by_file: dict[str, Sequence[str]]) -> None:
        try:
            with ExitStack() as stack:
                # Both are opened first, so that neither changes if the other cannot.
                paths = (self._settings.environ[name] for name in lines_by_file)
                files = [stack.enter_context(open(path, "ab+")) for path in paths]
                for file, lines in zip(files, lines_by_file.values(), strict=True):
                    last = os.pread(file.fileno(), 1, max(file.tell() - 1, 0))
                    start = "\n" if lines and last not in (b"", b"\n") else ""
                    file.write((start + "".join(f"{line}\n" for line in lines)).encode())
        except OSError as error:
            raise ExportError(
                f"cannot append to $GITHUB_ENV and $GITHUB_PATH: {error}",
                "Check that both name files that this step may write.",
            ) from None
