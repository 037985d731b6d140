#pragma once
#include "op.h"

namespace jittor {
/** (2 J1(x) / x)^2 for each element. */
struct AiryOp : Op {
    Var *x, *y;
    AiryOp(Var* x);
    const char* name() const override { return "airy"; }
    DECLARE_jit_run;
};
}  // namespace jittor
