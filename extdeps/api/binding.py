"""extdeps.bind."""

from __future__ import annotations

from collections.abc import Sequence

from extdeps.bindings.binding import Binding
from extdeps.bindings.probe import Probe
from extdeps.errors import ArgumentTypeError, ArgumentValueError
from extdeps.loading.library import restore_libraries
from extdeps.loading.warm_call import WarmCall
from extdeps.platform.loader import open_code

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from extdeps.loading.options import LockLike, SourceChoice
    from extdeps.recipe.spec import SpecLike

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

    def find() -> tuple[Any, list[str]]:
        from extdeps.bindings.building import build_binding, save_binding
        from extdeps.loading.options import Options, read_lock_text
        from extdeps.recipe.spec import parse_spec
        from extdeps.session import Session

        session = Session(Options(source, offline, read_lock_text(lock), install))
        return save_binding(*build_binding(session, parse_spec(spec), names, macros))

    call = WarmCall("bind", spec, names, macros, source, lock)
    saved = call.recall() or call.find(find, lambda found: found, install)[0]
    libraries, code, declarations, statuses = saved
    if (key := (code[0], check)) not in _bound:
        [library] = restore_libraries(libraries)
        library.load()
        probe = Probe(open_code(code), declarations)
        _bound.setdefault(key, Binding(library, probe, statuses if check else ()))
    return _bound[key]


def _read_lines(given: str | Sequence[str], argument: str, forbidden: str) -> list[str]:
    items = [given] if isinstance(given, str) else given
    if not (isinstance(items, list | tuple) and all(isinstance(item, str) for item in items)):
        raise ArgumentTypeError(f"bind: {argument} must be a string, or a list of strings")
    for item in items:
        if not (item.strip() and item.isprintable()) or set(item) & set(forbidden):
            raise ArgumentValueError(f"bind: {argument} holds {item!r}", "Give a plain name.")
    return [item.strip() for item in items]
