#pragma once
#include "op.h"

namespace jittor {

struct CubArgReduceOp : Op {
    Var *x, *offsets, *index, *value;
    bool is_maximum;

    /** The "minimum" or "maximum" along x's last axis, as (index, value).

    index is int32. The first of equal values wins, and a NaN wins over any number. */
    // @attrs(multiple_outputs)
    CubArgReduceOp(Var* x, NanoString op, bool keepdims = false);

    /** The same, where row i is x.flat[offsets[i]:offsets[i + 1]].

    offsets is int32 and rows + 1 long. An index counts from its row's start. An empty row gives
    the index -1 and the value 0. */
    // @attrs(multiple_outputs)
    CubArgReduceOp(Var* x, Var* offsets, NanoString op, bool keepdims = false);

    const char* name() const override { return "cub_arg_reduce"; }
    DECLARE_jit_run;
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
