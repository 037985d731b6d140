"""The commands: what they print, where, and their exit statuses."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support.children import COMMAND, finish, run_cli, run_on_terminal, run_python, start
from support.libraries import detection, library_files, write_tree

import extdeps

COLOUR = re.compile(r"\x1b\[[0-9;]*[34]\d[0-9;]*m")

ANSWER_OP = {
    "ops/demo_answer_op.h": """
        #pragma once
        #include "op.h"
        namespace jittor {
        struct DemoAnswerOp : Op {
            Var* output;
            DemoAnswerOp(int extra=0);
            const char* name() const override { return "demo_answer"; }
            void run() override;
            int extra;
        };
        }
    """,
    "ops/demo_answer_op.cc": """
        #include <demo.h>
        #include "var.h"
        #include "demo_answer_op.h"
        namespace jittor {
        DemoAnswerOp::DemoAnswerOp(int extra) : extra(extra) {
            output = create_output({1}, ns_int32);
        }
        void DemoAnswerOp::run() { output->ptr<int>()[0] = demo_answer() + extra; }
        }
    """,
}


def data(result):
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def listed(cli, name="demo"):
    return next(one for one in data(cli("list", "--json")) if one["name"] == name)


def test_the_life_of_a_library_as_json(recipes, cli, store):
    recipes.write()
    before = data(cli("info", "demo", "--json"))
    assert (before["version"], before["installed"], before["libraries"]) == ("1.0", False, [])
    assert not listed(cli)["installed"] and data(cli("verify", "--json")) == []
    assert not store.exists()

    [report] = data(cli("install", "demo", "--json"))
    assert report == data(cli("info", "--json", "demo"))
    assert (report["installed"], report["origin"], report["smoke"]) == (True, "download", "ran")
    assert all(map(os.path.exists, report["libraries"] + report["include_dirs"]))
    assert [copy["root"] for copy in listed(cli)["copies"]] == [report["root"]]
    assert [(one["name"], one["ok"]) for one in data(cli("verify", "--json"))] == [("demo", True)]

    [removed] = data(cli("remove", "demo", "--json"))
    assert (removed["name"], removed["version"]) == ("demo", "1.0")
    assert data(cli("info", "demo", "--json")) == before
    assert list(store.glob("libraries-v2/*")) == list(store.glob("staging-v1/*")) == []


def test_data_goes_to_stdout_and_messages_to_stderr(recipes, cli):
    recipes.write()
    recipes.write("broken", [], licence="")
    installed = cli("install", "demo")
    assert installed.stdout == "" and "demo 1.0 is ready" in installed.stderr
    assert "Smoke-testing demo 1.0\n" in installed.stderr and "\x1b" not in installed.stderr
    table = cli("list")
    assert re.match(r"NAME +VERSION +SIZE +SUMMARY\ndemo +1\.0 ", table.stdout)
    assert " mkl," in table.stdout and "oneDNN" not in table.stdout
    assert re.search(r"^mkl +oneDNN", cli("list", "--all").stdout, re.MULTILINE)
    assert table.stderr.startswith("warning:") and "licence: unknown key" in table.stderr
    assert re.search(r"installed +yes", cli("info", "demo").stdout)
    assert cli("verify").stdout == "demo 1.0: files intact; smoke test passed\n"
    assert cli("-q", "install", "demo").output == cli("remove", "demo", "-q").output == ""


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("install dmeo", 1, "Did you mean 'demo'?"),
        ("install demo dmeo", 1, "Did you mean 'demo'?"),
        ("info dmeo --json", 1, "Did you mean 'demo'?"),
        ("info demo==2", 1, "there are 1.0"),
        ("verify demo", 1, "demo is not installed"),
        ("remove dmeo", 1, "Did you mean 'demo'?"),
        ("remove demo", 0, "warning: demo is not installed"),
        ("install demo --source conda", 2, "'conda' is not one of"),
        ("install demo --froce", 2, "--force"),
        ("remove", 2, "Missing argument"),
        ("uninstall demo", 2, "Did you mean 'remove'?"),
        ("instal demo", 2, "Did you mean 'install'?"),
    ],
)
def test_exit_statuses(words, status, message, recipes, cli, store):
    recipes.write()
    result = cli(*words.split())
    assert (result.exit_code, result.stdout) == (status, "")
    assert message in result.stderr
    assert not store.exists()


def test_a_traceback_comes_only_with_verbose():
    assert "Traceback" not in run_cli("install", "mlk").stderr
    verbose = run_cli("install", "mlk", "-v")
    assert verbose.returncode == 1 and "Traceback" in verbose.stderr
    hint = "hint: Did you mean 'mkl'? For conda-forge's package of that name, write conda:mlk\n"
    assert verbose.stderr.endswith(hint)


def test_a_closed_pipe_is_no_error_to_show():
    reading, writing = os.pipe()
    os.close(reading)
    child = start([*COMMAND, "info", "mkl"], stdout=writing)
    os.close(writing)
    assert finish(child).stderr == ""


def test_text_that_the_locale_lacks_is_escaped(recipes):
    recipes.write(variants=[], summary="库")
    assert "demo: \\u5e93" in run_cli("info", "demo", env={"PYTHONIOENCODING": "latin-1"}).stdout


def test_one_failure_does_not_stop_the_others(recipes, cli):
    recipes.write()
    recipes.write("absent", [])
    result = cli("install", "absent", "demo", "--json")
    assert result.exit_code == 1 and "no usable copy of absent" in result.stderr
    assert [one["name"] for one in json.loads(result.stdout)] == ["demo"]


def test_remove_takes_one_version_or_all(recipes, cli, monkeypatch):
    folder = recipes.write(variants=[recipes.variant(version=one) for one in ("1.10", "1.1", "2")])
    monkeypatch.delenv("EXTDEPS_RECIPES")
    assert cli("install", folder, f"{folder}==1.1", f"{folder}==2").exit_code == 0
    assert cli("remove", "demo==1.1").stderr == "Removed demo 1.1\n"
    assert [copy["version"] for copy in listed(cli)["copies"]] == ["1.10", "2"]
    assert len(data(cli("remove", folder, "demo", "--json"))) == 2


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("root/include/demo.h", "edited", "demo.h changed"),
        ("root/lib/libdemo.so", None, "libdemo.so is missing"),
        ("root/lib/libextra.so.1", "", "libextra.so.1 was added"),
        ("files.json", "[", "cannot be checked"),
        ("receipt.json", "", "is damaged"),
        ("smoke", "", "cannot start the smoke test"),
    ],
)
def test_verify_names_the_damage_and_its_remedy_works(name, content, words, recipes, cli):
    recipes.write()
    path = Path(extdeps.install("demo").entry, name)
    path.unlink() if content is None else path.write_text(content)
    result = cli("verify", "demo")
    assert result.exit_code == 1 and words in result.stdout
    assert cli(*re.search("`extdeps (install.*?)`", result.stderr)[1].split()).exit_code == 0
    assert cli("verify").exit_code == 0


def test_force_forgets_a_found_copy_that_is_gone(recipes, cli, tmp_path, monkeypatch):
    recipes.write(detect=detection())
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(write_tree(tmp_path / "sdk", library_files())))
    assert extdeps.install("demo").origin == "system"
    shutil.rmtree(tmp_path / "sdk")
    assert "is missing" in cli("verify").stdout
    assert cli("install", "--force", "demo==1.0").exit_code == 0
    assert cli("verify").exit_code == 0


def test_ops_are_compiled_unless_declined_and_go_with_their_library(
    recipes, cli, shared_store, monkeypatch
):
    monkeypatch.setenv("EXTDEPS_HOME", str(shared_store))
    recipes.write(files=ANSWER_OP)
    [bare] = data(cli("install", "demo", "--no-ops", "--json"))
    assert bare["installed"] and bare["op_library"] is None
    assert [op["name"] for op in bare["ops"]] == ["demo_answer"]
    with monkeypatch.context() as patch:
        patch.setenv("EXTDEPS_NO_COMPILE", "1")
        assert "its ops are not compiled" in cli("install", "demo").stderr

    [full] = data(cli("install", "demo", "--json"))
    call = "print(extdeps.load('demo').answer(extra=1))"
    assert run_python(call, env={"PATH": "/no/compiler"}) == "[43]"
    os.truncate(full["op_library"], 100)
    assert "its compiled code" in cli("verify", "demo").stdout
    assert cli("remove", "demo").exit_code == 0
    assert not os.path.exists(full["op_library"])


def test_a_terminal_gets_bars_that_honour_no_color(recipes, server):
    recipes.write(variants=[recipes.variant(server=server)])
    shown = run_on_terminal("install", "demo", "--json")
    assert json.loads(shown.stdout)[0]["installed"]
    assert "demo-1.0.tar.gz" in shown.stderr and "━" in shown.stderr and COLOUR.search(shown.stderr)
    assert shown.stderr.rfind("\x1b[?25h") > shown.stderr.rfind("\x1b[?25l"), "the cursor is hidden"
    colourless = run_on_terminal("verify", env={"NO_COLOR": "1"}).stderr
    assert "Verifying demo" in colourless and not COLOUR.search(colourless)
    assert run_on_terminal("verify", env={"TERM": "dumb"}).stderr == "Verifying demo 1.0\r\n"
    assert run_on_terminal("verify", "-q").stderr == ""


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("extdeps ins", "plain,install"),
        ("extdeps info de", "plain,demo"),
        ("extdeps install mkl --no-", "plain,--no-ops"),
        ("extdeps install --source s", "plain,system"),
        ("extdeps install ./re", "file,./re"),
    ],
)
def test_shell_completion(line, offered, recipes):
    recipes.write()
    env = {"_EXTDEPS_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": line.count(" ")}
    assert run_cli(env=env).stdout.split() == [offered]


def test_the_help_groups_the_commands_and_cuts_no_summary_off(cli):
    listing = cli("--help").stdout.partition("Everyday commands:")[2]
    everyday, building, maintenance, _ = (
        re.findall(r"^  (\w+) ", group, re.MULTILINE) for group in listing.split("\n\n")
    )
    assert everyday[0] == "add" and {"remove", "install", "list"} < {*everyday}
    assert "flags" in building and "doctor" in maintenance
    assert "..." not in listing
    assert "Find or fetch libraries, test them and compile their ops." in listing
