#pragma once
#include "op.h"

namespace jittor {

struct IncrementOp : Op {
    Var *x, *y;
    IncrementOp(Var* x);
    const char* name() const override { return "increment"; }
    DECLARE_jit_run;
};

}  // namespace jittor
