"""What a release stored opens in this one, and programs that were written against it still run.

Each release is installed from this repository's history, and makes its files with the network.
The working tree then uses them offline.
"""

import json
import shutil

import pytest
from support import demo_ops
from support.children import read_only
from support.libraries import Recipes, detection, library_files, write_tree
from support.releases import Release, libraries_in

pytestmark = pytest.mark.packaging

RELEASES = ["e7e54b9", "b303ad3"]
PROGRAM = """
import sys, extdeps, numpy as np
a = np.arange(4, dtype="f4").reshape(2, 2)
print(extdeps.load("mkl", lock=True).matmul(a, a).tolist())
print(extdeps.load("demo").add(np.arange(2, dtype="i4")))
print(extdeps.load("found").library.cdll.found_answer())
print(extdeps.compile_custom_ops(sys.argv[1], needs=["mkl"]).gram(a).tolist())
print(extdeps.code((1,), "int32", cpu_src="@out(0) = 7;"))
"""


class Project(Release):
    """The project, store, lock file, mirror and descriptors that a release made."""

    def __init__(self, commit, tmp_path_factory):
        super().__init__(commit, tmp_path_factory)
        recipes = Recipes(self.folder / "recipes")
        recipes.write(files=demo_ops.FILES)
        recipes.write("found", variants=[], detect=detection("found"))
        self.settings |= {
            "EXTDEPS_RECIPES": recipes.folder,
            "CMAKE_PREFIX_PATH": write_tree(self.folder / "prefix", library_files("found")),
        }
        self.write_project("mkl", "demo", "found")
        self.command("lock", **self.old)
        self.command("fetch", "--dest", "mirror", **self.old)
        self.command("install", EXTDEPS_MIRROR=self.folder / "mirror", **self.old)
        self.printed = self.program(EXTDEPS_RECORD="kernels.json", **self.old)
        self.reports = {words: self.command(*words, "--json", **self.old) for words in REPORTS}
        shutil.rmtree(recipes.archives)

    def program(self, **settings):
        return self.run("-c", PROGRAM, self.source / "examples/gram", **settings)


REPORTS = [("list",), ("info", "mkl"), ("verify",), ("gc", "--dry-run"), ("install", "demo")]


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    return Project(request.param, tmp_path_factory)


def keys_of(data, path=""):
    if isinstance(data, dict):
        return {key for name in data for key in keys_of(data[name], f"{path}.{name}")}
    if isinstance(data, list):
        return {path, *(key for item in data for key in keys_of(item, path))}
    return {path}


def test_its_store_lock_file_and_examples(release, tmp_path):
    settings = release.copy_of_store(tmp_path)
    before = libraries_in(settings["EXTDEPS_HOME"])
    locked = (release.folder / "extdeps.lock").read_bytes()
    assert json.loads(release.command("gc", "--json", **settings))["spared"] == []
    assert release.program(**settings) == release.printed
    for words, report in release.reports.items():
        now = release.command(*words, "--json", **settings)
        assert words[0] == "gc" or keys_of(json.loads(report)) <= keys_of(json.loads(now)), words
    for script in release.source.glob("examples/*.py"):
        if not script.name.startswith("train_"):  # those need a framework
            assert "as NumPy does" in release.run(script, **settings)
    release.command("lock", **settings)
    assert (release.folder / "extdeps.lock").read_bytes() == locked
    assert libraries_in(settings["EXTDEPS_HOME"]) == before


def test_its_mirror_and_descriptors_fill_an_empty_store(release, tmp_path):
    settings = {"EXTDEPS_HOME": tmp_path, "EXTDEPS_OFFLINE": 1}
    release.command("install", EXTDEPS_MIRROR=release.folder / "mirror", **settings)
    release.command("build", "kernels.json", **settings)
    assert release.program(EXTDEPS_NO_COMPILE=1, **settings) == release.printed


def test_where_nothing_can_be_compiled_its_code_runs_or_the_step_is_named(release, tmp_path):
    """Its builds serve as they are for as long as the interfaces to them have not changed."""
    settings = release.copy_of_store(tmp_path)
    calls = {
        "load('mkl').matmul(*[numpy.full((1, 1), 3, 'f4')] * 2)": "[[9.]]\n",
        "code((1,), 'int32', cpu_src='@out(0) = 7;')": "[7]\n",
    }
    for call, printed in calls.items():
        program = f"import extdeps, numpy; print(extdeps.{call})"
        with read_only(settings["EXTDEPS_HOME"]):
            closed = release.attempt("-c", program, unprivileged=True, **settings)
        for result in (closed, release.attempt("-c", program, EXTDEPS_NO_COMPILE=1, **settings)):
            if (result.returncode, result.stdout) != (0, printed):
                assert "another release of extdeps built the store" in result.stderr
                assert "`extdeps install NAME` and `extdeps build kernels.json`" in result.stderr
    release.command("install", **settings)
    release.command("build", "kernels.json", **settings)
    assert release.program(EXTDEPS_NO_COMPILE=1, **settings) == release.printed
