// The cuDNN stand-in's descriptors. Only cudnn.cc includes this.
#pragma once
#include <cudnn.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "elements.h"

using Numbers = std::vector<int64_t>;

struct cudnnTensorStruct {
    cudnnDataType_t type;
    Numbers extents, strides;

    size_t span() const {
        size_t last = 0;
        for (size_t axis = 0; axis < extents.size(); axis++) {
            last += (extents[axis] - 1) * strides[axis];
        }
        return last + 1;
    }
    standin::Elements elements(const char* what, const void* address) const {
        cudaDataType element = type == CUDNN_DATA_DOUBLE  ? CUDA_R_64F
                               : type == CUDNN_DATA_FLOAT ? CUDA_R_32F
                               : type == CUDNN_DATA_HALF  ? CUDA_R_16F
                                                          : CUDA_R_16BF;
        return {what, address, element, span()};
    }
};

struct cudnnFilterStruct : cudnnTensorStruct {
    cudnnTensorFormat_t format;
};

struct cudnnConvolutionStruct {
    Numbers padding, stride, dilation;
    cudnnConvolutionMode_t mode;
    cudnnDataType_t compute;
    cudnnMathType_t math = CUDNN_DEFAULT_MATH;
    int groups = 1;

    Numbers output_extents(const cudnnTensorStruct& x, const cudnnTensorStruct& w) const {
        Numbers extents = {x.extents[0], w.extents[0]};
        for (size_t at = 0; at < padding.size(); at++) {
            int64_t reach = (w.extents[2 + at] - 1) * dilation[at] + 1;
            extents.push_back(1 + (x.extents[2 + at] + 2 * padding[at] - reach) / stride[at]);
        }
        return extents;
    }
};

// Extents are (N, C, spatial...) in either format.
static Numbers packed_strides(const Numbers& extents, cudnnTensorFormat_t format) {
    Numbers strides(extents.size());
    int64_t step = 1;
    auto place = [&](size_t axis) { strides[axis] = step, step *= extents[axis]; };
    if (format == CUDNN_TENSOR_NHWC) place(1);
    for (size_t axis = extents.size(); axis-- > 2;) place(axis);
    if (format == CUDNN_TENSOR_NCHW) place(1);
    place(0);
    return strides;
}

static bool none_below(int least, const int* values, int count) {
    return std::all_of(values, values + count, [&](int value) { return value >= least; });
}

static bool is_float(cudnnDataType_t type) {
    return type == CUDNN_DATA_FLOAT || type == CUDNN_DATA_DOUBLE || type == CUDNN_DATA_HALF ||
           type == CUDNN_DATA_BFLOAT16;
}

static bool is_tensor_rank(int rank) { return rank >= 4 && rank <= CUDNN_DIM_MAX; }

#define LIFETIME(Kind, Struct)                                         \
    cudnnStatus_t cudnnCreate##Kind##Descriptor(Struct** descriptor) { \
        return *descriptor = new Struct(), CUDNN_STATUS_SUCCESS;       \
    }                                                                  \
    cudnnStatus_t cudnnDestroy##Kind##Descriptor(Struct* descriptor) { \
        return delete descriptor, CUDNN_STATUS_SUCCESS;                \
    }
LIFETIME(Tensor, cudnnTensorStruct)
LIFETIME(Filter, cudnnFilterStruct)
LIFETIME(Convolution, cudnnConvolutionStruct)

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int extents[], const int strides[]) {
    if (!is_tensor_rank(rank)) return CUDNN_STATUS_NOT_SUPPORTED;
    if (!is_float(type) || !none_below(1, extents, rank) || !none_below(1, strides, rank)) {
        return CUDNN_STATUS_BAD_PARAM;
    }
    *tensor = {type, {extents, extents + rank}, {strides, strides + rank}};
    return tensor->span() <= INT32_MAX ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
    *tensor = {type, {n, c, h, w}, packed_strides({n, c, h, w}, format)};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int rank, const int sizes[]) {
    if (!is_tensor_rank(rank)) return CUDNN_STATUS_NOT_SUPPORTED;
    if (!is_float(type) || unsigned(format) > CUDNN_TENSOR_NHWC || !none_below(1, sizes, rank)) {
        return CUDNN_STATUS_BAD_PARAM;
    }
    Numbers extents(sizes, sizes + rank);
    *filter = {{type, extents, packed_strides(extents, format)}, format};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
    const int extents[] = {k, c, h, w};
    return cudnnSetFilterNdDescriptor(filter, type, format, 4, extents);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int rank,
                                              const int padding[], const int stride[],
                                              const int dilation[], cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
    if (!is_tensor_rank(rank + 2)) return CUDNN_STATUS_NOT_SUPPORTED;
    bool can_compute = is_float(compute) && compute != CUDNN_DATA_BFLOAT16;
    if (!can_compute || unsigned(mode) > CUDNN_CROSS_CORRELATION || !none_below(0, padding, rank) ||
        !none_below(1, stride, rank) || !none_below(1, dilation, rank)) {
        return CUDNN_STATUS_BAD_PARAM;
    }
    *convolution = {{padding, padding + rank},
                    {stride, stride + rank},
                    {dilation, dilation + rank},
                    mode,
                    compute};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t convolution, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t compute) {
    const int padding[] = {pad_h, pad_w}, stride[] = {u, v}, dilation[] = {dilation_h, dilation_w};
    return cudnnSetConvolutionNdDescriptor(convolution, 2, padding, stride, dilation, mode,
                                           compute);
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
    if (groups < 1) return CUDNN_STATUS_BAD_PARAM;
    return convolution->groups = groups, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                          cudnnMathType_t math) {
    if (unsigned(math) > CUDNN_FMA_MATH) return CUDNN_STATUS_BAD_PARAM;
    return convolution->math = math, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolution2dForwardOutputDim(cudnnConvolutionDescriptor_t convolution,
                                                    cudnnTensorDescriptor_t x,
                                                    cudnnFilterDescriptor_t filter, int* n, int* c,
                                                    int* h, int* w) {
    Numbers extents = convolution->output_extents(*x, *filter);
    *n = extents[0], *c = extents[1], *h = extents[2], *w = extents[3];
    return CUDNN_STATUS_SUCCESS;
}
