"""The `extdeps` command: the only code that prints or exits."""


def main() -> None:
    from extdeps.cli.app import app

    app(prog_name="extdeps")
