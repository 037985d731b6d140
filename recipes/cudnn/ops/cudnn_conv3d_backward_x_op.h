#pragma once
#include "convolution.h"

namespace jittor {

/** The gradient of cudnn_conv3d with respect to x, in xformat.

y is the gradient of cudnn_conv3d's result; depth, height and width are x's. */
struct CudnnConv3dBackwardXOp : Op {
    extdeps::cudnn::Convolution convolution;

    CudnnConv3dBackwardXOp(Var* w, Var* y, int depth, int height, int width, int strided = 1,
                           int strideh = 1, int stridew = 1, int paddingd = 0, int paddingh = 0,
                           int paddingw = 0, int dilationd = 1, int dilationh = 1,
                           int dilationw = 1, int groups = 1, NanoString xformat = "ncdhw",
                           bool tf32 = false);
    const char* name() const override { return "cudnn_conv3d_backward_x"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int index) override { return convolution.grad(dout, index); }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
