"""A tiny native library: as files, as a tree on the machine, and as a recipe.

The library NAME has the header NAME.h, which defines NAME_VERSION, and `int NAME_answer()`.
"""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

import tomli_w

from support.archives import File, Symlink, digests, pack

ANSWER = 42


@cache
def shared_object(source, soname, *flags, beside=()):
    """The bytes of a shared library. `beside` holds (name, bytes) of files that `flags` name."""
    with tempfile.TemporaryDirectory() as folder:
        write_tree(folder, {"source.cc": source, **dict(beside)})
        naming = [f"-Wl,-soname,{soname}"] if soname else []
        command = ["g++", "-shared", "-fPIC", "-nostdlib", "source.cc", *naming, *flags]
        subprocess.run([*command, "-o", "output"], cwd=folder, check=True)
        return Path(folder, "output").read_bytes()


def header_text(name="demo", version="1.0"):
    return f'#define {name.upper()}_VERSION "{version}"\nextern "C" int {name}_answer();\n'


def source_text(name="demo", answer=ANSWER):
    return f'extern "C" int {name}_answer() {{ return {answer}; }}\n'


def smoke_text(name="demo"):
    """Passes for any answer above 0."""
    return f"#include <{name}.h>\nint main() {{ return {name}_answer() > 0 ? 0 : 3; }}\n"


def library_files(name="demo", version="1.0", answer=ANSWER, lib="lib", include="include"):
    """The files of a prefix, in the form that `pack` and `write_tree` take."""
    soname = f"lib{name}.so.1"
    return {
        f"{include}/{name}.h": header_text(name, version),
        f"{lib}/{soname}": File(shared_object(source_text(name, answer), soname), 0o755),
        f"{lib}/lib{name}.so": Symlink(soname),
    }


def write_tree(folder, files):
    """Writes text, bytes, Files and Symlinks under `folder`, and returns it as a Path."""
    for name, entry in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if isinstance(entry, Symlink):
            path.symlink_to(entry.target)
        elif isinstance(entry, File):
            path.write_bytes(entry.data)
            path.chmod(entry.mode)
        else:
            path.write_bytes(entry.encode() if isinstance(entry, str) else entry)
    return Path(folder)


def detection(name="demo", **keys):
    """A recipe's `detect` table, which reads the version from the header."""
    return {"version": {"header": f"{name}.h", "macros": [f"{name.upper()}_VERSION"]}, **keys}


class Recipes:
    """Writes recipes into `folder`, fit for EXTDEPS_RECIPES, and their archives beside it."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.archives = self.folder.with_name(f"{self.folder.name}-archives")
        self.folder.mkdir(parents=True)
        self.archives.mkdir()

    def variant(self, name="demo", version="1.0", files=None, server=None, pins=(), **keys):
        """A `variant` table whose tar holds `files`, at a file:// URL or on a loopback `server`.

        `pins` changes the keys of its archive, and `keys` its own.
        """
        files = library_files(name, version) if files is None else files
        data = pack({f"{name}-{version}/{path}": entry for path, entry in files.items()})
        path = self.archives / f"{name}-{version}.tar.gz"
        path.write_bytes(data)
        url = server.serve(f"/{path.name}", data) if server else path.as_uri()
        archive = {"urls": [url], **digests(data), **dict(pins)}
        return {"version": version, "archive": [archive], **keys}

    def write(self, name="demo", variants=None, smoke=None, gpu=False, files=(), **keys):
        """Writes a recipe, and returns its folder. With `variants=[]` it can only be found.

        `smoke` is the program's text, `files` are more files of the folder, such as ops/, and
        `keys` are top-level keys.
        """
        table = {
            "schema": 1,
            "name": name,
            "summary": f"The {name} library",
            "license": "MIT",
            "provides": {"headers": [f"{name}.h"], "libraries": [name]},
            "smoke": {"source": "smoke.cc", "gpu": gpu},
            "variant": [self.variant(name)] if variants is None else variants,
            **keys,
        }
        own = {"recipe.toml": tomli_w.dumps(table), "smoke.cc": smoke or smoke_text(name)}
        return write_tree(self.folder / name, {**own, **dict(files)})
