#include "var.h"
#include "row_sum_op.h"
namespace jittor {
#ifndef JIT
RowSumOp::RowSumOp(Var* x, double scale) : x(x), scale(scale) { y = create_output(nullptr, x->dtype()); }
void RowSumOp::infer_shape() {
    ASSERTop(x->shape.size(), ==, 2) << "x must be a matrix";
    y->set_shape({x->shape[0]});
}
void RowSumOp::jit_prepare(JK& jk) { add_jit_define(jk, "T", x->dtype()); }
#else
void RowSumOp::jit_run() {
    index_t rows = x->shape[0], columns = x->shape[1];
    for (index_t i = 0; i < rows; i++) {
        T sum = 0;
        for (index_t j = 0; j < columns; j++) sum += x->ptr<T>()[i * columns + j];
        y->ptr<T>()[i] = sum * scale;
    }
}
#endif
}
