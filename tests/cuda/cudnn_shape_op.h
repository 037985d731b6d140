#pragma once
#include "extdeps/conv_geometry.h"

namespace jittor {

/** y's extents by our geometry, and by cuDNN from our descriptors. `numbers` are the strides,
paddings, dilations and groups. */
struct CudnnShapeOp : Op {
    extdeps::Convolution call;
    NanoString dtype;
    bool channels_last;
    Var *ours, *theirs;

    CudnnShapeOp(Var* x, Var* w, NanoVector numbers, NanoString xformat, NanoString wformat,
                 NanoString yformat, NanoString dtype, bool channels_last);
    const char* name() const override { return "cudnn_shape"; }
    void run() override;
};

}  // namespace jittor
