"""An op for the tiny library of `libraries`, so that using it takes every kind of compile."""

FILES = {
    "ops/demo_add_op.h": """
        #pragma once
        #include "op.h"
        namespace jittor {
        struct DemoAddOp : Op {
            Var *x, *y;
            explicit DemoAddOp(Var* x);
            const char* name() const override { return "demo_add"; }
            DECLARE_jit_run;
        };
        }
    """,
    "ops/demo_add_op.cc": """
        #include <demo.h>
        #include "demo_add_op.h"
        namespace jittor {
        #ifndef JIT
        DemoAddOp::DemoAddOp(Var* x) : x(x) { y = create_output(x->shape, x->dtype()); }
        void DemoAddOp::jit_prepare(JK& jk) { add_jit_define(jk, "T", x->dtype()); }
        #else
        void DemoAddOp::jit_run() {
            for (index_t i = 0; i < x->num; i++) y->ptr<T>()[i] = x->ptr<T>()[i] + demo_answer();
        }
        #endif
        }
    """,
}

USE = "import extdeps, numpy; print(extdeps.load('demo').add(numpy.arange(2, dtype='i4')))"
PRINTED = "[42 43]"
COMPILES = 5
"""The smoke test, the op runtime, the bridge, the op library and one kernel."""
