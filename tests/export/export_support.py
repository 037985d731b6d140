"""What the tests of exports share."""

import json
import shlex

from support.children import COMMAND, finish, start
from support.libraries import library_files

PROGRAM = """#include <demo.h>
#include <extdeps/op_abi.h>
#include <stdio.h>
#ifndef GREETING
#define GREETING ""
#endif
int main() { printf("%d %d%s", demo_answer(), EXTDEPS_ABI_VERSION, GREETING); }
"""
OUTPUT = "42 1"

ODD_NAME = "a b,'c' \"d\" $(touch ran) `touch ran` ${e} $<f> #g \\h [i é漢"
ODD_TEXT = "a b,'c' \"d\" $(touch ran) ${e} $<f> #g \\h [i; @j@"


def attempt(script, **options):
    """Runs a shell script, in which `extdeps` is this checkout's."""
    prelude = f'set -e\nextdeps() {{ {shlex.join(COMMAND)} "$@"; }}\n'
    return finish(start(["sh", "-c", prelude + script], **options))


def shell(script, **options):
    result = attempt(script, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def greet(recipes, text):
    """Makes the recipe's flags define GREETING, which the program prints."""
    cflags = [f"-DGREETING={json.dumps(text)}"]
    provides = {"headers": ["demo.h"], "libraries": ["demo"], "cflags": cflags}
    recipes.write(provides=provides)


def write_upper(recipes):
    """A recipe, of version 2.5, that needs demo."""
    variant = recipes.variant("upper", "2.5", library_files("upper", "2.5", answer=7))
    recipes.write("upper", [variant], needs=["demo"])


def recorded_uses(store):
    """The names of the libraries that each export of the store points at."""
    lists = [json.loads(path.read_text()) for path in store.glob("exports-v1/*/uses.json")]
    assert all((store / entry / "receipt.json").is_file() for uses in lists for entry in uses)
    return sorted([entry.split("/")[1].split("-")[0] for entry in uses] for uses in lists)
