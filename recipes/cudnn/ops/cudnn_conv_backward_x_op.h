#pragma once
#include "convolution.h"

namespace jittor {

/** The gradient of cudnn_conv with respect to x, in xformat.

y is the gradient of cudnn_conv's result; height and width are x's. */
struct CudnnConvBackwardXOp : Op {
    extdeps::cudnn::Convolution convolution;

    CudnnConvBackwardXOp(Var* w, Var* y, int height, int width, int strideh = 1, int stridew = 1,
                         int paddingh = 0, int paddingw = 0, int dilationh = 1, int dilationw = 1,
                         int groups = 1, NanoString xformat = "abcd", NanoString wformat = "oihw",
                         NanoString yformat = "abcd", bool tf32 = false);
    const char* name() const override { return "cudnn_conv_backward_x"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int index) override { return convolution.grad(dout, index); }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
