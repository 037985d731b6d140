"""What inline code and bindings give when something changes between two calls of one process."""

import pickle
import subprocess

import numpy as np
import pytest
from support.archives import Symlink
from support.children import run_python
from support.compilers import GXX
from support.edited_ops import write_op
from support.libraries import shared_object, write_tree

import extdeps


def number(tag, dtype="int32", **keywords):
    return extdeps.code((1,), dtype, [], cpu_src=f"@out(0) = NUMBER; // {tag}", **keywords)[0]


@pytest.mark.slow
def test_inline_code_follows_the_compilers_variables(monkeypatch):
    for value in (1, 2, 1):
        monkeypatch.setenv("CXXFLAGS", f"-DNUMBER={value}")
        assert [number("flags"), number("flags"), number("flags", "int64")] == [value] * 3


def test_inline_code_finds_a_relative_cpath_and_follows_it(tmp_path, monkeypatch):
    monkeypatch.chdir(write_tree(tmp_path, {"own/number.h": "#define NUMBER 1"}))
    monkeypatch.setenv("CPATH", "own")
    assert number("path", cpu_header="#include <number.h>") == 1
    write_tree(tmp_path, {"own/number.h": "#define NUMBER 22"})
    assert number("path", cpu_header="#include <number.h>") == 22


@pytest.mark.parametrize(
    ("included", "hidden", "hiding"),
    [
        ("<number.h>", "second/number.h", "first/number.h"),
        ("<deep/number.h>", "second/deep/number.h", "first/deep/number.h"),
        ("<linked.h>", "second/linked.h", "apart/target.h"),
        ('"ROOT/apart/outer.h"', "second/number.h", "apart/number.h"),
    ],
)
def test_inline_code_takes_a_header_that_hides_another(included, hidden, hiding, tmp_path):
    others = {"first/deep/other.h": "", "apart/outer.h": '#include "number.h"'}
    others["first/linked.h"] = Symlink("../apart/target.h")
    write_tree(tmp_path, {**others, hidden: "#define NUMBER 1"})
    flags = [f"-I{tmp_path}/first", f"-I{tmp_path}/second"]
    header = f"#include {included}".replace("ROOT", str(tmp_path))
    keywords = {"cpu_header": header, "extra_flags": flags}
    assert [number("hidden", **keywords) for _ in range(2)] == [1, 1]
    write_tree(tmp_path, {hiding: "#define NUMBER 2"})
    assert number("hidden", **keywords) == 2


@pytest.mark.torch
def test_a_gradient_is_not_compiled_from_another_header_than_its_forward_pass(tmp_path):
    import torch

    def forward():
        sources = {"cpu_src": "@out(0) = @in0(0) * N;", "cpu_grad_src": ["@out(0) = @dout(0) * N;"]}
        keywords = {"cpu_header": "#include <n.h>", "extra_flags": [f"-I{tmp_path}"]}
        return extdeps.code(x.shape, x.dtype, [x], **sources, **keywords)

    x = torch.ones(1, requires_grad=True)
    write_tree(tmp_path, {"n.h": "#define N 2"})
    y = forward()
    write_tree(tmp_path, {"n.h": "#define N 30"})
    with pytest.raises(extdeps.CompileError, match=r"n\.h has changed"):
        y.backward()
    forward().backward()
    assert np.array_equal(x.grad, [30])


def test_a_binding_follows_cflags(tmp_path, monkeypatch):
    write_tree(
        tmp_path, {"width.h": "#ifdef WIDE\nenum { BITS = 64 };\n#else\nenum { BITS };\n#endif"}
    )
    assert extdeps.bind("mkl", f"{tmp_path}/width.h").BITS == 0
    monkeypatch.setenv("CFLAGS", "-DWIDE")
    assert extdeps.bind("mkl", f"{tmp_path}/width.h").BITS == 64


@pytest.fixture(params=["extra_flags", "CXXFLAGS"])
def number_under(request, tmp_path, monkeypatch):
    """A function that gives NUMBER under some flags, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)

    def call(flags):
        if request.param == "extra_flags":
            return number("under flags", extra_flags=flags)
        monkeypatch.setenv("CXXFLAGS", flags)
        return number("under flags")

    return call


@pytest.mark.slow
def test_inline_code_follows_a_header_that_only_a_flag_includes(number_under, tmp_path):
    for value, path in enumerate(("far/number.h", "far/number.h", "number.h"), 1):
        write_tree(tmp_path, {path: f"#define NUMBER {value}"})
        assert number_under("-Ifar -include number.h") == value


@pytest.mark.slow
def test_inline_code_follows_a_response_file(number_under, tmp_path):
    write_tree(tmp_path, {"one/k.h": "#define NUMBER 1", "two/k.h": "#define NUMBER 2"})
    for value, text in enumerate(("-Ione -include k.h", "-Itwo -include k.h", "-DNUMBER=3"), 1):
        write_tree(tmp_path, {"flags.txt": text})
        assert number_under("@flags.txt") == value


def test_inline_code_takes_a_header_in_the_place_of_a_folder(tmp_path):
    write_tree(tmp_path, {"second/number": "#define NUMBER 1"})
    (tmp_path / "first/number").mkdir(parents=True)
    flags = [f"-I{tmp_path}/first", f"-I{tmp_path}/second"]
    assert number("folder", cpu_header="#include <number>", extra_flags=flags) == 1
    (tmp_path / "first/number").rmdir()
    write_tree(tmp_path, {"first/number": "#define NUMBER 2"})
    assert number("folder", cpu_header="#include <number>", extra_flags=flags) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("variable", "setting"), [("CXXFLAGS", "-Iown"), ("CPATH", "own")])
def test_inline_code_follows_the_current_folder(variable, setting, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, setting)
    for value in (1, 2, 1):
        files = {"own/number.h": f"#define NUMBER {value}"}
        monkeypatch.chdir(write_tree(tmp_path / str(value), files))
        assert number("folders", cpu_header="#include <number.h>") == value


@pytest.mark.slow
def test_an_op_keeps_the_folder_that_its_variables_were_read_in(tmp_path, monkeypatch):
    files, _ = write_op(tmp_path, "", "everywhere", False)
    monkeypatch.setenv("CXXFLAGS", "-Iown")
    monkeypatch.chdir(write_tree(tmp_path / "first", {"own/k.h": "#define K 2"}))
    op = extdeps.compile_custom_ops(files).by_k
    monkeypatch.chdir(write_tree(tmp_path / "second", {"own/k.h": "#define K 30"}))
    assert op(np.ones(1, "f4")) == 2
    with pytest.raises(extdeps.RecipeError, match=r"second/own/k\.h is not the header"):
        pickle.loads(pickle.dumps(op))


@pytest.mark.parametrize("flags", ["@flags.txt", "-include k.h"])
def test_a_binding_follows_the_files_that_cflags_name(flags, tmp_path, monkeypatch):
    write_tree(tmp_path, {"named.h": "enum { NUMBER = K };"})
    monkeypatch.setenv("CFLAGS", flags)
    for value, folder in enumerate(("one", "one", "two"), 1):
        files = {"flags.txt": f"-DK={value}", "k.h": f"#define K {value}"}
        monkeypatch.chdir(write_tree(tmp_path / folder, files))
        assert value == extdeps.bind("mkl", f"{tmp_path}/named.h").NUMBER


def test_ignored_flags_are_ignored_in_a_response_file_too(tmp_path):
    write_tree(tmp_path, {"flags": "-fvisibility=hidden -std=c++14 -static -DNUMBER=7"})
    assert number("ignored", extra_flags=[f"@{tmp_path}/flags"]) == 7


def test_a_second_shared_library_of_one_name_is_refused(tmp_path):
    def call(folder, value):
        library = shared_object(f"int twin() {{ return {value}; }}", "libtwin_of_a_test.so")
        write_tree(tmp_path / folder, {"libtwin_of_a_test.so": library})
        flags = [f"-L{tmp_path / folder}", "-ltwin_of_a_test", "-DNUMBER=twin()"]
        return number("twin", cpu_header="int twin();", extra_flags=flags)

    assert call("first", 1) == call("copy", 1) == 1
    with pytest.raises(extdeps.LoadError, match=r"already has libtwin_of_a_test\.so, from .*first"):
        call("second", 2)
    with pytest.raises(extdeps.LoadError, match="as it was before it changed"):
        call("first", 3)


def test_a_binding_that_cannot_be_built_again_is_held_to_its_cflags(tmp_path, monkeypatch):
    write_tree(tmp_path, {"named.h": "enum { NUMBER = K };"})
    monkeypatch.setenv("CFLAGS", "-DK=1")
    assert extdeps.bind("mkl", f"{tmp_path}/named.h").NUMBER == 1
    monkeypatch.setenv("EXTDEPS_NO_COMPILE", "1")
    assert extdeps.bind("mkl", f"{tmp_path}/named.h").NUMBER == 1
    monkeypatch.setenv("CFLAGS", "-DK=2")
    with pytest.raises(extdeps.ToolchainError, match="other CFLAGS"):
        extdeps.bind("mkl", f"{tmp_path}/named.h")


@pytest.mark.slow
def test_a_rebuilt_object_does_not_get_the_earlier_ones_constants(tmp_path):
    def call(value, *flags):
        source = f"inline int of_a_test = {value}; int held() {{ return of_a_test; }}"
        command = [GXX, "-std=c++17", "-fPIC", "-xc++", "-", "-c", "-o", tmp_path / "held.o"]
        subprocess.run([*command, *flags], input=source.encode(), check=True)
        linking = [f"{tmp_path}/held.o", "-DNUMBER=held()"]
        return number("unique", cpu_header="int held();", extra_flags=linking)

    assert call(1) == 1
    with pytest.raises(extdeps.LoadError, match="of_a_test from another build"):
        call(2)
    assert call(3, "-fno-gnu-unique") == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", ["--coverage", "-fprofile-generate", "-fsanitize=address", "-std=gnu89"]
)
def test_a_binding_under_cflags_that_are_meant_for_programs(flags, tmp_path):
    write_tree(tmp_path, {"twice.h": "static inline int twice(int x) { return 2 * x; }"})
    program = "print(extdeps.bind('mkl', sys.argv[1]).twice(4))"
    assert run_python(program, tmp_path / "twice.h", env={"CFLAGS": flags}) == "8"
