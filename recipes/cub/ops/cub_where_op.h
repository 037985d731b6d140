#pragma once
#include "op.h"

namespace jittor {

/** The indexes of cond's nonzero elements, in row-major order: one array for each axis.

Their length depends on the data, so the call waits for its stream. */
struct CubWhereOp : Op {
    Var* cond;
    NanoVector extents;
    Var* indexes[EXTDEPS_MAX_RANK];

    // @attrs(multiple_outputs)
    CubWhereOp(Var* cond, NanoString dtype = ns_int32);
    const char* name() const override { return "cub_where"; }
    DECLARE_jit_run;
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
