// Two ops that fill an array with a byte, for one library. Only one names the caller's stream.
#pragma once
#include "op.h"

namespace jittor {

struct AwareFillOp : Op {
    Var* y;
    int value;

    AwareFillOp(int count, int value);
    const char* name() const override { return "aware_fill"; }
    void run() override;
};

struct NaiveFillOp : Op {
    Var* y;
    int value;

    NaiveFillOp(int count, int value);
    const char* name() const override { return "naive_fill"; }
    void run() override;
};

// A copy, whose gradient is cleared on the default stream.
struct StopOp : Op {
    Var *x, *y;

    StopOp(Var* x);
    const char* name() const override { return "stop"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};

// Clears its input, or else its output, which has no shape.
struct WipeOp : Op {
    Var *x, *y;
    bool wipes_output;

    WipeOp(Var* x, bool wipes_output = false);
    const char* name() const override { return "wipe"; }
    void run() override;
};

}  // namespace jittor
