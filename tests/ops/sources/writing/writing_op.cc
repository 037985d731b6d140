#include "ops/op_register.h"
#include "writing_op.h"
namespace jittor {

static auto make_scale = get_op_info("scale").get_constructor<VarPtr, Var*, double>();

void ClipOp::run() {
    float* values = x->ptr<float>();
    memcpy(y->mem_ptr, values, x->size);
    for (index_t i = 0; i < x->num; i++) if (values[i] > most) values[i] = most;
}

void AccumulateOp::run() {
    float* sums = total->ptr<float>();
    for (index_t i = 0; i < x->num; i++) sums[i] += x->ptr<float>()[i];
    if (use == "last") y->ptr<float>()[x->num - 1] = 0;
    if (use == "all") memcpy(y->mem_ptr, x->mem_ptr, x->size);
    if (use == "parallel") {
#pragma omp parallel for
        for (index_t i = 0; i < x->num; i++) y->ptr<float>()[i] = sums[i];
    }
}

void ScaleOp::run() {
    for (index_t i = 0; i < x->num; i++) y->ptr<float>()[i] = x->ptr<float>()[i] * factor;
}

VarPtr ScaleOp::grad(Var*, Var* dout, Var*, int) { return make_scale(dout, factor); }

void SquareOp::run() {
    float value = *x->ptr<float>();
    (on_heap ? heap[0] : member) = value;
    *y->ptr<float>() = value * value;
}

VarPtr SquareOp::grad(Var*, Var* dout, Var*, int) { return make_scale(dout, 2 * (on_heap ? heap[0] : member)); }

}
