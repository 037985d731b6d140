#include "cudnn_conv_op.h"

namespace jittor {

CudnnConvOp::CudnnConvOp(Var* x, Var* w, int strideh, int stridew, int paddingh, int paddingw,
                         int dilationh, int dilationw, int groups, NanoString xformat,
                         NanoString wformat, NanoString yformat)
    : convolution(*this, x, w, nullptr, {},
                  {strideh, stridew, paddingh, paddingw, dilationh, dilationw, groups, xformat,
                   wformat, yformat}) {}

}  // namespace jittor
