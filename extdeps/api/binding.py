"""extdeps.bind."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from extdeps import frameworks as frameworks  # which registers their adapters
from extdeps.bindings.binding import Binding
from extdeps.bindings.probe import Probe
from extdeps.build.cache import Build, BuildTarget
from extdeps.build.loading import open_build
from extdeps.errors import ArgumentTypeError, ArgumentValueError
from extdeps.loading.library import Library, with_needs
from extdeps.loading.options import LockLike, Options, SourceChoice, read_lock_text
from extdeps.ops.targets import as_downloads, identities, library_folders
from extdeps.recipe.names import index_of
from extdeps.recipe.spec import Spec, SpecLike, parse_spec
from extdeps.runtime.recorder import recorder_for
from extdeps.session import Session

if TYPE_CHECKING:
    from extdeps.build.builder import Job

_FORMAT = 2
"""Where nothing can be compiled, an earlier release's binding is used unless this differs."""
_bound: dict[tuple[str, bool], Binding] = {}
"""So that binding the same again gives the same types."""


def bind(
    spec: SpecLike,
    headers: str | Sequence[str] | None = None,
    *,
    defines: Sequence[str] = (),
    check: bool = True,
    install: bool = True,
    source: SourceChoice = "auto",
    offline: bool = False,
    lock: LockLike = None,
) -> Binding:
    """A library's C functions, types and constants, as its headers declare them.

    `headers` defaults to the library's main ones, and each of `defines` is NAME or NAME=VALUE.
    With `check`, a status that its recipe counts as a failure raises OpError.
    """
    names = None if headers is None else _read_lines(headers, "headers", "<>")
    macros = _read_lines(defines, "defines", "")
    session = Session(Options(source, offline, read_lock_text(lock), install))
    library, built = build_binding(session, parse_spec(spec), names, macros)
    if (built.path, check) not in _bound:
        recipes = (used.recipe for used in with_needs([library]))
        statuses = [recipe.status for recipe in recipes if recipe.status and check]
        library.load()
        _bound.setdefault((built.path, check), Binding(library, Probe(open_build(built)), statuses))
    return _bound[built.path, check]


def build_binding(
    session: Session, spec: Spec, headers: Sequence[str] | None, defines: Sequence[str]
) -> tuple[Library, Build]:
    [library] = session.libraries([spec])
    if headers is None:
        headers = library.headers[:1] if index_of(library.name) else library.headers
    if not headers:
        raise ArgumentValueError(
            f"bind: no header of {library.name} is named",
            "Give `headers`. A conda package's may be in another, whose name ends in -devel.",
        )
    inputs = {
        "format": _FORMAT,
        "headers": headers,
        "defines": defines,
        "needs": identities([library]),
    }
    folders = library_folders([library], session.store)
    target = BuildTarget(
        session.toolchain,
        "binding",
        f"a binding of {headers[0]}",
        inputs,
        folders,
        as_downloads([library]),
    )

    def make_job() -> "Job":
        from extdeps.bindings.job import binding_job

        return binding_job(library, headers, defines)

    built = session.build(target, make_job)
    if recorder := recorder_for(session):
        recorder.binding(library.located(spec), library, headers, defines)
    return library, built


def _read_lines(given: str | Sequence[str], argument: str, forbidden: str) -> list[str]:
    items = [given] if isinstance(given, str) else given
    if not (isinstance(items, list | tuple) and all(isinstance(item, str) for item in items)):
        raise ArgumentTypeError(f"bind: {argument} must be a string, or a list of strings")
    for item in items:
        if not (item.strip() and item.isprintable()) or set(item) & set(forbidden):
            raise ArgumentValueError(f"bind: {argument} holds {item!r}", "Give a plain name.")
    return [item.strip() for item in items]
