#pragma once
#include "op.h"
namespace jittor {

struct AxpyOp : Op {
    Var *x, *y, *z;
    double a;
    AxpyOp(double a, Var* x, Var* y, bool on_cpu = false);
    const char* name() const override { return "axpy"; }
    DECLARE_jit_run;
};

}
