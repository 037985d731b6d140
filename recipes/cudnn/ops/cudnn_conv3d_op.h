#pragma once
#include "convolution.h"

namespace jittor {

/** cudnn_conv in three dimensions.

x and the result are in xformat, such as ncdhw or ndhwc. w is always
(output channels, input channels / groups, depth, height, width). */
struct CudnnConv3dOp : Op {
    extdeps::cudnn::Convolution convolution;

    CudnnConv3dOp(Var* x, Var* w, int strided = 1, int strideh = 1, int stridew = 1,
                  int paddingd = 0, int paddingh = 0, int paddingw = 0, int dilationd = 1,
                  int dilationh = 1, int dilationw = 1, int groups = 1,
                  NanoString xformat = "ncdhw", bool tf32 = false);
    const char* name() const override { return "cudnn_conv3d"; }
    void run() override { convolution.run(); }
    VarPtr grad(Var*, Var* dout, Var*, int index) override { return convolution.grad(dout, index); }
    EXTDEPS_USES_ONLY_CURRENT_STREAM;
};

}  // namespace jittor
