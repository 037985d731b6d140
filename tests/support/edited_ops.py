"""An op whose code depends on a header, which tests edit."""

import numpy as np

import extdeps

HEADER = """
#pragma once
#include "op.h"
namespace jittor {
struct ByKOp : Op {
    Var *x, *y;
    ByKOp(Var* x);
    const char* name() const override { return "by_k"; }
    DECLARE_jit_run;
};
}
"""
SOURCE = """
#include "by_k_op.h"
%s
#ifndef TYPE
#define TYPE float32
#endif
namespace jittor {
#ifndef JIT
#define STRING(word) #word
#define NAME(word) STRING(word)
ByKOp::ByKOp(Var* x) : x(x) { y = create_output(x->shape, NAME(TYPE)); }
void ByKOp::jit_prepare(JK& jk) { add_jit_define(jk, "T", x->dtype()); }
#else
void ByKOp::jit_run() {
    for (index_t i = 0; i < x->num; i++) y->ptr<TYPE>()[i] = K * x->ptr<T>()[i];
}
#endif
}
"""
INCLUDES = {
    "everywhere": '#include "k.h"',
    "kernel": "#ifdef JIT\n#include <k.h>\n#endif",
    "macro": '#define K_FILE "k.h"\n#ifdef JIT\n#include K_FILE\n#endif',
}


def write_op(folder, text, included="everywhere", is_beside=False):
    """Returns the arguments of compile_custom_ops."""
    sources = folder / "sources"
    headers = sources if is_beside else folder / "headers"
    for path, content in (
        (sources / "by_k_op.h", f"{HEADER}// {folder.name}\n"),
        (sources / "by_k_op.cc", SOURCE % INCLUDES[included]),
        (headers / "k.h", text + "\n"),
    ):
        path.parent.mkdir(exist_ok=True)
        path.write_text(content)
    return sources, [] if is_beside else [f"-I{headers}"]


def builds_around_an_edit(folder, *texts, **where):
    """The op as each text of its header builds it. Each has been called on float32."""
    ops = []
    for text in texts:
        ops.append(extdeps.compile_custom_ops(*write_op(folder, text, **where)).by_k)
        ops[-1](np.ones(1, "f4"))
    return ops
