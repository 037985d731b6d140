"""The load record of a whole call, and the repeating of one in a process."""

import builtins
import os
import pickle
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import demo_ops
from support.children import run_cli, run_python
from support.libraries import library_files

import extdeps
from extdeps import facts
from extdeps.loading import warm_call

READERS = {os: ("stat", "lstat", "listdir", "scandir", "access", "readlink", "getcwd")}
READERS[builtins] = ("open",)


def unwatched_reads(call, monkeypatch):
    """The functions that read the file system in a rehearsal, where no fact stands for that."""
    found = set()

    def watched(read):
        def reader(*arguments, **keywords):
            watch = facts.active_watch()
            noted = {question[1:] for question in watch._known} if watch else ()
            if facts.rehearsal() and not watch._depth and arguments[:1] not in noted:
                frame = sys._getframe(1)
                while "extdeps" not in frame.f_globals["__name__"]:
                    frame = frame.f_back
                found.add(frame.f_code.co_qualname.partition(".<")[0])
            return read(*arguments, **keywords)

        return reader

    for owner, names in READERS.items():
        for name in names:
            monkeypatch.setattr(owner, name, watched(getattr(owner, name)))
    monkeypatch.setattr(warm_call, "_repeated", {})
    monkeypatch.setattr(warm_call, "holding_record", lambda *arguments: None)
    call()
    monkeypatch.undo()
    return found


@pytest.fixture
def with_mkl(shared_store, monkeypatch):
    monkeypatch.setenv("EXTDEPS_HOME", str(shared_store))


@pytest.mark.usefixtures("with_mkl")
@pytest.mark.parametrize("function", [extdeps.load, extdeps.bind])
def test_all_that_a_record_rests_on_is_read_through_facts(function):
    function("mkl")
    with pytest.MonkeyPatch.context() as patch:
        found = unwatched_reads(lambda: function("mkl"), patch)
    # These read records, or what lies in an entry and so never changes.
    harmless = {"read_records", "_versions_of", "write_record", "write_atomically", "write_answer"}
    assert "read_records" in found and found - harmless <= {"lease", "_hold", "Library.own_flags"}


@pytest.mark.usefixtures("with_mkl")
def test_ops_from_a_record_are_the_same_ops(tmp_path):
    run_python("extdeps.install('mkl')")
    program = """
        import pickle, numpy
        ops = extdeps.load("mkl", offline=True)
        assert "extdeps.session" not in sys.modules
        with open(sys.argv[1], "wb") as file:
            pickle.dump((ops, ops.matmul), file)
        assert extdeps.load("mkl", offline=True).matmul is ops.matmul
        assert extdeps.load("mkl ", offline=True).matmul is ops.matmul  # by the long way
        print(ops.matmul.key, ops.library.cflags, ops.library.smoke)
    """
    printed = run_python(program, tmp_path / "ops.pickle")
    own = extdeps.load("mkl ", offline=True)
    assert printed == f"{own.matmul.key} {own.library.cflags} ran"
    ops, op = pickle.loads((tmp_path / "ops.pickle").read_bytes())
    assert ops.matmul is op is own.matmul
    assert op(np.eye(2, dtype="f4"), np.ones((2, 2), "f4")).sum() == 4


def load_until_repeated(spec):
    """A call is not repeated until its files are older than the file system's tick."""
    warm_call._repeated.clear()
    while extdeps.load(spec) and not warm_call._repeated:
        time.sleep(0.01)


@pytest.mark.parametrize("change", ["recipe", "variable", "removal", "damage", "folder"])
def test_a_second_load_notices(change, recipes, tmp_path, monkeypatch):
    name = f"second{change}"
    folder = recipes.write(name, [recipes.variant(name, files=library_files(name))])
    monkeypatch.chdir(folder.parent)
    load_until_repeated(spec := f"./{name}")
    if change == "recipe":
        with open(folder / "recipe.toml", "a") as file:
            file.write("wrong =")
    elif change == "variable":
        monkeypatch.setenv(f"EXTDEPS_{name.upper()}_ROOT", str(tmp_path / "nowhere"))
    elif change == "removal":
        Path(extdeps.load(spec).library.entry, "receipt.json").unlink()
    elif change == "damage":
        Path(extdeps.load(spec).library.root, f"include/{name}.h").unlink()
    else:
        monkeypatch.chdir(tmp_path)
    with pytest.raises(extdeps.Error):
        extdeps.load(spec, install=False)


@pytest.mark.usefixtures("base_store")
def test_a_warm_install_notices_that_there_is_work(recipes, store):
    folder = recipes.write(files=demo_ops.FILES)
    ready = "demo 1.0 is ready (download)\n"
    assert "Compiling" in run_cli("install", "demo").stderr
    assert run_cli("install", "demo").stderr == ready
    with open(folder / "ops/demo_add_op.cc", "a") as file:
        file.write("#error edited")
    assert "edited" in run_cli("install", "demo").stderr


def test_a_bad_setting_is_reported_before_any_record():
    result = run_cli("install", "mkl", env={"EXTDEPS_OFFLINE": "perhaps"})
    assert result.returncode == 1 and result.stderr.startswith("error: EXTDEPS_OFFLINE is")


def test_a_second_bind_follows_its_header(recipes, tmp_path):
    recipes.write("rebound")
    (header := tmp_path / "own.h").write_text("#define NUMBER 1\n")
    warm_call._repeated.clear()
    while extdeps.bind("rebound", str(header)).NUMBER == 1 and not warm_call._repeated:
        time.sleep(0.01)
    header.write_text("#define NUMBER 2\n")
    assert extdeps.bind("rebound", str(header)).NUMBER == 2


def test_a_record_holds_nothing_of_the_project(recipes, store, tmp_path):
    recipes.write()
    project = '[tool.extdeps]\nlibraries = ["demo"]\n[tool.uv]\nindex-url = "https://me:SECRET@x"\n'
    (tmp_path / "pyproject.toml").write_text(project)
    assert [run_cli(word, cwd=tmp_path).returncode for word in ("lock", "install")] == [0, 0]
    program = """
        import pickle
        ops = extdeps.load("demo", lock=True)
        assert "extdeps.session" not in sys.modules
        print(pickle.loads(pickle.dumps(ops)).library.version)
    """
    assert run_python(program, cwd=tmp_path) == "1.0"
    assert not any(b"SECRET" in path.read_bytes() for path in store.glob("loads-v1/*"))
