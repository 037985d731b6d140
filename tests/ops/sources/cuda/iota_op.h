#pragma once
#include "op.h"
namespace jittor {

struct IotaOp : Op {
    Var* y;
    IotaOp(int count);
    const char* name() const override { return "iota"; }
    void run() override;
};

}
