"""Handing an environment to the later steps of a GitHub Actions job."""

import os
from collections.abc import Sequence
from contextlib import ExitStack

from extdeps.errors import ExportError, SettingsError
from extdeps.export.environment import Environment
from extdeps.export.text import Format
from extdeps.settings import Settings
from extdeps.toolchain.flags import unique

# A line break would start another variable. The runner reads the files as UTF-8.
_LINE = Format("$GITHUB_ENV or $GITHUB_PATH", "[\n\r\ud800-\udfff]")


class GithubFiles:
    """Refuses what it can at once, before anything is installed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        for name in ("GITHUB_ENV", "GITHUB_PATH"):
            if not settings.text(name):
                raise SettingsError(
                    f"--github appends to the file that {name} names, and it is not set",
                    'Outside GitHub Actions, use eval "$(extdeps env ...)".',
                )
        lists = (self._old(name) for name in ("PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH"))
        _LINE.check([settings.home, *(folder for folders in lists for folder in folders)])

    def append(self, environment: Environment) -> None:
        lists = dict(environment.prepended)
        programs = lists.pop("PATH", [])
        values = {name: ":".join(unique([*new, *self._old(name)])) for name, new in lists.items()}
        variables = [f"{name}={value}" for name, value in (environment.values | values).items()]
        _LINE.check([*variables, *programs])
        # The runner puts each line in front of those before it.
        self._write({"GITHUB_ENV": variables, "GITHUB_PATH": programs[::-1]})

    def _old(self, name: str) -> list[str]:
        return [folder for folder in self._settings.environ.get(name, "").split(":") if folder]

    def _write(self, lines_by_file: dict[str, Sequence[str]]) -> None:
        try:
            with ExitStack() as stack:
                # Both are opened first, so that neither changes if the other cannot.
                paths = (self._settings.environ[name] for name in lines_by_file)
                files = [stack.enter_context(open(path, "ab+")) for path in paths]
                for file, lines in zip(files, lines_by_file.values(), strict=True):
                    last = os.pread(file.fileno(), 1, max(file.tell() - 1, 0))
                    start = "\n" if lines and last not in (b"", b"\n") else ""
                    file.write((start + "".join(f"{line}\n" for line in lines)).encode())
        except OSError as error:
            raise ExportError(
                f"cannot append to $GITHUB_ENV and $GITHUB_PATH: {error}",
                "Check that both name files that this step may write.",
            ) from None
