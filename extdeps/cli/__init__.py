"""The `extdeps` command: the only code that prints or exits."""


def main() -> None:
    import gc
    import io
    import os
    import sys

    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed; and no file of ours must get its number
            setattr(sys, name, open(os.devnull, "w", errors="replace"))  # noqa: SIM115
    if sys.argv[1:2] == ["install"]:
        # CI runs it when all is installed already, and importing click would take most of the time.
        from extdeps.loading.warm_call import WarmCall

        if saved := WarmCall("command", sys.argv[1:]).recall():
            sys.stderr.writelines(saved["lines"])
            return
    gc.set_threshold(20_000)  # at the usual one, collecting takes a tenth of the imports' time
    from extdeps.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A path need not be valid text, and an old locale cannot show every summary.
        is_utf8 = sys.stdout.encoding == "utf-8"
        sys.stdout.reconfigure(errors="surrogateescape" if is_utf8 else "backslashreplace")
    app(prog_name="extdeps", obj=sys.argv[1:])
