"""The commands that look after the machine and the store: doctor and gc."""

import re
from typing import Any

import click

from extdeps import events
from extdeps.cli import common
from extdeps.cli.reporting import SMOKE_TEXT, size_text
from extdeps.cli.tables import print_installed, print_names, print_table
from extdeps.settings import Settings
from extdeps.store.layout import open_store

_NUMBER = r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})"
_SECONDS = {
    "s sec secs second seconds": 1,
    "min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86400,
    "w wk wks week weeks": 7 * 86400,
    "mo month months": 30 * 86400,
    "y yr yrs year years": 365 * 86400,
}
_UNITS = {name: seconds for names, seconds in _SECONDS.items() for name in names.split()}


def parse_size(text: str) -> int:
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgtp])(i?))?(?:b|bytes?)?", text.strip().lower())
    if not match:
        raise ValueError(f"'{text}' is not a size; write one as 500MB, 2GB or 1.5GiB")
    number, prefix, binary = match.groups()
    factor: int = (1024 if binary else 1000) ** " kmgtp".index(prefix or " ")
    return round(float(number) * factor)


def parse_age(text: str) -> float:
    """In seconds."""
    words = text.strip().lower()
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    parts = re.findall(part, words) if re.fullmatch(f"(?:{part})+", words) else []
    if any(unit == "m" for _, unit in parts):
        raise ValueError(f"'{text}' may be minutes or months; write 'min' or 'mo'")
    if words != "0" and not (parts and all(unit in _UNITS for _, unit in parts)):
        raise ValueError(f"'{text}' is not an age; write one as 12h, 30d or '2 weeks'")
    return sum(float(number) * _UNITS[unit] for number, unit in parts)


@click.command("doctor", cls=common.Command)
@click.option("--all", "shows_all", is_flag=True, help="Show every copy of every recipe.")
@common.python_option
@common.json_option
def doctor_command(shows_all: bool, python: str | None, as_json: bool) -> None:
    """Check this machine, the store and the environment's Python packages."""
    from extdeps.commands.doctor import Doctor

    with events.busy("Checking this machine"):
        report = Doctor(python).report()
    if as_json:
        common.print_json(report)
    else:
        for problem in report["problems"]:
            click.echo(f"{problem['severity']}: {problem['problem']}\n  {problem['remedy']}\n")
        if not report["problems"]:
            click.echo("No problems found.\n")
        print_table(_machine_rows(report))
        click.echo("\nInstalled:" if report["installed"] else "\nNothing is installed.")
        print_installed(report["installed"], indent=True)
        _print_choices(report, shows_all)
    if any(problem["severity"] == "error" for problem in report["problems"]):
        raise click.exceptions.Exit(1)


def _machine_rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    store, compiler, nvcc, cuda = (report[key] for key in ("store", "compiler", "nvcc", "cuda"))
    python = report["environment"]
    sizes = f"{size_text(store['bytes'])} used, {size_text(store['free_bytes'])} free"
    rows = {
        "machine": report["machine"],
        "store": f"{store['path']} ({sizes})",
        "base stores": ", ".join(store["bases"]),
        "Python": python and python["path"],
        "attached": python and ", ".join(python["attached"]),
        "compiler": compiler and f"{' '.join(compiler['command'])} ({compiler['version']})",
        "nvcc": nvcc and f"{nvcc['path']} ({nvcc['version']})",
        "driver": report["driver"] and f"supports CUDA {report['driver']['cuda']}",
        "GPUs": ", ".join(f"{gpu['name']} (sm_{gpu['capability']})" for gpu in report["gpus"]),
        "CUDA": cuda and f"{cuda['major']}, since {cuda['reason']}; for {';'.join(cuda['archs'])}",
    }
    return [(name, text or "none") for name, text in rows.items()]


def _print_choices(report: dict[str, Any], shows_all: bool) -> None:
    """Which copy wins, where an installed library has a rival or is not the one that is used."""
    installed = {row["name"]: row["copies"] for row in report["installed"]}
    found = []
    for library in report["libraries"]:
        name, copies = library["name"], library["copies"]
        is_plain = len(installed.get(name, ())) == len(copies) == 1 and copies[0].get("smoke")
        if shows_all or (name in installed and not is_plain):
            click.echo(f"\n{name}: {library['chosen'] or 'none'}; {library['reason']}")
            for copy in copies:
                click.echo(f"  {'*' if copy['chosen'] else '-'} {copy['place']}: {_state(copy)}")
        elif name not in installed:
            found += [name for copy in copies if copy["chosen"] and copy["origin"] != "download"]
    print_names("On this machine, but not installed", found)
    if not shows_all:
        click.echo("\n`extdeps doctor --all` shows which copy of each recipe would be used.")


def _state(copy: dict[str, Any]) -> str:
    if not copy["usable"]:
        return str(copy["reason"])
    tested = f"smoke test {SMOKE_TEXT[copy['smoke']]}" if copy["smoke"] else "not installed yet"
    return f"version {copy['version']}, {tested}"


@click.command("gc", cls=common.Command)
@click.option("--dry-run", is_flag=True, help="Show what would be removed.")
@click.option(
    "--max-size",
    type=common.parsed_by(parse_size),
    metavar="SIZE",
    help="Also remove the least recently used, down to a size such as 2GB.",
)
@click.option(
    "--older-than",
    type=common.parsed_by(parse_age),
    metavar="AGE",
    help="Also remove what has not been used for a time such as 30d.",
)
@common.json_option
def gc_command(
    dry_run: bool, max_size: int | None, older_than: float | None, as_json: bool
) -> None:
    """Free space in the store.

    What a process or a synced environment uses, or exported flags point at, stays.
    """
    from extdeps.commands.gc import Collector

    result = Collector(open_store(Settings()), dry_run).collect(max_size, older_than)
    lists = {"removed": result.removed, "spared": result.spared}
    if as_json:
        plain = {key: [item._asdict() for item in items] for key, items in lists.items()}
        common.print_json({"dry_run": dry_run, **result._asdict(), **plain})
    else:
        verbs = {"removed": "would remove" if dry_run else "removed", "spared": "spared"}
        print_table(
            [
                (verbs[key], item.entry, size_text(item.bytes), item.reason)
                for key, items in lists.items()
                for item in items
                if item.kind not in ("lock", "record")  # every install leaves some small ones
            ]
        )
    freed, remaining = size_text(result.freed_bytes), size_text(result.remaining_bytes)
    events.note(f"{'Would free' if dry_run else 'Freed'} {freed}, leaving {remaining}.")
    if max_size is not None and result.remaining_bytes > max_size:
        events.warn(f"The store stays above {size_text(max_size)}: the rest of it is in use.")
