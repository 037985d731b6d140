// cuDNN's three convolutions, behind one interface.
#pragma once
#include "descriptors.h"

namespace extdeps::cudnn {

struct Buffers {
    void *x, *w, *y, *workspace;
    size_t workspace_bytes;
};

// Algorithms are cuDNN's numbers, and a set of them has a bit for each.
constexpr int algorithm_limit = CUDNN_CONVOLUTION_FWD_ALGO_COUNT;
using Ranking = SmallVector<int, 2 * algorithm_limit>;

// FFT and Winograd algorithms are in neither set: their errors grow with a whole tile's values,
// and one NaN spoils outputs that it has no part in.
struct Direction {
    unsigned repeatable;
    // These add into the output, in its type and in no fixed order.
    unsigned atomic;
    Ranking (*ask_heuristics)(cudnnHandle_t, const Descriptors&);
    cudnnStatus_t (*ask_workspace)(cudnnHandle_t, const Descriptors&, int algorithm, size_t*);
    cudnnStatus_t (*run)(cudnnHandle_t, const Descriptors&, int algorithm, const Buffers&);
};

// Heuristics only give an order. If they fail, each algorithm is still asked for itself.
template <class Performance, class Ask, class... Arguments>
Ranking rank_by(Ask ask, const Arguments&... arguments) {
    Performance found[2 * algorithm_limit];  // each may be listed with and without tensor cores
    int count = 0;
    if (ask(arguments..., 2 * algorithm_limit, &count, found) != CUDNN_STATUS_SUCCESS) count = 0;
    Ranking ranking;
    for (int index = 0; index < count; index++) {
        if (found[index].status == CUDNN_STATUS_SUCCESS) ranking.push_back(found[index].algo);
    }
    return ranking;
}

constexpr Direction forward = {
    1u << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM |
        1u << CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM |
        1u << CUDNN_CONVOLUTION_FWD_ALGO_GEMM,
    0,
    [](cudnnHandle_t handle, const Descriptors& of) {
        return rank_by<cudnnConvolutionFwdAlgoPerf_t>(cudnnGetConvolutionForwardAlgorithm_v7,
                                                      handle, of.x, of.w, of.convolution, of.y);
    },
    [](cudnnHandle_t handle, const Descriptors& of, int algorithm, size_t* bytes) {
        return cudnnGetConvolutionForwardWorkspaceSize(handle, of.x, of.w, of.convolution, of.y,
                                                       cudnnConvolutionFwdAlgo_t(algorithm), bytes);
    },
    [](cudnnHandle_t handle, const Descriptors& of, int algorithm, const Buffers& at) {
        return cudnnConvolutionForward(handle, Factor(1, of.type), of.x, at.x, of.w, at.w,
                                       of.convolution, cudnnConvolutionFwdAlgo_t(algorithm),
                                       at.workspace, at.workspace_bytes, Factor(0, of.type), of.y,
                                       at.y);
    },
};

constexpr Direction backward_x = {
    1u << CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
    1u << CUDNN_CONVOLUTION_BWD_DATA_ALGO_0,
    [](cudnnHandle_t handle, const Descriptors& of) {
        return rank_by<cudnnConvolutionBwdDataAlgoPerf_t>(
            cudnnGetConvolutionBackwardDataAlgorithm_v7, handle, of.w, of.y, of.convolution, of.x);
    },
    [](cudnnHandle_t handle, const Descriptors& of, int algorithm, size_t* bytes) {
        return cudnnGetConvolutionBackwardDataWorkspaceSize(
            handle, of.w, of.y, of.convolution, of.x, cudnnConvolutionBwdDataAlgo_t(algorithm),
            bytes);
    },
    [](cudnnHandle_t handle, const Descriptors& of, int algorithm, const Buffers& at) {
        return cudnnConvolutionBackwardData(handle, Factor(1, of.type), of.w, at.w, of.y, at.y,
                                            of.convolution,
                                            cudnnConvolutionBwdDataAlgo_t(algorithm), at.workspace,
                                            at.workspace_bytes, Factor(0, of.type), of.x, at.x);
    },
};

constexpr Direction backward_w = {
    1u << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1,
    1u << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0 | 1u << CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3,
    [](cudnnHandle_t handle, const Descriptors& of) {
        return rank_by<cudnnConvolutionBwdFilterAlgoPerf_t>(
            cudnnGetConvolutionBackwardFilterAlgorithm_v7, handle, of.x, of.y, of.convolution,
            of.w);
    },
    [](cudnnHandle_t handle, const Descriptors& of, int algorithm, size_t* bytes) {
        return cudnnGetConvolutionBackwardFilterWorkspaceSize(
            handle, of.x, of.y, of.convolution, of.w, cudnnConvolutionBwdFilterAlgo_t(algorithm),
            bytes);
    },
    [](cudnnHandle_t handle, const Descriptors& of, int algorithm, const Buffers& at) {
        return cudnnConvolutionBackwardFilter(
            handle, Factor(1, of.type), of.x, at.x, of.y, at.y, of.convolution,
            cudnnConvolutionBwdFilterAlgo_t(algorithm), at.workspace, at.workspace_bytes,
            Factor(0, of.type), of.w, at.w);
    },
};

inline const Direction& direction_giving(ConvRole result) {
    return result == ConvRole::x ? backward_x : result == ConvRole::w ? backward_w : forward;
}

}  // namespace extdeps::cudnn
