#pragma once
#include "op.h"
namespace jittor {

struct TimesOp : Op {
    Var *a, *b, *y;
    double scale;
    NanoString fault;
    TimesOp(Var* a, Var* b, double scale = 1, NanoString fault = ns_void);
    const char* name() const override { return "times"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};

/** Gives exp(x), x * x and x itself. */
struct PowersOp : Op {
    Var *x, *exponential, *square;
    PowersOp(Var* x);
    const char* name() const override { return "powers"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};

struct FilledOp : Op {
    Var* y;
    FilledOp(Var* x, NanoVector shape) { y = create_output(shape, x->dtype()); }
    const char* name() const override { return "filled"; }
    void run() override { for (index_t i = 0; i < y->num; i++) y->ptr<double>()[i] = 1; }
};

}
