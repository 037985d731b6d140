"""Puts what prebuild.py has compiled into the wheel. Only `make wheel` turns it on."""

import os
import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Prebuilt(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_28_{platform.machine()}"
        build_data["force_include"][os.environ["PREBUILT"]] = "extdeps/prebuilt"
