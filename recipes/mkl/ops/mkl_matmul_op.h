#pragma once
#include "extdeps/matmul_geometry.h"

namespace jittor {

/** The matrix product of a and b, both float32.

trans_a and trans_b transpose the last two dimensions first. Any dimensions before those are a
batch, and must be equal in a and b. */
struct MklMatmulOp : Op {
    extdeps::Matmul product;

    MklMatmulOp(Var* a, Var* b, bool trans_a = false, bool trans_b = false);
    const char* name() const override { return "mkl_matmul"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};

}  // namespace jittor
