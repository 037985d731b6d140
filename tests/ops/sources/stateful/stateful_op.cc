#include <random>
#include "ops/op_register.h"
#include "stateful_op.h"
namespace jittor {

static auto make_duplicate = get_op_info("duplicate").get_constructor<VarPtr, Var*>();
static int runs;
static std::minstd_rand generator;

void RestartOp::run() {
    *y->ptr<float>() = runs;
    runs = 0;
    generator.seed(12345);
}

void TallyOp::run() {
    runs++;
    for (index_t i = 0; i < x->num; i++) y->ptr<float>()[i] = x->ptr<float>()[i] + runs;
}

void NoiseOp::run() {
    for (index_t i = 0; i < y->num; i++) y->ptr<float>()[i] = generator() % 1000 / 1000.0f;
}

void DropoutOp::run() {
    for (index_t i = 0; i < x->num; i++) {
        mask.push_back(generator() % 1000 < 500 ? 0 : 2);
        y->ptr<float>()[i] = x->ptr<float>()[i] * mask[i];
    }
}

VarPtr DropoutOp::grad(Var*, Var* dout, Var*, int) {
    VarPtr dx = make_duplicate(dout);
    for (index_t i = 0; i < x->num; i++) dx->ptr<float>()[i] *= mask.at(i);
    return dx;
}

}
