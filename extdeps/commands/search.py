"""Finding recipes and conda packages by a part of their names."""

from extdeps import events
from extdeps.commands.info import Report
from extdeps.commands.planning import catalogue_of
from extdeps.commands.summaries import one_line
from extdeps.errors import FetchError
from extdeps.fetch.conda import Channel
from extdeps.fetch.pins import SourceError
from extdeps.session import Session


def search(session: Session, text: str) -> list[Report]:
    """Recipes first. Each has the `name` by which a SPEC asks for it."""
    text = text.strip().lower().removeprefix("conda:")
    found: list[Report] = [
        {
            "name": recipe.name,
            "kind": "recipe",
            "versions": list(
                dict.fromkeys(variant.version for variant in recipe.variant if variant.version)
            ),
            "license": recipe.license,
            "summary": one_line(recipe.summary),
        }
        for _, recipe in catalogue_of(session).everything()[0]
        if any(text.replace("_", "-") in name for name in (recipe.name, *recipe.aliases))
    ]
    channel = Channel(session.store, session.settings, session.options.offline)
    try:
        with events.task(f"Searching {channel.shown}"):
            packages, more = channel.search(text, session.toolchain.machine)
    except SourceError as error:
        problem = FetchError(f"cannot search {channel.shown}: {error}", error.hint)
        if not found:
            raise problem from None
        events.warn(problem.message)
        return found
    if more:
        events.note(f"{more} more packages have that in their names. Give a longer text.")
    return found + [
        {**package, "name": f"conda:{package['name']}", "kind": "conda"}
        | {key: one_line(package.get(key)) for key in ("license", "summary")}
        for package in packages
    ]
