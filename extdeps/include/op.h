#pragma once
#include "executor.h"
#include "extdeps/jit_key.h"
#include "var.h"

namespace jittor {

struct Op {
    NodeFlags flags;

    virtual ~Op();
    virtual const char* name() const;
    virtual void infer_shape();
    virtual void run();
    virtual void jit_prepare(JK& key);
    virtual VarPtr grad(Var* out, Var* dout, Var* v, int v_index);

    Var* create_output(const NanoVector& shape, const NanoString& dtype);
    // Makes an input the next output.
    void forward(Var* input);
};

}  // namespace jittor

#define DECLARE_jit_run                       \
    void jit_prepare(::jittor::JK&) override; \
    void jit_run()
