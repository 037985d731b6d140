"""The table of what well-known Python packages need from the machine, and which SPECs have that."""

import os
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from extdeps import records
from extdeps.recipe.catalogue import SHIPPED

TABLE_FILE = os.path.join(SHIPPED, "python-packages.toml")


class PythonPackage(NamedTuple):
    """The table's own header explains the keys."""

    specs: tuple[str, ...]
    module: str = ""
    opens: tuple[str, ...] = ()
    runs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()


class PythonPackages(NamedTuple):
    schema: int
    libraries: Mapping[str, str]
    packages: Mapping[str, PythonPackage]


@cache
def python_packages() -> PythonPackages:
    table = records.read_document(PythonPackages, TABLE_FILE, "TOML", 1)
    packages = {
        name: row._replace(module=row.module or name.replace("-", "_"))
        for name, row in table.packages.items()
    }
    return table._replace(packages=packages)
