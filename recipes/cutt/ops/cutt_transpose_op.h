#pragma once
#include "op.h"

namespace jittor {

/** A copy of x whose axis i is x's axis axes[i], for any dtype.

Negative axes count from the end, and empty axes reverses them all. */
struct CuttTransposeOp : Op {
    Var *x, *y;
    NanoVector axes;

    CuttTransposeOp(Var* x, NanoVector axes = NanoVector());
    const char* name() const override { return "cutt_transpose"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
