#include "gram_op.h"

#include <dnnl.h>

namespace jittor {

GramOp::GramOp(Var* x, float scale) : x(x), scale(scale) {
    ASSERT(x->shape.size() == 2 && x->num > 0) << "x must be a matrix that is not empty";
    ASSERTop(x->dtype(), ==, ns_float32);
    y = create_output({x->shape[0], x->shape[0]}, ns_float32);
}

void GramOp::run() {
    index_t rows = x->shape[0], depth = x->shape[1];
    const float* values = x->ptr<float>();
    dnnl_status_t status = dnnl_sgemm('N', 'T', rows, rows, depth, scale, values, depth, values,
                                      depth, 0, y->ptr<float>(), rows);
    ASSERTop(status, ==, dnnl_success);
}

}  // namespace jittor
