#include "arguments.h"

namespace extdeps::cub_ops {

using namespace jittor;

Rows rows_of(const Var* x) {
    Rows rows = {1, 1};
    for (int64 extent : x->shape) rows = {rows.count * rows.width, extent};
    return rows;
}

void accept_input(Op& op, const Var* x, const char* name) {
    EXTDEPS_REQUIRE(x->ns.is_float() || x->ns.is_int() || x->ns.is_bool())
        << name << " must be real; " << describe(name, x);
    EXTDEPS_REQUIRE(x->num <= INT32_MAX) << name << " is too large: CUB takes up to " << INT32_MAX
                                         << " elements; " << describe(name, x);
    op.flags.set(NodeFlags::_cpu, 0);
    op.flags.set(NodeFlags::_cuda, 1);
    extdeps::declare_pure();
}

void require_offsets(const Var* offsets, const Var* x) {
    int64 length = rows_of(x).count + 1;
    EXTDEPS_REQUIRE(offsets->ns == ns_int32 && offsets->shape == NanoVector(length))
        << "offsets must be int32 with the shape [" << length << "], one more than x has rows; "
        << describe("offsets", offsets) << " and " << describe("x", x);
}

void require_index_dtype(const NanoString& dtype, int64 extent, const Var* x, const char* name) {
    EXTDEPS_REQUIRE(dtype.is_int()) << "dtype must be an integer dtype, not " << dtype;
    EXTDEPS_REQUIRE(x->num == 0 || uint64(extent - 1) <= largest_value(dtype))
        << "dtype " << dtype << " cannot hold the index " << extent - 1 << "; "
        << describe(name, x);
}

uint64 largest_value(const NanoString& integer_dtype) {
    return UINT64_MAX >> (64 - 8 * integer_dtype.dsize() + !integer_dtype.is_unsigned());
}

void define_key_type(JK& key, const Var* x) {
    add_jit_define(key, "Key", x->dsize() <= 4 ? ns_uint32 : ns_uint64);
}

Text describe(const char* name, const Var* array) {
    Text text(name);
    text << " has the shape " << array->shape << " (" << array->ns << ")";
    return text;
}

}  // namespace extdeps::cub_ops
