#pragma once
#include "op.h"
namespace jittor {

/** Gives x, and sets the elements of x above `most` to it. */
struct ClipOp : Op {
    Var *x, *y;
    float most;
    ClipOp(Var* x, float most) : x(x), most(most) { y = create_output(x->shape, x->dtype()); }
    const char* name() const override { return "clip"; }
    void run() override;
    VarPtr grad(Var*, Var* dout, Var*, int) override { return dout; }
};

/** Adds x to total. Its output has no shape, and `use` says what it does with that. */
struct AccumulateOp : Op {
    Var *total, *x, *y;
    NanoString use;
    AccumulateOp(Var* total, Var* x, NanoString use = "none") : total(total), x(x), use(use) {
        y = create_output(nullptr, x->dtype());
    }
    const char* name() const override { return "accumulate"; }
    void run() override;
};

struct ScaleOp : Op {
    Var *x, *y;
    double factor;
    ScaleOp(Var* x, double factor) : x(x), factor(factor) { y = create_output(x->shape, x->dtype()); }
    const char* name() const override { return "scale"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};

/** Twice x. Its grad() works in place. */
struct TwiceOp : ScaleOp {
    TwiceOp(Var* x) : ScaleOp(x, 2) {}
    const char* name() const override { return "twice"; }
    VarPtr grad(Var*, Var* dout, Var*, int) override {
        for (index_t i = 0; i < dout->num; i++) dout->ptr<float>()[i] *= 2;
        return dout;
    }
};

/** The square of a scalar. Its run stores the scalar for grad(), in a member or on the heap. */
struct SquareOp : Op {
    Var *x, *y;
    double member = 0;
    vector<double> heap = {0};
    bool on_heap;
    SquareOp(Var* x, bool on_heap = false) : x(x), on_heap(on_heap) { y = create_output(x->shape, x->dtype()); }
    const char* name() const override { return "square"; }
    void run() override;
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
};

}
