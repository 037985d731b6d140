#include "mkl_matmul_op.h"

#include "gemm.h"

namespace jittor {

MklMatmulOp::MklMatmulOp(Var* a, Var* b, bool trans_a, bool trans_b)
    : product(a, b, trans_a, trans_b) {
    if (a->ns != ns_float32) product.refuse("a and b must be float32");
    const extdeps::MatmulGeometry& size = product.geometry;
    if (!product.has_empty_tensor() && (size.rows | size.columns | size.depth) > INT32_MAX) {
        product.refuse("a matrix is too large: oneDNN takes up to 2147483647 rows and columns");
    }
    product.create_output(*this);
}

void MklMatmulOp::run() {
    if (!product.has_empty_tensor()) {
        extdeps::onednn::multiply(product.geometry, product.a->ptr<float>(),
                                  product.b->ptr<float>(), product.c->ptr<float>());
    } else if (product.c->size > 0) {
        __builtin_memset(product.c->mem_ptr, 0, product.c->size);
    }
}

VarPtr MklMatmulOp::grad(Var*, Var* dout, Var*, int v_index) {
    return product.gradient(name(), dout, v_index);
}

}  // namespace jittor
