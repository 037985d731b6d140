#include "ops/op_register.h"
#include "products_op.h"
namespace jittor {

static auto make_times = get_op_info("times").get_constructor<VarPtr, Var*, Var*, double>();
static auto make_filled = get_op_info("filled").get_constructor<VarPtr, Var*, NanoVector>();
static auto make_absent = get_op_info("absent").get_constructor<VarPtr, Var*>();

TimesOp::TimesOp(Var* a, Var* b, double scale, NanoString fault) : a(a), b(b), scale(scale), fault(fault) {
    y = create_output(a->shape, a->dtype());
}

void TimesOp::run() {
    for (index_t i = 0; i < y->num; i++) y->ptr<double>()[i] = a->ptr<double>()[i] * b->ptr<double>()[i] * scale;
}

VarPtr TimesOp::grad(Var* out, Var* dout, Var* v, int v_index) {
    ASSERT(out == y && v == (v_index ? b : a));
    if (fault == "none_for_b" && v_index == 1) return nullptr;
    if (fault == "identity") return dout;
    if (fault == "shape") return make_filled(v, {1, 1});
    if (fault == "absent") return make_absent(v);
    return make_times(dout, v_index ? a : b, scale);
}

PowersOp::PowersOp(Var* x) : x(x) {
    exponential = create_output(x->shape, x->dtype());
    square = create_output(x->shape, x->dtype());
    forward(x);
}

void PowersOp::run() {
    for (index_t i = 0; i < x->num; i++) {
        double value = x->ptr<double>()[i];
        exponential->ptr<double>()[i] = exp(value);
        square->ptr<double>()[i] = value * value;
    }
}

VarPtr PowersOp::grad(Var* out, Var* dout, Var* v, int v_index) {
    return out == exponential ? make_times(dout, out, 1) : make_times(make_times(dout, x, 4), make_filled(x, x->shape), 0.5);
}

}
