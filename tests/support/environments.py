"""A virtual environment without extdeps, and native Python packages to put into it."""

import importlib.util
import os
import subprocess
import sys
import sysconfig
import textwrap
from pathlib import Path

from support.archives import File, Symlink
from support.children import run_cli
from support.libraries import shared_object, write_tree

_EXTENSION = """
#define Py_LIMITED_API 0x03090000
#include <Python.h>
%(declarations)s
static PyObject* answer(PyObject*, PyObject*) { return PyLong_FromLong(%(expression)s); }
static PyMethodDef methods[] = {{"answer", answer, METH_NOARGS}, {}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", 0, -1, methods};
PyMODINIT_FUNC PyInit_native() { return PyModule_Create(&module); }
"""


def library(soname, source, *flags, needs=()):
    """The files of a prefix. `needs` are those of the libraries that it is linked with."""
    data = shared_object(
        source, soname, "-Wl,-rpath,$ORIGIN", *flags, *_links(needs), beside=_beside(needs)
    )
    plain = soname.partition(".so")[0] + ".so"
    return {f"lib/{soname}": File(data, 0o755), f"lib/{plain}": Symlink(soname)}


def extension(expression, declarations, *flags, needs=()):
    """The module `native`, whose `answer()` gives the C expression."""
    source = _EXTENSION % {"declarations": declarations, "expression": expression}
    flags = f"-I{sysconfig.get_path('include')}", *flags, *_links(needs)
    return shared_object(source, "", *flags, beside=_beside(needs))


def _beside(needs):
    files = (item for files in needs for item in files.items())
    return tuple((Path(path).name, file.data) for path, file in files if isinstance(file, File))


def _links(needs):
    return "-L.", "-Wl,--no-as-needed", *(f"-l:{name}" for name, _ in _beside(needs)), "-lc"


class Environment:
    def __init__(self, folder, python=sys.executable):
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        self.folder, self.python = folder, folder / "bin/python"
        [self.site] = folder.glob("lib/python*/site-packages")
        self.machine = folder.parent / "machine"
        """Its lib and bin stand for the machine's own."""

    def install(self, name, files):
        """As pip would."""
        info = f"{name}-1.0.dist-info"
        record = "".join(f"{path},,\n" for path in files)
        about = {f"{info}/METADATA": f"Name: {name}\nVersion: 1.0\n", f"{info}/RECORD": record}
        write_tree(self.site, files | about)

    def install_cffi(self):
        for name in ("cffi", "_cffi_backend", "pycparser"):
            path = Path(importlib.util.find_spec(name).origin)
            path = path.parent if path.name == "__init__.py" else path
            (self.site / path.name).symlink_to(path)

    @property
    def variables(self):
        path = f"{self.machine}/bin:{os.defpath}"
        return {"PATH": path, "LD_LIBRARY_PATH": f"{self.machine}/lib"}

    def sync(self, *arguments):
        """As on a machine without a compiler, which also spares the smoke tests."""
        result = run_cli("sync", "--python", self.folder, *arguments, env={"EXTDEPS_NO_COMPILE": 1})
        assert result.returncode == 0, result.stderr
        return result

    def start(self, code, *options):
        command = [self.python, *options, "-c", textwrap.dedent(code)]
        return subprocess.run(command, env=self.variables, cwd="/", capture_output=True, text=True)

    def run(self, code, *options):
        """What it prints, from another folder and with none of our variables."""
        result = self.start(code, *options)
        assert (result.returncode, result.stderr) == (0, ""), result.stderr
        return result.stdout.strip()
