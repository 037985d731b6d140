"""The `extdeps` command: the only code that prints or exits."""


def main() -> None:
    import atexit
    import gc
    import io
    import os
    import sys

    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed; and no file of ours must get its number
            setattr(sys, name, open(os.devnull, "w", errors="replace"))  # noqa: SIM115
    if sys.argv[1:2] == ["install"] and _repeat_install(sys.argv[1:]):
        return
    gc.set_threshold(20_000)  # at the usual one, collecting takes a tenth of the imports' time
    atexit.register(gc.freeze)  # and the collections at exit take as long again
    from extdeps.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A path need not be valid text, and an old locale cannot show every summary.
        is_utf8 = sys.stdout.encoding == "utf-8"
        sys.stdout.reconfigure(errors="surrogateescape" if is_utf8 else "backslashreplace")
    app(prog_name="extdeps", obj=sys.argv[1:])


def _repeat_install(words: list[str]) -> bool:
    """CI runs it when all is installed already, and importing click would take most of the time."""
    import sys

    from extdeps.errors import Error
    from extdeps.loading.warm_call import WarmCall

    try:
        saved = WarmCall("command", words).recall()
    except (Error, OSError):  # which the command reports
        return False
    if saved:
        sys.stderr.writelines(saved["lines"])
    return bool(saved)
