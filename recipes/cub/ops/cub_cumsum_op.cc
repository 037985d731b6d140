#include "cub_cumsum_op.h"

#include "arguments.h"
#include "ops/op_register.h"
#ifdef JIT
#include "cumsum.cuh"
#endif

namespace jittor {

using namespace extdeps::cub_ops;

#ifndef JIT
// Integers are summed unsigned: the bits are the same, wrapping is defined, and kernels are shared.
static NanoString summed_as(const NanoString& dtype) {
    if (!dtype.is_int()) return dtype;
    return NanoString(ExtdepsDtype{EXTDEPS_DTYPE_UINT, dtype.to_dtype().bits, 1});
}

CubCumsumOp::CubCumsumOp(Var* x, bool reverse) : x(x), reverse(reverse) {
    accept_input(*this, x, "x");
    y = create_output(x->shape, x->ns.is_bool() ? ns_int64 : x->ns);
    extdeps::gradient_ignores_outputs();
}

VarPtr CubCumsumOp::grad(Var*, Var* dout, Var*, int) {
    return get_op_info(name()).get_constructor<VarPtr, Var*, bool>()(dout, !reverse);
}

void CubCumsumOp::jit_prepare(JK& jk) {
    NanoString out = summed_as(y->ns);
    add_jit_define(jk, "In", summed_as(x->ns));
    add_jit_define(jk, "Sum", out.dsize() >= 4 ? out : out.is_float() ? ns_float32 : ns_uint32);
    add_jit_define(jk, "Out", out);
}
#else
void CubCumsumOp::jit_run() {
    if (x->num > 0) cumsum<Sum>(x->ptr<In>(), y->ptr<Out>(), x->num, rows_of(x).width, reverse);
}
#endif

}  // namespace jittor
