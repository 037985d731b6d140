"""The commands that lock, mirror, build and export for a project, and that start a recipe."""

import os
import re
import shlex
from functools import partial

import click

from extdeps import events
from extdeps.api.arguments import read_flags, read_needs
from extdeps.cli import common
from extdeps.cli.reporting import announce, size_text
from extdeps.loading.options import Options, read_lock_text
from extdeps.recipe.cuda_sets import read_cuda
from extdeps.recipe.names import normal_name
from extdeps.recipe.schema import normal_machine, normal_version
from extdeps.recipe.spec import LIBGOMP, parse_spec
from extdeps.session import Session
from extdeps.settings import Settings, absolute

_processors_option = partial(
    click.option, multiple=True, type=common.parsed_by(normal_machine), metavar="x86_64|aarch64"
)


@click.command("add", cls=common.Command)
@common.specs_argument(required=False)
@click.option("--missing", is_flag=True, help="Add what the environment's Python packages lack.")
@common.python_option
@_processors_option(
    "--platform",
    "platforms",
    help="Pin the whole project for only this processor, from now on. May be repeated.",
)
@common.offline_option
def add_command(
    specs: tuple[str, ...],
    missing: bool,
    python: str | None,
    platforms: tuple[str, ...],
    offline: bool,
) -> None:
    """Add libraries to the project, lock them and install them.

    They go into [tool.extdeps] of the nearest pyproject.toml. `remove --project` undoes it.
    """
    from extdeps.commands.add import add_libraries

    if not missing and (python is not None or not specs):
        raise click.UsageError("Give a SPEC, or --missing. --python goes with --missing.")
    specs += _missing_specs(python, specs) if missing else ()
    if not specs:
        return
    with events.busy(f"Adding {', '.join(specs)}"):
        path, libraries = add_libraries(specs, Options(offline=offline, recheck=True), platforms)
    for library in libraries:
        announce(library)
    events.note(f"Added {', '.join(specs)} to {path}")
    if missing:
        events.note("Run `extdeps sync` to let the packages find them.")


def _missing_specs(python: str | None, named: tuple[str, ...]) -> tuple[str, ...]:
    from extdeps.commands.missing import find_lacks, unlisted_specs
    from extdeps.commands.python_environment import find_environment

    settings = Settings()
    lacks = find_lacks(environment := find_environment(settings, python), settings)
    for lack in lacks:
        if unlisted_specs([lack]):
            events.note(lack.problem)
        else:
            events.warn(f"{lack.problem}. {lack.remedy}")
    if not lacks:
        events.note(f"No package in {environment.prefix} lacks a library")
    names = {parse_spec(spec).name for spec in named}
    return tuple(spec for spec in unlisted_specs(lacks) if parse_spec(spec).name not in names)


@click.command("lock", cls=common.Command)
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--upgrade", is_flag=True, help="Solve the packages again: all, or those named.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if the lock file is stale.")
@common.offline_option
def lock_command(names: tuple[str, ...], upgrade: bool, check: bool, offline: bool) -> None:
    """Pin the project's libraries in extdeps.lock.

    They are those in [tool.extdeps] of the nearest pyproject.toml.
    """
    from extdeps.commands.lock import lock_project, pinned_versions, warn_of_uneven_pins
    from extdeps.resolving.lockfile import lock_differences
    from extdeps.resolving.locking import open_lock

    if (names and not upgrade) or (upgrade and check):
        raise click.UsageError("A NAME goes with --upgrade, and --check does not.")
    if check:
        source = read_lock_text(True)
        assert source
        events.note(f"{open_lock(source, Session().toolchain).path} is up to date")
        return
    session = Session(Options(offline=offline, install=False))
    with events.busy("Locking the project"):
        path, lock, earlier = result = lock_project(session, names if upgrade else None)
    if lock == earlier:
        events.note(f"{path} is up to date")
        return
    pins = [f"{name} {versions}" for name, versions in pinned_versions(lock).items()]
    title = f"Pinned in {path}, for {' and '.join(lock.platforms)}:"
    events.note("\n  ".join([title, *(pins or ["nothing"])]))
    if changes := lock_differences(earlier, lock) if earlier else []:
        events.note("\n  ".join(["Changes:", *changes]))
    warn_of_uneven_pins(result)


@click.command("fetch", cls=common.Command)
@common.specs_argument(required=False)
@click.option("--dest", required=True, type=click.Path(file_okay=False), help="The mirror.")
@_processors_option(
    "--arch",
    "arches",
    help="For this processor instead of this machine's. May be repeated.",
)
@click.option(
    "--cuda",
    "majors",
    multiple=True,
    type=common.parsed_by(read_cuda),
    metavar="VERSION",
    help="For this CUDA version instead of this machine's. May be repeated.",
)
@click.option("--lock", type=click.Path(), help="Another lock file, such as a published package's.")
@common.offline_option
@common.json_option
def fetch_command(
    specs: tuple[str, ...],
    dest: str,
    arches: tuple[str, ...],
    majors: tuple[str, ...],
    lock: str | None,
    offline: bool,
    as_json: bool,
) -> None:
    """Fill a mirror folder with every file that an install takes.

    With no SPEC, fetch what the project's extdeps.lock pins.
    """
    from extdeps.commands.fetch import fill_mirror

    if not dest.strip():
        raise click.BadParameter("it is empty", param_hint="--dest")
    folder = absolute(dest)
    options = Options(offline=offline, lock=read_lock_text(lock), install=False)
    session, wanted = common.open_session(specs, options)
    if options.lock and options.lock.project is None:  # its ops came without a compiler's OpenMP
        wanted = [*wanted, LIBGOMP]
    with events.busy(f"Filling {dest}"):
        files = fill_mirror(session, wanted, folder, arches, majors)
    if as_json:
        common.print_json([file._asdict() for file in files])
    fetched = [file for file in files if file.fetched]
    events.note(
        f"{folder}: {len(fetched)} fetched ({size_text(sum(file.bytes for file in fetched))}), "
        f"{len(files) - len(fetched)} already there. Point EXTDEPS_MIRROR at it."
    )


def _checked_name(text: str) -> str:
    normal_name(text)
    return text.strip()  # the folder is named as it was typed


@click.command("new", cls=common.Command)
@click.argument("name", type=common.parsed_by(_checked_name))
@click.argument("more", metavar="", nargs=-1)
@click.option("--url", help="The archive: a tar, a zip or a wheel.")
@click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="NAME[==VERSION]",
    help="A wheel in pip's index, instead. May be repeated.",
)
@click.option("--dest", type=click.Path(file_okay=False), help="The recipe's folder: ./NAME.")
@click.option(
    "--version",
    type=common.parsed_by(normal_version),
    metavar="TEXT",
    help="If the file's name does not tell it.",
)
def new_command(
    name: str,
    more: tuple[str, ...],
    url: str | None,
    packages: tuple[str, ...],
    dest: str | None,
    version: str | None,
) -> None:
    """Write a starting recipe for an archive or some wheels."""
    from extdeps.commands.new import new_recipe

    if (url is None) == (not packages) or (more and not packages):
        raise click.UsageError("Give either --url, or one or more packages after --package.")
    folder, source = dest or name, [*packages, *more] if url is None else url
    recipe = new_recipe(Session(), normal_name(name), source, absolute(folder), version or "")
    files = [
        *recipe.provides.headers,
        *(f"lib{library}.so" for library in recipe.provides.libraries),
    ]
    spec = folder if folder.startswith(("/", "./", "../")) else os.path.join(".", folder)
    events.note(
        f"Wrote {name} {recipe.variant[0].version}, which provides {', '.join(files)}. Fill in its "
        f"summary and licence, and run `extdeps install {shlex.quote(spec)}`."
    )


def _read_glibc(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"2[._]\d{1,3}", text := text.strip()):
        raise ValueError(f"'{text}' is not a version of glibc, such as 2.28")
    return 2, int(text[2:])


@click.command("build", cls=common.Command)
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path())
@click.option("--needs", metavar="SPEC", multiple=True, help="A library that the folders' ops use.")
@click.option("--extra-flags", metavar="FLAGS", default="", help="Flags for the folders' ops.")
@click.option(
    "--dest",
    type=click.Path(file_okay=False),
    help="Also write it there, as a base store for a wheel.",
)
@click.option(
    "--glibc",
    type=common.parsed_by(_read_glibc),
    metavar="VERSION",
    help="With --dest: build for machines with this glibc, such as 2.28.",
)
@common.json_option
def build_command(
    paths: tuple[str, ...],
    needs: tuple[str, ...],
    extra_flags: str,
    dest: str | None,
    glibc: tuple[int, ...] | None,
    as_json: bool,
) -> None:
    """Compile ops ahead of time, and run nothing.

    A PATH is a folder of op sources, or the kernels that EXTDEPS_RECORD listed.
    """
    from extdeps.commands.build import build_ahead
    from extdeps.commands.portable_store import PortableStore

    if dest is not None and not dest.strip():
        raise click.BadParameter("it is empty", param_hint="--dest")
    if glibc and not dest:
        raise click.UsageError("--glibc goes with --dest.")
    flags, specs = read_flags(extra_flags), read_needs(needs)
    portable = PortableStore(absolute(dest), glibc) if dest else None
    outcomes = build_ahead(paths, flags, specs, portable.open_session if portable else Session)
    errors = [outcome.error for outcome in outcomes if outcome.error]
    for error in errors:
        common.show_error(error)
    if as_json:
        common.print_json(
            [
                {**outcome._asdict(), "error": outcome.error and str(outcome.error)}
                for outcome in outcomes
            ]
        )
    events.note(f"{len(outcomes) - len(errors)} of {len(outcomes)} are built")
    if errors:
        if portable:
            events.note(f"{dest} is left as it was")
        raise click.exceptions.Exit(1)
    if portable:
        portable.write()
        events.note(f"Wrote the base store {dest}")
