"""A call's lock and offline reach all that it causes, also at a later kernel."""

import json
import shutil

import pytest
from support.children import run_python
from support.libraries import header_text

import extdeps

VERSION = "@out(0) = DEMO_VERSION[0] - '0';"
HEADER = (
    "struct MajorOp : Op { Var* y; MajorOp() { y = create_output({1}, ns_int32); } void run(); };"
)
SOURCE = "#include <demo.h>\nvoid MajorOp::run() { *y->ptr<int>() = DEMO_VERSION[0] - '0'; }"


@pytest.fixture
def two_versions(recipes, shared_store, monkeypatch):
    """A library of headers alone, whose default is 2.0. The shared store spares three compiles."""
    monkeypatch.setenv("EXTDEPS_HOME", str(shared_store))
    files = {one: {"include/demo.h": header_text(version=one)} for one in ("2.0", "1.0")}
    variants = [recipes.variant(version=one, files=files[one]) for one in files]
    recipes.write(variants=variants, smoke="int main() {}", provides={"headers": ["demo.h"]})


def inline_version(**options):
    header = "#include <demo.h>"
    return extdeps.code((1,), "int32", cpu_src=VERSION, cpu_header=header, needs="demo", **options)


def test_a_lock_reaches_needs(two_versions, lock, tmp_path):
    path = lock("demo==1.0")
    for options, major in (({"lock": True}, 1), ({}, 2), ({"lock": path}, 1)):
        assert inline_version(**options) == major
        assert (
            extdeps.compile_custom_op(HEADER, SOURCE, "major", needs="demo", **options)() == major
        )
    with pytest.raises(extdeps.RecipeError, match="does not pin tbb"):
        extdeps.code((1,), "int32", cpu_src=";", needs="tbb", lock=True)

    record = tmp_path / "kernels.json"
    call = f"extdeps.compile_custom_op({HEADER!r}, {SOURCE!r}, 'major', needs='demo', lock=True)()"
    run_python(call, env={"EXTDEPS_RECORD": record})
    assert [entry["needs"] for entry in json.loads(record.read_text())] == [["demo==1.0"]]


def test_offline_reaches_needs(recipes, server, shared_store, monkeypatch):
    monkeypatch.setenv("EXTDEPS_HOME", str(shared_store))
    recipes.write("remote", [recipes.variant("remote", server=server)])
    for call in (
        lambda: extdeps.code((1,), "int32", cpu_src=";", needs="remote", offline=True),
        lambda: extdeps.compile_custom_op(HEADER, SOURCE, "major", needs="remote", offline=True),
    ):
        with pytest.raises(extdeps.FetchError, match="offline=True") as caught:
            call()
        assert "EXTDEPS_OFFLINE" not in str(caught.value)
    assert server.requests == []


OPS = {
    "ops/late_op.h": """
        #include "op.h"
        namespace jittor {
        struct LateOp : Op {
            LateOp() { flags.set(NodeFlags::_cpu, 0); flags.set(NodeFlags::_cuda); }
            const char* name() const override { return "late"; }
        };
        }
    """,
    "ops/late_op.cc": '#include "late_op.h"',
}


@pytest.mark.usefixtures("base_store")
def test_each_load_keeps_its_own_options_for_later_calls(recipes, server):
    """Only a call shows that this op runs on a GPU, and so needs the recipe `cuda`."""
    recipes.write("later", files=OPS)
    recipes.write("cuda", [recipes.variant("cuda", server=server, pins={"sha256": "0" * 64})])
    offline, online = extdeps.load("later", offline=True), extdeps.load("later")
    with pytest.raises(extdeps.FetchError, match="offline=True"):
        offline.late()
    with pytest.raises(extdeps.NotFoundError, match="cuda is not installed"):
        extdeps.load("later", install=False).late()
    assert server.requests == []
    with pytest.raises(extdeps.ChecksumError):
        online.late()
    assert extdeps.load("later").late is online.late


def test_each_call_of_inline_code_has_its_own_offline(recipes, server, base_store):
    recipes.write(variants=[recipes.variant(server=server)])
    source = {"cpu_src": "@out(0) = 5;", "needs": "demo"}
    program = f"""
        try:
            extdeps.code((1,), "int32", offline=True, **{source})
        except extdeps.FetchError:
            print(extdeps.code((1,), "int32", **{source})[0])
    """
    assert run_python(program) == "5"


def test_repeated_calls_take_a_nearer_project(two_versions, lock, project, tmp_path):
    shutil.copytree(lock("demo==2.0").parent, tmp_path / "newer")
    lock("demo==1.0")
    (project / "inner").mkdir()
    program = f"""
        import shutil, time
        def versions():
            time.sleep(0.05)  # for the file system's clock
            header = {{"cpu_header": "#include <demo.h>", "needs": "demo", "lock": True}}
            inline = extdeps.code((1,), "int32", cpu_src={VERSION!r}, **header)[0]
            return extdeps.load("demo", lock=True).library.version, int(inline)
        versions(), versions()
        before = versions()
        for name in ("pyproject.toml", "extdeps.lock"):
            shutil.copy(f"{{sys.argv[1]}}/{{name}}", name)
        print(before, versions())
    """
    assert run_python(program, tmp_path / "newer", cwd=project / "inner") == "('1.0', 1) ('2.0', 2)"
