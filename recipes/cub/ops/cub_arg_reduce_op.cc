#include "cub_arg_reduce_op.h"

#include "arguments.h"
#ifdef JIT
#include "arg_reduce.cuh"
#endif

namespace jittor {

using namespace extdeps::cub_ops;

#ifndef JIT
CubArgReduceOp::CubArgReduceOp(Var* x, NanoString op, bool keepdims)
    : CubArgReduceOp(x, nullptr, op, keepdims) {}

CubArgReduceOp::CubArgReduceOp(Var* x, Var* offsets, NanoString op, bool keepdims)
    : x(x), offsets(offsets), is_maximum(op == ns_maximum) {
    accept_input(*this, x, "x");
    if (offsets) require_offsets(offsets, x);
    EXTDEPS_REQUIRE(is_maximum || op == ns_minimum)
        << "op must be 'minimum' or 'maximum', not '" << op << "'";
    EXTDEPS_REQUIRE(rows_of(x).width > 0)
        << "x's last axis is empty, so it has no " << op << "; " << describe("x", x);
    NanoVector shape;
    for (int axis = 0; axis + 1 < x->shape.size(); axis++) shape.push_back(x->shape[axis]);
    if (keepdims && x->shape.size() > 0) shape.push_back(1);
    index = create_output(shape, ns_int32);
    value = create_output(shape, x->ns);
}

void CubArgReduceOp::jit_prepare(JK& jk) { define_key_type(jk, x); }
#else
void CubArgReduceOp::jit_run() {
    if (x->num > 0) arg_reduce<Key>(x, offsets, is_maximum, index, value);
}
#endif

}  // namespace jittor
