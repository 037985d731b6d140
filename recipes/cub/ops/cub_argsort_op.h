#pragma once
#include "op.h"

namespace jittor {

struct CubArgsortOp : Op {
    Var *x, *indexes, *offsets, *sorted_indexes, *sorted_values;
    bool descending;

    /** Sorts x along its last axis, and returns (indexes, values).

    Equal values keep their order, and NaN is the largest. */
    // @attrs(multiple_outputs)
    CubArgsortOp(Var* x, bool descending = false, NanoString dtype = ns_int32);

    /** Sorts the rows of x, moving indexes with them, and returns (indexes, values).

    indexes holds integers in x's shape. offsets is int32 and rows + 1 long: row i is
    x.flat[offsets[i]:offsets[i + 1]]. */
    // @attrs(multiple_outputs)
    CubArgsortOp(Var* x, Var* indexes, Var* offsets, bool descending = false,
                 NanoString dtype = ns_int32);

    const char* name() const override { return "cub_argsort"; }
    DECLARE_jit_run;
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
