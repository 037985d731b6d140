import subprocess

import pytest
from support.libraries import Recipes, write_tree


@pytest.fixture(scope="session")
def c_library(tmp_path_factory):
    """Compiles a library with one binary for each of `sources`, and returns its recipe.

    Its header is NAME.h, and `files` lie beside the sources.
    """

    def build(name, header, sources, flags=(), files=()):
        folder = tmp_path_factory.mktemp(name)
        prefix = write_tree(folder / "prefix", {f"include/{name}.h": header, "lib/x": ""})
        write_tree(folder, dict(files))
        binaries = [f"{name}{at or ''}" for at in range(len(sources))]
        for binary, source in zip(binaries, sources, strict=True):
            command = ["gcc", "-shared", "-fPIC", "-w", "-Wno-psabi", "-pthread", "-xc", "-"]
            command += [f"-I{prefix}/include", "-o", prefix / f"lib/lib{binary}.so"]
            subprocess.run([*command, *flags], input=source, text=True, cwd=folder, check=True)
            flags = ()
        keys = {
            "detect": {"prefixes": [str(prefix)]},
            "provides": {"headers": [f"{name}.h"], "libraries": binaries},
        }
        return Recipes(folder / "recipes").write(name, [], "int main() {}", **keys)

    return build
