import json
import subprocess
import sys

import pytest
from support.children import run_cli

import extdeps

WATCH = """
import json, os, sys
events = []
def watch(event, arguments):
    writes = event == "open" and (arguments[2] or 0) & (os.O_WRONLY | os.O_RDWR)
    if writes or event.startswith(("subprocess.", "socket.", "os.mkdir", "os.fork", "os.posix_")):
        events.append([event, str(arguments[0])])
sys.dont_write_bytecode = True
sys.addaudithook(watch)
{}
print(json.dumps([events, sorted(sys.modules)]))
"""
HEAVY = {"click", "rich", "requests", "torch", "subprocess", "elftools", "packaging"}


def watch(program):
    output = subprocess.check_output([sys.executable, "-c", WATCH.format(program)], text=True)
    events, modules = json.loads(output)
    return events, set(modules)


def test_importing_does_nothing():
    events, modules = watch("import extdeps")
    assert events == []
    assert not modules & {*HEAVY, "numpy"}


def test_a_warm_load_starts_no_process_and_writes_nothing():
    extdeps.install("mkl")
    events, modules = watch(
        "import extdeps, numpy\n"
        "a = numpy.eye(3, dtype='f4')\n"
        "assert (extdeps.load('mkl', install=False).matmul(a, a) == a).all()\n"
        "extdeps.load('mkl')"
    )
    assert events == []
    assert not modules & HEAVY


MATMUL = "a = numpy.eye(3, dtype='f4'); assert (extdeps.load('mkl').matmul(a, a) == a).all()"
COMMAND = "import sys; sys.argv[1:] = ['install', 'mkl']; from extdeps.cli import main; main()"
SLOW = {"typing", "re", "json", "hashlib", "threading", "pathlib", "platformdirs", "click"}


@pytest.mark.parametrize(
    ("peer", "program", "budget"),
    [
        ("import ctypes", "extdeps.load('conda:zstd').library.cdll.ZSTD_versionNumber()", 26),
        ("import ctypes", "assert extdeps.bind('conda:zstd').ZSTD_compressBound(5) > 5", 50),
        ("import ctypes, numpy", MATMUL, 36),
        ("import ctypes", COMMAND, 24),
    ],
    ids=["package", "binding", "ops", "command"],
)
def test_the_modules_that_a_warm_process_imports_are_within_budget(
    peer, program, budget, shared_store, tmp_path, monkeypatch
):
    """The store is in its default place, which platformdirs is asked for only the first time."""
    (tmp_path / "extdeps").symlink_to(shared_store)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("EXTDEPS_HOME")
    listing = "import sys; print(*sys.modules)"

    def modules(code):
        command = [sys.executable, "-c", f"{peer}\n{code}\n{listing}"]
        return set(subprocess.check_output(command, text=True).split())

    bare = modules("")
    # Another worker's test may change the shared store between two runs.
    runs = (modules(f"import extdeps\n{program}") - bare for _ in range(4))
    assert any(len(added) <= budget and not added & SLOW for added in runs)


def test_a_warm_install_says_what_the_first_said():
    for option, said in (
        [[], f"mkl {extdeps.install('mkl').version} is ready (download)\n"],
        [["-q"], ""],
    ):
        run_cli("install", "mkl", *option)
        again = run_cli("install", "mkl", *option)
        assert (again.returncode, again.stdout, again.stderr) == (0, "", said)
