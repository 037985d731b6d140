"""Installing a download: each step's failure leaves nothing, and a rerun recovers."""

import os
import signal
from pathlib import Path

import pytest
from support.archives import Symlink, tree
from support.children import COMMAND, finish, is_running, start, wait_until
from support.compilers import Wrapper, script
from support.libraries import header_text, library_files, shared_object, smoke_text, source_text

import extdeps

SOURCES = {"include/demo.h": header_text(), "src/demo.cc": source_text(answer="ANSWER")}
EXPECTS_7 = "#include <demo.h>\nint main() { return demo_answer() != 7; }"


def program(body):
    return f"#include <stdio.h>\n#include <unistd.h>\nint main() {{ {body} }}"


@pytest.mark.parametrize(("key", "wrong"), [("sha256", "0" * 64), ("md5", "0" * 32)])
def test_a_wrong_digest_shows_both_and_unpacks_nothing(key, wrong, recipes, refused, store, server):
    right = recipes.variant(server=server)
    recipes.write(variants=[recipes.variant(server=server, pins={key: wrong})])
    message = refused(extdeps.ChecksumError)
    assert wrong in message and right["archive"][0][key] in message
    assert list(store.rglob("demo.h")) == []
    recipes.write(variants=[right])
    assert extdeps.install("demo").smoke == "ran"


@pytest.mark.parametrize(
    ("smoke", "words"),
    [
        (program('puts("2 + 2 is 5"); return 4;'), "exited with status 4\n2 + 2 is 5"),
        (program("return 77;"), "exited with status 77"),
        (program("return *(volatile int*)0;"), "Segmentation fault"),
        (program("for (;;) pause();"), "raise EXTDEPS_SMOKE_TIMEOUT"),
        (program("return undeclared;"), "smoke.cc:3:21: error:"),
        ("int absent(); int main() { return absent(); }", "undefined reference to `absent()'"),
    ],
    ids=["fails", "77", "crashes", "hangs", "compile", "link"],
)
def test_a_failed_smoke_test_installs_nothing(smoke, words, recipes, refused, server, monkeypatch):
    variants = [recipes.variant(server=server)]
    recipes.write(variants=variants, smoke=smoke)
    with monkeypatch.context() as patch:
        patch.setenv("EXTDEPS_SMOKE_TIMEOUT", "1" if "pause" in smoke else "")
        message = refused(extdeps.SmokeTestError)
    assert message.startswith("demo 1.0 failed its smoke test") and words in message
    recipes.write(variants=variants)
    assert extdeps.install("demo").smoke == "ran"
    assert len(server.requests) == 1


def test_a_symbol_that_is_missing_but_never_called_fails_the_smoke_test(recipes, refused):
    source = source_text() + 'extern "C" int lost(); int unused() { return lost(); }'
    files = library_files() | {"lib/libdemo.so.1": shared_object(source, "libdemo.so.1")}
    recipes.write(variants=[recipes.variant(files=files)])
    assert "failed its smoke test: undefined symbol: lost" in refused(extdeps.SmokeTestError)


@pytest.mark.parametrize("leaves_group", [False, True])
def test_a_helper_left_by_the_smoke_test_is_not_waited_for(leaves_group, recipes, tmp_path):
    # As daemons do, the helper keeps the program's output open.
    note = tmp_path / "helper"
    body = f"""
        int helper = fork();
        if (helper == 0) for (alarm(60);;) pause();
        if ({int(leaves_group)}) setpgid(helper, helper);
        fprintf(fopen("{note}", "w"), "%d", helper);
    """
    recipes.write(smoke=program(body))
    assert extdeps.install("demo").smoke == "ran"
    helper = int(note.read_text())
    if leaves_group:
        assert is_running(helper)
        os.kill(helper, signal.SIGKILL)
    wait_until(lambda: not is_running(helper))


def test_exit_77_is_built_and_never_a_pass(recipes, refused, cli, tmp_path):
    gpu = tmp_path / "gpu"
    recipes.write(smoke=program(f'puts("no GPU"); return access("{gpu}", 0) ? 77 : 0;'), gpu=True)
    assert "found none: no GPU" in refused(extdeps.DeviceError, require_gpu=True)
    assert "built, but not tested on a GPU" in cli("install", "demo").stderr
    assert "passed" not in cli("verify").stdout + cli("info", "demo").stdout
    assert "a GPU is required" in refused(extdeps.DeviceError, require_gpu=True)
    gpu.touch()
    assert extdeps.install("demo", require_gpu=True).smoke == "ran"


def test_an_edited_smoke_test_is_run_and_its_failure_harms_nothing(recipes, refused, cli):
    source = recipes.write() / "smoke.cc"
    extdeps.install("demo")
    source.write_text(EXPECTS_7)
    assert "exited with status 1" in refused(extdeps.SmokeTestError)
    source.write_text(smoke_text())
    assert extdeps.install("demo").smoke == "ran"
    assert cli("verify").exit_code == 0


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("CXX", "g++-99", "'g++-99', which CXX names"),
        ("CXX", "/", "which CXX names"),
        ("cc_path", "/no/such/g++", "which cc_path names"),
        ("CXX", "false", "Set CXX to a working"),
        ("CXX", "true", "Set CXX to a working"),
        ("CXX", "env g++-99", "Set CXX to a working"),
    ],
)
def test_no_compiler_is_told_before_any_download(name, value, words, recipes, refused, server):
    recipes.write(variants=[recipes.variant(server=server)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(name, value)
        assert words in refused(extdeps.ToolchainError)
    assert server.requests == []


def test_offline_uses_the_store_and_folders_only(recipes, refused, server, monkeypatch):
    recipes.write(variants=[recipes.variant(server=server)])
    assert "offline" in refused(extdeps.FetchError, offline=True).lower()
    with monkeypatch.context() as patch:
        patch.setenv("EXTDEPS_MIRROR", str(recipes.archives))
        installed = extdeps.install("demo", offline=True)
    assert extdeps.install("demo", offline=True).entry == installed.entry
    assert server.requests == []


def test_force_replaces_the_files_only_once_the_new_ones_pass(recipes, refused, server):
    recipes.write(variants=[recipes.variant(server=server)])
    header = Path(extdeps.install("demo").root, "include/demo.h")
    header.write_text("edited")
    refused(extdeps.FetchError, force=True, offline=True)
    assert extdeps.install("demo").smoke == "ran" and header.read_text() == "edited"
    extdeps.install("demo", force=True)
    assert header.read_text() == header_text()


def test_load_without_install_writes_nothing_and_says_what_to_run(recipes, store):
    folder = recipes.write()
    for spec, command in {"demo": "demo", "demo>=1": "'demo>=1'", folder: folder}.items():
        with pytest.raises(extdeps.NotFoundError) as caught:
            extdeps.load(spec, install=False)
        assert caught.value.hint == f"Run `extdeps install {command}`."
    assert not store.exists()


def test_what_was_unpacked_must_match_the_recipe(recipes, refused):
    files = {f"sdk/{name}": entry for name, entry in library_files().items()}
    recipes.write(variants=[recipes.variant(files=files)])
    message = refused(extdeps.RecipeError)
    assert "no libdemo.so there" in message and "Its top holds: sdk" in message
    recipes.write(variants=[recipes.variant(files=files, pins={"root": "demo-1.0/sdk"})])
    assert extdeps.install("demo").smoke == "ran"


def test_patches_come_first_then_build_steps_then_links(recipes):
    steps = {
        "patch": [{"file": "src/demo.cc", "old": "ANSWER", "new": "SIX + 1"}],
        "build": [
            {"run": ["cp", "src/demo.cc", "{root}/a $b; c.cc"]},
            {"library": "demo", "sources": ["a $b; c.cc"], "flags": ["-DSIX=6"]},
        ],
        "links": [{"path": "compat/lib64", "target": "lib"}],
    }
    recipes.write(variants=[recipes.variant(files=SOURCES, **steps)], smoke=EXPECTS_7)
    files = tree(extdeps.install("demo").root)
    assert files["compat/lib64"] == Symlink("../lib")
    assert b"SIX + 1" in files["a $b; c.cc"] and "lib/libdemo.so" in files


def test_a_build_step_gets_the_whole_compiler_command(recipes, monkeypatch):
    monkeypatch.setenv("CXX", "env g++")
    monkeypatch.setenv("MAX_JOBS", "7")
    command = ["{cxx}", "-shared", "-fPIC", "-DANSWER={jobs}", "src/demo.cc", "-olib/libdemo.so"]
    build = [{"run": ["mkdir", "lib"]}, {"run": command}]
    recipes.write(variants=[recipes.variant(files=SOURCES, build=build)], smoke=EXPECTS_7)
    assert extdeps.install("demo").smoke == "ran"


@pytest.mark.parametrize(
    ("key", "step", "words"),
    [
        ("patch", {"file": "none.cc", "old": "a", "new": ""}, "patch[0]: the archive has no file"),
        ("patch", {"file": "src/demo.cc", "old": "?", "new": ""}, "stands 0 times"),
        ("patch", {"file": "src/demo.cc", "old": '"', "new": ""}, "stands 2 times"),
        ("links", {"path": "a", "target": "none"}, "links[0]: 'none' must exist"),
        ("links", {"path": "src", "target": "include"}, "'src' must not"),
        ("links", {"path": "src/demo.cc/a", "target": "src"}, "links[0]: "),
        ("build", {"run": ["no-such-make"]}, "no-such-make does not start"),
        ("build", {"run": ["sh", "-c", "echo no rule; exit 2"]}, "status 2:\nno rule"),
        ("build", {"library": "demo", "sources": ["src/demo.cc"]}, "'ANSWER' was not declared"),
        ("build", {"library": "demo", "sources": ["none.cc"]}, "none.cc: No such file"),
    ],
)
def test_a_failing_step_is_named(key, step, words, recipes, refused):
    recipes.write(variants=[recipes.variant(files=SOURCES, **{key: [step]})])
    assert words in refused(extdeps.Error)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_install_leaves_no_child_no_lock_and_no_entry(ending, recipes, store, tmp_path):
    note = tmp_path / "step"
    step = script(tmp_path / "step.sh", f"[ -e {note} ] || {{ echo $$ >{note}; exec sleep 600; }}")
    recipes.write(variants=[recipes.variant(build=[{"run": [str(step)]}])])
    child = start([*COMMAND, "install", "demo"])
    wait_until(lambda: note.exists() and note.read_text())
    child.send_signal(ending)
    result = finish(child)
    assert result.returncode == {signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    assert "Traceback" not in result.stderr
    wait_until(lambda: not is_running(int(note.read_text())))
    assert list(store.glob("libraries-v2/*")) == []
    assert extdeps.install("demo").smoke == "ran"
    assert list(store.glob("staging-v1/*")) == []


def test_processes_that_start_together_download_and_compile_once(recipes, server, compiler):
    recipes.write(variants=[recipes.variant(server=server)])
    children = [start([*COMMAND, "install", "demo"]) for _ in range(4)]
    assert [finish(child).returncode for child in children] == [0] * 4
    assert len(server.requests) == len(compiler.compiles) == 1


def test_a_build_step_gets_the_chosen_compiler_and_a_folder_for_temporary_files(
    recipes, tmp_path, monkeypatch
):
    chosen = Wrapper(tmp_path / "chosen-g++")
    monkeypatch.setenv("cc_path", str(chosen))
    step = 'at=$(mktemp) && cd include && $CXX --version >"$at" && cp "$at" ../said'
    recipes.write(variants=[recipes.variant(build=[{"run": ["sh", "-c", step]}])])
    root = extdeps.install("demo").root
    assert "--version" in chosen.calls
    assert sorted(os.listdir(root)) == ["include", "lib", "said"]
