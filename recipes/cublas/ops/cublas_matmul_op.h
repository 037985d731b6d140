#pragma once
#include "product.h"

namespace jittor {

/** The product of the matrices a and b, both float16, bfloat16, float32 or float64.

trans_a and trans_b transpose them first. Sums are taken in float32, or in float64 for float64.
tf32 lets tensor cores round float32 inputs to TF32, here and in the gradients. */
struct CublasMatmulOp : Op {
    extdeps::cublas::Product product;

    CublasMatmulOp(Var* a, Var* b, bool trans_a = false, bool trans_b = false, bool tf32 = false);
    const char* name() const override { return "cublas_matmul"; }
    void run() override { product.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int v_index) override {
        return product.gradient(name(), dout, v_index, product.tf32);
    }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
