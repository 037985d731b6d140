#pragma once
#include "op.h"
namespace jittor {
/** Sums each row of a matrix. */
struct RowSumOp : Op {
    Var *x, *y;
    double scale;
    RowSumOp(Var* x, double scale = 1.0);
    const char* name() const override { return "row_sum"; }
    void infer_shape() override;
    DECLARE_jit_run;
};
}
