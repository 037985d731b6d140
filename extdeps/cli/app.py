"""The command group. Each command imports what does its work when it runs, so --help is quick."""

from importlib import import_module

import click

from extdeps import __version__
from extdeps.cli.common import verbosity_options
from extdeps.errors import suggest

# Each command, with its module.
_GROUPS = {
    "Everyday commands": {
        "add": "projects",
        "sync": "sync",
        "remove": "libraries",
        "install": "install",
        "run": "exports",
        **dict.fromkeys(("search", "list", "info"), "libraries"),
        "lock": "projects",
    },
    "Building and shipping": {
        **dict.fromkeys(("flags", "env", "sbom"), "exports"),
        **dict.fromkeys(("build", "fetch", "new"), "projects"),
    },
    "Maintenance": {"doctor": "maintenance", "verify": "libraries", "gc": "maintenance"},
}
_MODULES = {name: module for group in _GROUPS.values() for name, module in group.items()}
# Other tools' words. By its spelling, `uninstall` would be taken for `install`.
_MEANT = {"uninstall": "remove", "rm": "remove", "show": "info", "upgrade": "lock --upgrade"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for title, names in _GROUPS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{command.name:{width}}", command.short_help or "") for command in commands]
                )
        click.Command.format_options(self, ctx, formatter)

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
            meant = _MEANT.get(args[0])
            hint = f"Did you mean '{meant}'?" if meant else suggest(args[0], _MODULES)
            ctx.fail(f"No such command '{args[0]}'. {hint}")
        return super().resolve_command(ctx, args)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="extdeps %(version)s")
@verbosity_options
def app() -> None:
    """Gets native libraries onto this machine, checked and ready to use.

    A SPEC is a recipe (mkl, mkl==2.2.0, ./my-recipe), or any package of conda-forge or pip's index
    (conda:fftw, pypi:scipy-openblas32).
    """
