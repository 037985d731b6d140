#include "increment_op.h"

namespace jittor {
#ifndef JIT
IncrementOp::IncrementOp(Var* x) : x(x) { y = create_output(x->shape, x->dtype()); }
void IncrementOp::jit_prepare(JK& jk) { add_jit_define(jk, "T", x->dtype()); }
#else
void IncrementOp::jit_run() {
    for (index_t i = 0; i < x->num; i++) y->ptr<T>()[i] = x->ptr<T>()[i] + 1;
}
#endif
}  // namespace jittor
