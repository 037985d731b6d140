#pragma once
#include "op.h"
namespace jittor {

struct KeyedOp : Op {
    Var *x, *y;
    int number;
    string operation;
    KeyedOp(Var* x, int number, string operation = "add");
    const char* name() const override { return "keyed"; }
    DECLARE_jit_run;
};

}
