"""An op's constructor, its kernels and the files beside them see one copy of a variable."""

import subprocess

import numpy as np
import pytest
from support.compilers import GXX
from support.edited_ops import HEADER
from support.libraries import shared_object, write_tree

import extdeps

pytestmark = pytest.mark.slow

SOURCE = """
#include "by_k_op.h"
%s
namespace jittor {
#ifndef JIT
ByKOp::ByKOp(Var* x) : x(x) { set_scale(7); y = create_output({}, ns_int32); }
void ByKOp::jit_prepare(JK& jk) { add_jit_define(jk, "T", x->dtype()); }
#else
void ByKOp::jit_run() { y->ptr<int>()[0] = scale(); }
#endif
}
"""


def scales(folder, declarations, flags=()):
    files = {"ops/by_k_op.h": f"{HEADER}// {folder}", "ops/by_k_op.cc": SOURCE % declarations}
    op = extdeps.compile_custom_ops(write_tree(folder, files) / "ops", flags).by_k
    return [op(np.ones(1, dtype)) for dtype in ("f4", "f8")]


@pytest.mark.parametrize(
    "variable",
    [
        "inline int held = 1; inline int& scale() { return held; }",
        "inline int& scale() { static std::vector<int> held{1}; return held[0]; }",
    ],
)
def test_a_variable_of_a_header(variable, tmp_path):
    setter = "inline void set_scale(int to) { scale() = to; }"
    assert scales(tmp_path, f"#include <vector>\n{variable}\n{setter}") == [7, 7]


@pytest.mark.parametrize(
    "flags", ["-L. -lscale", "set.o -Wl,get.o", "-Wl,--whole-archive,libscale.a,--no-whole-archive"]
)
def test_a_variable_of_a_static_library(flags, tmp_path, monkeypatch):
    files = {
        "set.cc": "int held = 1; void set_scale(int to) { held = to; }",
        "get.cc": "extern int held; int scale() { return held; }",
    }
    monkeypatch.chdir(write_tree(tmp_path, files))
    subprocess.run([GXX, "-fPIC", "-c", *files], check=True)
    subprocess.run(["ar", "rcs", "libscale.a", "set.o", "get.o"], check=True)
    assert scales(tmp_path, "void set_scale(int); int scale();", flags) == [7, 7]


def test_a_rebuilt_shared_library_beside_the_sources_is_refused(tmp_path):
    def call(value):
        source = f"void set_scale(int) {{}} int scale() {{ return {value}; }}"
        write_tree(tmp_path, {"ops/libbeside.so": shared_object(source, "libbeside.so")})
        return scales(tmp_path, "void set_scale(int); int scale();", f"-L{tmp_path}/ops -lbeside")

    assert call(1) == [1, 1]
    with pytest.raises(extdeps.LoadError, match="before it changed"):
        call(2)
