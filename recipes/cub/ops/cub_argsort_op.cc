#include "cub_argsort_op.h"

#include "arguments.h"
#ifdef JIT
#include "argsort.cuh"
#endif

namespace jittor {

using namespace extdeps::cub_ops;

#ifndef JIT
CubArgsortOp::CubArgsortOp(Var* x, bool descending, NanoString dtype)
    : CubArgsortOp(x, nullptr, nullptr, descending, dtype) {}

CubArgsortOp::CubArgsortOp(Var* x, Var* indexes, Var* offsets, bool descending, NanoString dtype)
    : x(x), indexes(indexes), offsets(offsets), descending(descending) {
    accept_input(*this, x, "x");
    if (offsets) require_offsets(offsets, x);
    require_index_dtype(dtype, indexes ? 1 : rows_of(x).width, x, "x");
    if (indexes) {
        const NanoString& given = indexes->ns;
        EXTDEPS_REQUIRE(given.is_int() && indexes->shape == x->shape)
            << "indexes must hold integers in x's shape; " << describe("indexes", indexes)
            << " and " << describe("x", x);
        EXTDEPS_REQUIRE(largest_value(given) <= largest_value(dtype) &&
                        (given.is_unsigned() || !dtype.is_unsigned()))
            << "dtype " << dtype << " cannot hold all that indexes may; pass dtype='" << given
            << "', since " << describe("indexes", indexes);
    }
    sorted_indexes = create_output(x->shape, dtype);
    sorted_values = create_output(x->shape, x->ns);
}

void CubArgsortOp::jit_prepare(JK& jk) { define_key_type(jk, x); }
#else
void CubArgsortOp::jit_run() {
    if (x->num > 0) argsort<Key>(x, indexes, offsets, descending, sorted_indexes, sorted_values);
}
#endif

}  // namespace jittor
