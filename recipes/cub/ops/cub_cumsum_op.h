#pragma once
#include "op.h"

namespace jittor {

/** The inclusive running sum along x's last axis; with reverse, from its end.

The result has x's dtype, but int64 for bool. Integers wrap, and 16-bit floats are summed as
float32. */
struct CubCumsumOp : Op {
    Var *x, *y;
    bool reverse;

    CubCumsumOp(Var* x, bool reverse = false);
    const char* name() const override { return "cub_cumsum"; }
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
    DECLARE_jit_run;
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
