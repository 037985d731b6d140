"""The environment variables that steer extdeps."""

from __future__ import annotations

import os

from extdeps.errors import SettingsError
from extdeps.facts import fact

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

EXPORTS, LOADS = "exports-v1", "loads-v1"
added_bases: list[str] = []
"""What `add_base_store` was given."""
_COMPILERS_PATHS = {"CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "LIBRARY_PATH"}
_SWITCH_VALUES = {
    **dict.fromkeys(("1", "true", "yes", "on"), True),
    **dict.fromkeys(("0", "false", "no", "off"), False),
}


class Settings:
    """A snapshot of the environment. An empty variable counts as unset."""

    def __init__(
        self, environ: Mapping[str, str] | None = None, keep_exports: bool = False
    ) -> None:
        self.environ = dict(os.environ if environ is None else environ)
        # What `extdeps env` added is for other builds. Ours must be the same with and without it.
        for name, value in list(self.environ.items()) if not keep_exports else ():
            if f"/{EXPORTS}/" in value and not name.startswith("EXTDEPS_") and name != "PATH":
                joint = separator_of(name)
                items = (item for item in value.split(joint) if f"/{EXPORTS}/" not in item)
                self.environ[name] = joint.join(items)
        for name in () if keep_exports else self.environ.keys() & _COMPILERS_PATHS:
            folders = self.environ[name].split(":")  # compilers run in another folder
            self.environ[name] = ":".join(map(_from_here, folders))
        # Read now, so that a bad value is refused at once.
        self.offline = self.switch("EXTDEPS_OFFLINE")
        self.switch("EXTDEPS_NO_COMPILE")
        self.debug = self.switch("EXTDEPS_DEBUG")
        self.compile_all = self.switch("EXTDEPS_COMPILE_ALL")

    @property
    def no_compile(self) -> bool:
        return self.switch("EXTDEPS_NO_COMPILE")

    @fact
    def text(self, name: str) -> str:
        return self.environ.get(name, "").strip()

    @fact
    def is_set(self, name: str) -> bool:
        """For a value that may hold a secret, which a load record must not depend on."""
        return bool(self.text(name))

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.text(name)
        if not value:
            return default
        if value.lower() not in _SWITCH_VALUES:
            raise SettingsError(
                f"{name} is '{value}', which is neither on nor off",
                "Use 1, true, yes or on; or 0, false, no or off.",
            )
        return _SWITCH_VALUES[value.lower()]

    def number(self, name: str, default: int) -> int:
        value = self.text(name)
        if not value:
            return default
        if not (value.isdecimal() and len(value) < 10 and int(value) > 0):
            raise SettingsError(f"{name} is '{value}'", "Set it to a whole number above 0.")
        return int(value)

    def words(self, name: str) -> list[str]:
        """The value split as a shell would split it."""
        if not self.text(name):
            return []
        import shlex

        try:
            return shlex.split(self.text(name))
        except ValueError as error:
            raise SettingsError(
                f"{name} cannot be split into words: {error}", "Check its quotes."
            ) from None

    def path(self, name: str) -> str:
        value = self.text(name)
        return absolute(value) if value else ""

    def location(self, name: str) -> str:
        """A URL, path or name. A mistyped URL is refused, or its login would be shown as a path."""
        value = self.text(name)
        has_login = ":" in value.rpartition("@")[0]
        is_url = value.partition("://")[0].isalnum() and "://" in value
        if (has_login or "?" in value) and not (is_url or os.path.exists(absolute(value))):
            raise SettingsError(f"{name} is neither a URL nor a folder", "Start it with https://.")
        return value

    def paths(self, name: str) -> list[str]:
        # An empty element means the current folder to a shell, but never to us.
        parts = (part.strip() for part in self.text(name).split(os.pathsep))
        return [absolute(part) for part in parts if part]

    @property
    def home(self) -> str:
        """The store's folder."""
        value = self.text("EXTDEPS_HOME")
        if os.path.expanduser(value).startswith("~"):
            raise SettingsError(
                f"EXTDEPS_HOME is '{value}', but that user has no home folder",
                "Write the folder's whole path.",
            )
        if not (folder := absolute(value) if value else user_folder("cache", "extdeps")):
            raise SettingsError(
                "there is no place for the store: this user has no home folder",
                "Set EXTDEPS_HOME to a folder that you can write to.",
            )
        return folder

    @property
    def usual_home(self) -> str:
        """Where `home` is likely to be, told without platformdirs, which is slow to import."""
        cache = self.environ.get("XDG_CACHE_HOME") or "~/.cache"
        return absolute(self.text("EXTDEPS_HOME") or f"{cache}/extdeps")

    @property
    def mirror(self) -> str:
        """A base URL, an absolute folder, or empty."""
        value = self.location("EXTDEPS_MIRROR")
        return value if "://" in value else self.path("EXTDEPS_MIRROR")


def user_folder(kind: str, program: str) -> str:
    """A program's `cache` or `config` folder. Empty for a user without a home."""
    import platformdirs  # it is slow to import, and EXTDEPS_HOME makes it needless

    try:
        return str(getattr(platformdirs.PlatformDirs(program), f"user_{kind}_dir"))
    except RuntimeError:
        return ""


def current_folder() -> str:
    """Empty if it has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def _from_here(path: str) -> str:
    return path if path.lstrip()[:1] in ("", "/", "~") else os.path.join(current_folder(), path)


def separator_of(variable: str) -> str:
    return " " if variable.endswith("FLAGS") else ":"


@fact
def absolute(path: str) -> str:
    """A path as a person typed it, made absolute."""
    return os.path.abspath(os.path.expanduser(path))
