"""The compile cache builds again exactly when it must, and explains a compiler's failures."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.cached_project import SOURCE
from support.children import is_running, wait_until
from support.compilers import GXX, Wrapper, script
from support.libraries import write_tree

import extdeps


def test_content_counts_and_times_do_not(project, compiler):
    header = project.folder / "value.h"
    assert project.value() == 1
    calls, times = compiler.calls, header.stat()
    header.touch()
    assert project.value() == 1
    project.define(1)
    assert project.value() == 1 and compiler.calls == calls

    header.write_text("#define VALUE 2\n")
    os.utime(header, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert f"{header} changed" in project.target().explain_miss()
    assert project.value() == 2
    assert project.value(SOURCE.replace("VALUE", "-VALUE")) == -2
    project.define(1)
    assert (project.value(), project.builds) == (1, 3)


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("CXXFLAGS", "-O1", "CXXFLAGS is ['-O1'], not []"),
        ("LDFLAGS", "-s", "LDFLAGS is ['-s'], not []"),
        ("CPATH", "/opt/include", "CPATH changed"),
        ("CXX", "env g++", "the compiler changed"),
        ("CXX", "g++ -O1", "the compiler changed"),
    ],
)
def test_what_steers_the_compiler_counts(name, value, reason, project, monkeypatch):
    project.value()
    monkeypatch.setenv(name, value)
    assert reason in project.target().explain_miss()
    assert (project.value(), project.value(), project.builds) == (1, 1, 2)
    monkeypatch.setenv(name, "")
    monkeypatch.setenv("UNRELATED", "1")
    assert (project.value(), project.builds) == (1, 2)


@pytest.mark.parametrize("command", ["{compiler}", "{launcher} {compiler}", "{launcher} my-g++"])
def test_a_compiler_that_is_swapped_in_place_counts(command, project, tmp_path, monkeypatch):
    compiler = tmp_path / "bin/my-g++"
    launcher = Wrapper(tmp_path / "like ccache", launcher=True)
    monkeypatch.setenv("CXX", command.format(compiler=compiler, launcher=launcher))
    monkeypatch.setenv("PATH", str(compiler.parent), prepend=os.pathsep)
    project.define("RELEASE")
    for release in (1, 2, 2):
        script(compiler, f'exec {GXX} -DRELEASE={release} "$@"')
        assert project.value() == project.builds == release


def test_relative_flags_mean_another_build_in_another_folder(project, tmp_path, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-include local.h")
    project.define("LOCAL")
    for value in (1, 2):
        monkeypatch.chdir(write_tree(tmp_path / str(value), {"local.h": f"#define LOCAL {value}"}))
        assert project.value() == value


def test_a_file_that_ldflags_links_counts(project, tmp_path, monkeypatch):
    monkeypatch.setenv("LDFLAGS", str(tmp_path / "extra.o"))
    for value in (1, 2):
        command = [GXX, "-xc++", "-", "-c", "-o", tmp_path / "extra.o"]
        subprocess.run(command, input=f"int extra() {{ return {value}; }}".encode(), check=True)
        assert project.value('int extra(); extern "C" int value() { return extra(); }') == value


def test_a_header_edited_during_the_compile_is_not_trusted(project, misbehave, tmp_path):
    edit = f"echo '#define VALUE 2' > {project.folder}/value.h"
    misbehave(f'[ -e {tmp_path}/done ] || {{ {GXX} "$@"; {edit}; touch {tmp_path}/done; exit; }}')
    assert [project.value() for _ in range(3)] == [1, 2, 2]
    assert project.builds == 2


def test_a_build_tuned_to_one_cpu_does_not_serve_a_lesser_one(project, monkeypatch):
    monkeypatch.setenv("CXXFLAGS", "-march=native")
    project.value()
    monkeypatch.setattr("extdeps.build.cache.cpu_features", frozenset)
    assert "it was built for a CPU with" in project.target().explain_miss()


@pytest.mark.parametrize("name", ["moved", "a b'c\"d", "$HOME,x:y#%", "库 é\udcff"], ids=ascii)
def test_a_store_and_a_project_may_move(name, project, store, tmp_path, monkeypatch):
    project.value()
    project.folder = shutil.copytree(project.folder, tmp_path / name / "project")
    monkeypatch.setenv("EXTDEPS_HOME", str(store.rename(tmp_path / name / "store")))
    assert (project.value(), project.builds) == (1, 1)
    project.define(2)
    assert (project.value(), project.value(), project.builds) == (2, 2, 2)


@pytest.mark.parametrize("setting", [("PATH", "/no/compiler"), ("EXTDEPS_NO_COMPILE", "1")])
def test_without_a_compiler_only_the_inputs_count(setting, project, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("CXX", str(gone := Wrapper(tmp_path / "gone-g++")))
        project.value()
    gone.path.unlink()
    monkeypatch.setenv(*setting)
    assert project.value() == 1
    project.define(2)
    assert "value.h changed" in project.failure(extdeps.ToolchainError)


def edit_manifest(built, change):
    path = Path(built.folder, "manifest.json")
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_text(json.dumps(manifest))


DAMAGE = {
    "cut": lambda built: os.truncate(built.path, 4096),
    "empty": lambda built: os.truncate(built.path, 0),
    "zeroed": lambda built: Path(built.path).write_bytes(bytes(os.path.getsize(built.path))),
    "gone": lambda built: os.unlink(built.path),
    "no manifest": lambda built: os.unlink(f"{built.folder}/manifest.json"),
    "no list of absent files": lambda built: os.unlink(f"{built.folder}/absent.json"),
    "cut manifest": lambda built: os.truncate(f"{built.folder}/manifest.json", 99),
    "wrong type": lambda built: edit_manifest(built, lambda m: m.update(inputs=[])),
    "wrong stamp": lambda built: edit_manifest(built, lambda m: m["output_file"].update(stamp="")),
    "wrong input": lambda built: edit_manifest(
        built, lambda m: m["inputs"].update({"/none.h": {"stamp": "0"}})
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_build_is_replaced_once(damage, project):
    DAMAGE[damage](project.build())
    assert (project.value(), project.value(), project.builds) == (1, 1, 2)


def test_a_rejected_source_comes_with_a_log_and_a_command(project, tmp_path, monkeypatch):
    monkeypatch.setenv("EXTDEPS_HOME", str(tmp_path / "it's a $tore"))
    project.define("oops")
    message = project.failure(extdeps.CompileError)
    assert "cannot compile value.cc" in message and "error: 'oops' was not declared" in message
    log, command = re.search(r"is in (.*)\. To run it again: (.*)", message).groups()
    rerun = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert "oops" in Path(log).read_text() and "was not declared" in rerun.stderr
    project.define(3)
    assert project.value() == 3


def test_a_compiler_that_hangs_is_stopped_with_its_children(
    project, misbehave, tmp_path, monkeypatch
):
    misbehave(f"sleep 600 & echo $! > {tmp_path}/child; wait")
    monkeypatch.setenv("EXTDEPS_COMPILE_TIMEOUT", "1")
    assert "raise EXTDEPS_COMPILE_TIMEOUT" in project.failure(extdeps.ToolchainError)
    wait_until(lambda: not is_running(int((tmp_path / "child").read_text())))


NOISE = "yes 'a.h:1: warning: some noise that goes on and on and on and on and on' | head -n 30000"


@pytest.mark.parametrize(
    ("behaviour", "kind", "words"),
    [
        ("kill -9 $$", extdeps.ToolchainError, "lack of memory"),
        ("exit 137", extdeps.ToolchainError, "MAX_JOBS=1"),
        ("echo 'Killed signal terminated program cc1plus'", extdeps.ToolchainError, "was killed"),
        ("kill -SEGV $$", extdeps.CompileError, "Segmentation fault"),
        ("echo 'a.o: No space left on device'", extdeps.StoreError, "Free space"),
        (f"{NOISE}; echo 'a.h:2: error: this'", extdeps.CompileError, "error: this"),
        (
            f"{NOISE}; echo 'a.h:2: error: this'; {NOISE}; echo 'a.h:3: error: later'",
            extdeps.CompileError,
            "error: this",
        ),
        ("head -c 3000000 /dev/zero | tr '\\0' x", extdeps.CompileError, "xxx"),
        (r"printf 'a.h:2: \264\355\316\363 GBK\n'", extdeps.CompileError, "GBK"),
        ("echo LC_ALL=$LC_ALL", extdeps.CompileError, "LC_ALL=C\n"),
        ("exit 0", extdeps.ToolchainError, "Set CXX to a working"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "",
)
def test_a_compiler_that_fails_is_explained_briefly(behaviour, kind, words, project, misbehave):
    misbehave(f"{behaviour}; exit 1")
    message = project.failure(kind)
    assert words in message and len(message) < 12_000


def test_a_noisy_compiler_that_succeeds_is_fine(project, misbehave):
    misbehave(rf"{NOISE}; printf '\377\376'")
    assert project.value() == 1
