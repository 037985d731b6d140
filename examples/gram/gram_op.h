#pragma once
#include "op.h"

namespace jittor {

/** The dot product of each pair of rows of x, times scale. */
struct GramOp : Op {
    Var *x, *y;
    float scale;

    GramOp(Var* x, float scale = 1);
    const char* name() const override { return "gram"; }
    void run() override;
};

}  // namespace jittor
