// Convolutions by plain loops, to try conv_geometry.h in three dimensions without a GPU.
#pragma once
#include "extdeps/conv_geometry.h"

namespace jittor {

void convolve_directly(const extdeps::Convolution& call);
VarPtr direct_gradient(const extdeps::Convolution& call, Var* dout, int input_index);

struct DirectConv3dOp : Op {
    extdeps::Convolution call;
    DirectConv3dOp(Var* x, Var* w, int sd, int sh, int sw, int pd, int ph, int pw, int dd, int dh,
                   int dw, int groups, NanoString xformat)
        : call(x, w, nullptr, {}, {sd, sh, sw, pd, ph, pw, dd, dh, dw, groups, xformat}) {
        call.create_output(*this);
    }
    const char* name() const override { return "direct_conv3d"; }
    void run() override { convolve_directly(call); }
    VarPtr grad(Var*, Var* dout, Var*, int index) override {
        return direct_gradient(call, dout, index);
    }
};

struct DirectBackwardXOp : Op {
    extdeps::Convolution call;
    DirectBackwardXOp(Var* w, Var* y, int depth, int height, int width, int sd, int sh, int sw,
                      int pd, int ph, int pw, int dd, int dh, int dw, int groups,
                      NanoString xformat)
        : call(nullptr, w, y, {depth, height, width},
               {sd, sh, sw, pd, ph, pw, dd, dh, dw, groups, xformat}) {
        call.create_output(*this);
    }
    const char* name() const override { return "direct_backward_x"; }
    void run() override { convolve_directly(call); }
};

struct DirectBackwardWOp : Op {
    extdeps::Convolution call;
    DirectBackwardWOp(Var* x, Var* y, int kd, int kh, int kw, int sd, int sh, int sw, int pd,
                      int ph, int pw, int dd, int dh, int dw, int groups, NanoString xformat)
        : call(x, nullptr, y, {kd, kh, kw}, {sd, sh, sw, pd, ph, pw, dd, dh, dw, groups, xformat}) {
        call.create_output(*this);
    }
    const char* name() const override { return "direct_backward_w"; }
    void run() override { convolve_directly(call); }
};

}  // namespace jittor
