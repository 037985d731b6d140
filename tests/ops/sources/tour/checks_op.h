#pragma once
#include "op.h"
namespace jittor {

struct CheckOp : Op {
    string what;
    Var* evaluations;
    CheckOp(string what);
    const char* name() const override { return "check"; }
    void infer_shape() override;
    void run() override;
};

}
