"""extdeps doctor."""

from typing import Any

import click

from extdeps.api.diagnosis import Diagnosis
from extdeps.cli import options
from extdeps.cli.reporting import size_text
from extdeps.cli.tables import SMOKE_TEXT, print_table


@click.command("doctor", cls=options.Command)
@options.json_option
def doctor_command(as_json: bool) -> None:
    """Check the compilers, the driver and the store, and show which copy of each library wins."""
    report = Diagnosis().report()
    if as_json:
        options.print_json(report)
    else:
        print_table(_machine_rows(report))
        for library in report["libraries"]:
            click.echo(f"\n{library['name']}: {library['chosen'] or 'none'}; {library['reason']}")
            for copy in library["copies"]:
                click.echo(f"  {'*' if copy['chosen'] else '-'} {copy['place']}: {_state(copy)}")
        for problem in report["problems"]:
            click.echo(f"\n{problem['severity']}: {problem['problem']}\n  {problem['remedy']}")
    if any(problem["severity"] == "error" for problem in report["problems"]):
        raise click.exceptions.Exit(1)


def _machine_rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    store, compiler, nvcc, cuda = (report[key] for key in ("store", "compiler", "nvcc", "cuda"))
    sizes = f"{size_text(store['bytes'])} used, {size_text(store['free_bytes'])} free"
    rows = {
        "machine": report["machine"],
        "store": f"{store['path']} ({sizes})",
        "compiler": compiler and f"{' '.join(compiler['command'])} ({compiler['version']})",
        "nvcc": nvcc and f"{nvcc['path']} ({nvcc['version']})",
        "driver": report["driver"] and f"supports CUDA {report['driver']['cuda']}",
        "GPUs": ", ".join(f"{gpu['name']} (sm_{gpu['capability']})" for gpu in report["gpus"]),
        "CUDA": cuda and f"{cuda['major']}, since {cuda['reason']}; for {';'.join(cuda['archs'])}",
    }
    return [(name, text or "none") for name, text in rows.items()]


def _state(copy: dict[str, Any]) -> str:
    if not copy["usable"]:
        return str(copy["reason"])
    tested = f"smoke test {SMOKE_TEXT[copy['smoke']]}" if copy["smoke"] else "not installed yet"
    return f"version {copy['version']}, {tested}"
