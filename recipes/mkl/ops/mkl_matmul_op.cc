#include "mkl_matmul_op.h"

#include "onednn.h"

namespace jittor {

MklMatmulOp::MklMatmulOp(Var* a, Var* b, bool trans_a, bool trans_b)
    : product(a, b, trans_a, trans_b) {
    EXTDEPS_REQUIRE(a->ns == ns_float32) << "a and b must be float32, not " << a->ns;
    const extdeps::MatmulGeometry& size = product.geometry;
    EXTDEPS_REQUIRE(product.has_empty_tensor() ||
                    (size.rows | size.columns | size.depth) <= INT32_MAX)
        << "a matrix is too large: oneDNN takes up to 2147483647 rows and columns; "
        << product.describe_inputs();
    product.create_output(*this);
}

void MklMatmulOp::run() {
    float *a = product.a->ptr<float>(), *b = product.b->ptr<float>(), *c = product.c->ptr<float>();
    if (product.has_empty_tensor()) {
        if (product.c->size > 0) __builtin_memset(c, 0, product.c->size);
        return;
    }
    const extdeps::MatmulGeometry& size = product.geometry;
    for (int64 index = 0; index < size.batch; index++) {
        extdeps::onednn::check(
            dnnl_sgemm(size.trans_a ? 'T' : 'N', size.trans_b ? 'T' : 'N', size.rows, size.columns,
                       size.depth, 1, a + index * size.rows * size.depth, size.a_pitch(),
                       b + index * size.depth * size.columns, size.b_pitch(), 0,
                       c + index * size.rows * size.columns, size.columns),
            "multiply matrices");
    }
}

VarPtr MklMatmulOp::grad(Var*, Var* dout, Var*, int v_index) {
    return product.gradient(name(), dout, v_index);
}

}  // namespace jittor
