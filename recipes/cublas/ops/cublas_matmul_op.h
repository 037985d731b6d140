#pragma once
#include "product.h"

namespace jittor {

/** The product of the matrices a and b, both float16, bfloat16, float32 or float64.

trans_a and trans_b transpose them first. Sums are taken in float32, or in float64 for float64,
and never through TF32. */
struct CublasMatmulOp : Op {
    extdeps::cublas::Product product;

    CublasMatmulOp(Var* a, Var* b, bool trans_a = false, bool trans_b = false);
    const char* name() const override { return "cublas_matmul"; }
    void run() override { product.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int v_index) override {
        return product.gradient(name(), dout, v_index);
    }
};

}  // namespace jittor
