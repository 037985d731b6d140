#pragma once
#include "convolution.h"

namespace jittor {

/** The gradient of mkl_conv with respect to x, in xformat.

y is the gradient of the convolution's result, and height and width are those of x. The other
arguments are as in mkl_conv. */
struct MklConvBackwardXOp : Op {
    extdeps::onednn::Convolution convolution;

    MklConvBackwardXOp(Var* w, Var* y, int height, int width, int strideh = 1, int stridew = 1,
                       int paddingh = 0, int paddingw = 0, int dilationh = 1, int dilationw = 1,
                       int groups = 1, NanoString xformat = "abcd", NanoString wformat = "oihw",
                       NanoString yformat = "abcd");
    const char* name() const override { return "mkl_conv_backward_x"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int v_index) override {
        return convolution.grad(dout, v_index);
    }
};

}  // namespace jittor
