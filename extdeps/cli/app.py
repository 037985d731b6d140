"""The command group. Each command imports what does its work when it runs, so --help is quick."""

from importlib import import_module

import click

from extdeps import __version__
from extdeps.cli.common import verbosity_options
from extdeps.errors import suggest

_MODULES = {
    "install": "install",
    **dict.fromkeys(("list", "search", "info", "verify", "remove"), "libraries"),
    "doctor": "maintenance",
    **dict.fromkeys(("flags", "env", "run", "sbom"), "exports"),
    **dict.fromkeys(("build", "add", "lock", "fetch", "new"), "projects"),
    "gc": "maintenance",
}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = import_module(f"extdeps.cli.{_MODULES[cmd_name]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # click suggests only among commands that are already imported.
        if not (args[0] in _MODULES or args[0].startswith("-") or ctx.resilient_parsing):
            ctx.fail(f"No such command '{args[0]}'. {suggest(args[0], _MODULES)}")
        return super().resolve_command(ctx, args)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="extdeps %(version)s")
@verbosity_options
def app() -> None:
    """Gets native libraries onto this machine, checked and ready to use.

    A SPEC is a recipe (mkl, mkl==2.2.0, ./my-recipe), or any package of conda-forge or pip's index
    (conda:fftw, pypi:scipy-openblas32).
    """
