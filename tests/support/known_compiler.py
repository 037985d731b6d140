"""Asking the machine's g++ about itself once, and not again for each of a thousand stores."""

import os
import tempfile
from functools import cache

from extdeps.build import compiler
from extdeps.build.toolchain import Toolchain
from extdeps.settings import Settings
from extdeps.store.layout import Store

_ask = compiler._probe
_READ_BY_GCC = "PATH", "LD_", "CPATH", "CPLUS_", "LIBRARY_", "COMPILER_", "GCC_", "EXTDEPS_COMPILE"
_FIRST_ENVIRON = {name: text for name, text in os.environ.items() if not name.startswith("EXTDEPS")}


def _question(toolchain):
    variables = toolchain.settings.environ.items()
    return toolchain.cxx, {item for item in variables if item[0].startswith(_READ_BY_GCC)}


@cache
def _usual():
    with tempfile.TemporaryDirectory() as folder:
        toolchain = Toolchain(Settings(_FIRST_ENVIRON), Store(folder))
        return _question(toolchain), _ask(toolchain, folder)


def remember_compiler(set_attribute):
    """Any other compiler, and the same one under other variables, is really asked."""
    question, answer = _usual()

    def probe(toolchain, folder):
        return answer if _question(toolchain) == question else _ask(toolchain, folder)

    set_attribute(compiler, "_probe", probe)
