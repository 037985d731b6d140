#pragma once
#include "product.h"

namespace jittor {

/** cublas_matmul over the last two of three or more dimensions.

The dimensions before those are a batch, and must be equal in a and b. */
struct CublasBatchedMatmulOp : Op {
    extdeps::cublas::Product product;

    CublasBatchedMatmulOp(Var* a, Var* b, bool trans_a = false, bool trans_b = false,
                          bool tf32 = false);
    const char* name() const override { return "cublas_batched_matmul"; }
    void run() override { product.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int v_index) override {
        return product.gradient(name(), dout, v_index, product.tf32);
    }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
