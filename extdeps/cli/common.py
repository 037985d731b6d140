"""What the commands share: options, reporting, and turning errors into text."""

import json
import os
import re
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeVar

import click

from extdeps import events
from extdeps.cli.reporting import reporter_for
from extdeps.credentials import scrub_urls
from extdeps.errors import Error
from extdeps.loading.options import Options, nearest_pyproject, read_lock_text
from extdeps.recipe.spec import Spec, parse_spec
from extdeps.session import Session
from extdeps.settings import Settings
from extdeps.store.layout import open_store
from extdeps.store.receipt import installed_names

Function = TypeVar("Function", bound=Callable[..., Any])

LEVEL = "extdeps.level"
_INTERRUPTED = 130


def _set_level(level: int) -> Callable[[click.Context, click.Parameter, bool], None]:
    def callback(context: click.Context, parameter: click.Parameter, is_given: bool) -> None:
        if is_given:
            context.meta[LEVEL] = level

    return callback


def verbosity_options(function: Function) -> Function:
    for names, level, text in (
        (("-v", "--verbose"), events.DEBUG, "Say what is run and why, with tracebacks."),
        (("-q", "--quiet"), events.WARNING, "Show only warnings and errors."),
    ):
        option = click.option(
            *names, is_flag=True, expose_value=False, callback=_set_level(level), help=text
        )
        function = option(function)
    return function


def parsed_by(parse: Callable[[str], object]) -> Callable[[str], object]:
    """An option's type. An older click would drop the words of a ValueError."""

    @wraps(parse)
    def convert(text: str) -> object:
        try:
            return parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return convert


class Command(click.Command):
    """Reports progress on standard error, and a failure as its message and hint."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        verbosity_options(self)
        # click would cut it off at the end of the line.
        self.short_help = " ".join((self.help or "").partition("\n\n")[0].split())

    def invoke(self, ctx: click.Context) -> Any:
        level = ctx.meta.get(LEVEL, events.INFO)
        reporter = reporter_for(level)
        previous = events.set_reporter(reporter)
        try:
            try:
                return super().invoke(ctx)
            finally:
                reporter.close()
                events.set_reporter(previous)
        except KeyboardInterrupt:
            click.echo("Interrupted. Nothing was left half-installed.", err=True)
            ctx.exit(_INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if level <= events.DEBUG:
                import traceback

                click.echo(scrub_urls("".join(traceback.format_exception(error))), err=True)
            show_error(error)
            ctx.exit(1)


def show_error(error: Exception) -> None:
    if not isinstance(error, Error):
        error = Error(f"{type(error).__name__}: {error}", "Run it with -v for the traceback.")
    click.echo(f"error: {error}", err=True)


def _complete_spec(
    context: click.Context, parameter: click.Parameter, start: str, offers_recipes: bool = True
) -> list[Any]:
    from click.shell_completion import CompletionItem

    from extdeps.recipe.catalogue import Catalogue
    from extdeps.resolving.project import nearest_specs

    if "/" in start or start.startswith((".", "~")):
        return [CompletionItem(start, type="file")]
    try:
        catalogue = Catalogue(settings := Settings())
        if context.params.get("project"):
            names = {spec.name or catalogue.find(spec).name for spec in nearest_specs()}
        else:
            names = {*installed_names(open_store(settings))}
            names |= {file.name for file in catalogue.everything()[0] if offers_recipes}
    except (Error, OSError):
        return []
    # bash splits `conda:zb` into three words, and replaces only what follows the colon.
    split = re.search(r"\s(\w+)\s:(?:\s(\S*))?\Z", os.environ.get("COMP_WORDS", ""))
    index, typed = (f"{split[1]}:", f"{split[1]}:{split[2] or ''}") if split else ("", start)
    return sorted(name.removeprefix(index) for name in names if name.startswith(typed))


def specs_argument(
    required: bool = True, offers_recipes: bool = True
) -> Callable[[Function], Function]:
    name = "SPEC..." if required else "[SPEC]..."
    complete = partial(_complete_spec, offers_recipes=offers_recipes)
    return click.argument(
        "specs", metavar=name, nargs=-1, required=required, shell_complete=complete
    )


spec_argument = click.argument("spec", shell_complete=_complete_spec)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
offline_option = click.option("--offline", is_flag=True, help="Open no network connection.")
python_option = click.option(
    "--python", metavar="PATH", help="Another Python environment: its folder, or its interpreter."
)
source_option = click.option(
    "--source",
    type=click.Choice(["auto", "download", "system"]),
    default="auto",
    help="Take only the recipe's own download, or only a copy that the machine has.",
)


def open_session(specs: Sequence[str], options: Options) -> tuple[Session, Sequence[Spec]]:
    """A session with the libraries that were named, or else with those of the project's lock."""
    if specs:
        return Session(options), [parse_spec(spec) for spec in specs]
    from extdeps.resolving.locking import (
        open_lock,  # named SPECs that are installed need no resolving
    )

    if not (options.lock or nearest_pyproject()):
        raise click.UsageError("Give a SPEC, or run this in a project that has a pyproject.toml.")
    session = Session(options._replace(lock=(lock := options.lock or read_lock_text(True))))
    assert lock
    return session, open_lock(lock, session.toolchain).specs


def print_json(data: object) -> None:
    click.echo(json.dumps(data, indent=2))
