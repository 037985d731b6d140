#pragma once
#include "op.h"
namespace jittor {

/** Starts the counter and the random numbers again, and gives the count so far. */
struct RestartOp : Op {
    Var* y;
    RestartOp() { y = create_output({}, ns_float32); }
    const char* name() const override { return "restart"; }
    void run() override;
};

/** x plus the number of its runs. */
struct TallyOp : Op {
    Var *x, *y;
    TallyOp(Var* x) : x(x) { y = create_output(x->shape, x->dtype()); }
    const char* name() const override { return "tally"; }
    void run() override;
    VarPtr grad(Var*, Var* dout, Var*, int) override { return dout; }
};

struct NoiseOp : Op {
    Var* y;
    NoiseOp(NanoVector shape) { y = create_output(shape, ns_float32); }
    const char* name() const override { return "noise"; }
    void run() override;
};

/** Keeps its mask in the op object. */
struct DropoutOp : Op {
    Var *x, *y;
    vector<float> mask;
    DropoutOp(Var* x) : x(x) { y = create_output(x->shape, x->dtype()); }
    const char* name() const override { return "dropout"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};

struct DuplicateOp : Op {
    Var *x, *y;
    DuplicateOp(Var* x) : x(x) {
        y = create_output(x->shape, x->dtype());
        extdeps::declare_pure();
    }
    const char* name() const override { return "duplicate"; }
    void run() override { memcpy(y->mem_ptr, x->mem_ptr, y->size); }
};

}
