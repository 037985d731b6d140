"""What the commands that only look share."""

from collections.abc import Sequence

from extdeps.fetch.fetcher import Fetcher
from extdeps.recipe.catalogue import Catalogue
from extdeps.recipe.spec import Spec
from extdeps.resolving.locking import task_for
from extdeps.resolving.resolver import Task
from extdeps.session import Session


def task_of(session: Session, specs: Sequence[Spec] = ()) -> Task:
    return task_for(session.request(specs), session.toolchain)


def show_warnings(session: Session, task: Task) -> None:
    for warning in task.catalogue.warnings.values():
        session.warn(warning)


def catalogue_of(session: Session) -> Catalogue:
    return task_of(session).catalogue


def fetcher_of(session: Session, machine: str = "") -> Fetcher:
    machine = machine or session.toolchain.machine
    return Fetcher(session.store, session.settings, machine, session.options.offline)
