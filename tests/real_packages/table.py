"""The cases of cases.toml."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).parent
SOURCES = HERE / "sources"


@dataclass(frozen=True)
class Case:
    name: str
    needs: list[str]
    """SPECs with a pinned series, all from conda-forge or all from pip's index."""
    source: str = ""
    """Its file in `sources`, if that is not named after the case."""
    pkg_config: str = ""
    flags: str = ""
    """The program is built with what pkg-config says of those names, and with these flags."""
    compiler: str = ""
    """The package's own, which needs no flags."""
    standard: str = ""
    """For headers that need a later C++ than the compiler's default."""
    launcher: str = ""
    """The package's command that starts the program, or Python."""
    variables: dict[str, str] = field(default_factory=dict)
    """Set for every way alike."""
    wheel_folder: str = ""
    """Where pip puts a wheel's `include` and `lib`."""
    ci: bool = False

    @property
    def path(self):
        if self.source:
            return SOURCES / self.source
        [found] = SOURCES.glob(f"{self.name}.c*")
        return found

    @property
    def standard_flags(self):
        return f"-std={self.standard}" if self.standard else ""


CASES = {
    name: Case(name, **keys)
    for name, keys in tomllib.loads((HERE / "cases.toml").read_text()).items()
}
