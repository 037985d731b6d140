#pragma once
#include "op.h"
namespace jittor {

struct SplitOp : Op {
    Var *x, *positive, *count;
    // @attrs(multiple_outputs)
    SplitOp(Var* x, int spare = 0);
    const char* name() const override { return "split"; }
    void infer_shape() override;
    void run() override;
    int spare;
};

struct LoneOp : Op {
    Var* y;
    // @attrs(multiple_outputs)
    LoneOp();
    const char* name() const override { return "lone"; }
    void run() override { *y->ptr<int32>() = 7; }
};

struct TripleOp : Op {
    Var *x, *y;
    TripleOp(Var* x, bool skip = false, bool on_cpu = true);
    const char* name() const override { return "triple"; }
    void run() override;
};

struct ReverseOp : Op {
    Var *x, *y;
    ReverseOp(Var* in, int unused = 0) : x(in) { y = create_output(x->shape, x->dtype()); }
    const char* name() const override { return "reverse"; }
    void run() override;
};

}
