"""A source gets a shipped library by including its header."""

import json

import pytest
from support.children import run_python

import extdeps
from extdeps import code
from extdeps.commands.build import build_ahead

VERSION = {"cpu_header": "#include <dnnl.h>", "cpu_src": "@out() = dnnl_version()->minor;"}


@pytest.fixture(scope="module")
def library():
    return extdeps.install("mkl", ops=False)


@pytest.fixture(scope="module")
def minor(library):
    return int(library.version.split(".")[1])


def test_inline_code_gets_it_and_is_then_found_without_a_compiler(minor, monkeypatch, tmp_path):
    call = f"import extdeps; print(extdeps.code((), 'int32', **{VERSION}))"
    monkeypatch.setenv("EXTDEPS_RECORD", str(record := tmp_path / "kernels.json"))
    assert run_python(call) == str(minor)
    monkeypatch.setenv("EXTDEPS_NO_COMPILE", "1")
    assert run_python(call) == str(minor)
    assert [entry["needs"] for entry in json.loads(record.read_text())] == [[]]
    assert [result.error for result in build_ahead([str(record)], (), ())] == [None]


@pytest.mark.slow
def test_it_is_found_though_another_build_of_the_op_has_the_kernel(minor, tmp_path):
    def answer(at, **env):
        source = VERSION | {"cpu_src": f"{VERSION['cpu_src']} // {at}"}
        return int(run_python(f"print(extdeps.code((), 'int32', **{source}))", env=env))

    assert answer(1) == answer(2, CPATH=tmp_path) == minor
    assert answer(1, EXTDEPS_NO_COMPILE=1) == answer(2, EXTDEPS_NO_COMPILE=1) == minor


def test_an_op_gets_it(minor):
    header = """
        #include "dnnl.hpp"
        struct MinorOp : Op {
            Var* y = create_output({}, ns_int32);
            MinorOp() {}
            const char* name() const override { return "minor"; }
            void run() override { *y->ptr<int>() = dnnl::version()->minor; }
        };
    """
    assert extdeps.compile_custom_op(header, "", "minor")() == minor


@pytest.mark.usefixtures("base_store")
def test_a_header_that_the_compiler_finds_by_itself_gets_its_binary(library, minor, monkeypatch):
    monkeypatch.setenv("CPATH", ":".join(library.include_dirs))
    assert code((), "int64", **VERSION) == minor


def test_the_users_own_header_and_dead_branches_come_first(tmp_path, monkeypatch):
    monkeypatch.setenv("EXTDEPS_OFFLINE", "1")
    (tmp_path / "cudnn.h").write_text("constexpr int mine = 7; int cudnnAbsent();")
    header = """
        #include <cudnn.h>
        #if defined(USE_NCCL) || __has_include(<cutlass/cutlass.h>)
        #include <nccl.h>
        #endif
    """
    snippet = {"cpu_header": header, "extra_flags": [f"-I{tmp_path}"]}
    assert code((), "int32", cpu_src="@out() = mine;", **snippet) == 7
    with pytest.raises(extdeps.CompileError, match=r"undefined reference to .cudnnAbsent"):
        code((), "int32", cpu_src="@out() = cudnnAbsent();", **snippet)


def test_a_library_that_cannot_be_had_says_why_it_was_wanted(monkeypatch):
    monkeypatch.setenv("use_eigen", "0")
    with pytest.raises(extdeps.Error, match=r"(?s)includes a header of eigen, but.*needs="):
        code((), "int32", cpu_header="#include <Eigen/Dense>", cpu_src=";")


def test_a_missing_header_shows_needs():
    with pytest.raises(extdeps.CompileError, match=r"has absent/none\.h, as in needs=\["):
        code((), "int32", cpu_header="#include <absent/none.h>", cpu_src=";")
