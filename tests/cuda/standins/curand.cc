// cuRAND's default generator, in its documented order: value n is from subsequence n mod 4096.
// The arithmetic is that of NVIDIA's header for kernels, compiled for the host.
#include <cuda_runtime.h>
#include <curand.h>
#include <math.h>

#include <map>

#define QUALIFIERS static inline
#include <curand_kernel.h>

#include "device.h"

struct curandGenerator_st {
    bool is_on_host;
    int device = 0;
    cudaStream_t stream = nullptr;
    unsigned long long seed = 0, offset = 0;
    std::map<unsigned, curandStateXORWOW> subsequences;

    curandStateXORWOW* next() {
        unsigned long long position = offset++;
        auto [found, is_new] = subsequences.try_emplace(position % 4096);
        if (is_new) curand_init(seed, position % 4096, position / 4096, &found->second);
        return &found->second;
    }
};

namespace {

curandStatus_t create(curandGenerator_t* generator, curandRngType_t type, bool is_on_host) {
    if (type != CURAND_RNG_PSEUDO_DEFAULT) return CURAND_STATUS_TYPE_ERROR;
    if (!is_on_host) standin::record("curandCreateGenerator");
    if (!is_on_host) standin::block("curandCreateGenerator");
    *generator = new curandGenerator_st{is_on_host, standin::current_device()};
    return CURAND_STATUS_SUCCESS;
}

// `draw` gives an Item: one value, or a pair.
template <class Item, class Value, class Draw>
curandStatus_t generate(curandGenerator_t generator, Value* values, size_t count, Draw draw) {
    size_t bytes = count * sizeof(Value);
    if (bytes % sizeof(Item) != 0) return CURAND_STATUS_LENGTH_NOT_MULTIPLE;
    void* target = values;
    if (generator->is_on_host && standin::is_on_device(values)) {
        return standin::complain("a host generator cannot reach the GPU"), CURAND_STATUS_TYPE_ERROR;
    }
    if (!generator->is_on_host) {
        if (uintptr_t(values) % sizeof(Item) != 0) standin::complain("a pair is misaligned");
        standin::block("cuRAND's setup");
        bool is_queued = standin::queue("curandGenerate", generator->device, generator->stream);
        target = is_queued ? standin::memory("cuRAND's output", values, bytes) : nullptr;
    }
    if (!target) return CURAND_STATUS_LAUNCH_FAILURE;
    for (size_t index = 0; index < bytes / sizeof(Item); index++) {
        static_cast<Item*>(target)[index] = draw(generator->next());
    }
    return CURAND_STATUS_SUCCESS;
}

}  // namespace

curandStatus_t curandGetProperty(libraryPropertyType type, int* value) {
    if (type != MAJOR_VERSION) return CURAND_STATUS_OUT_OF_RANGE;
    return *value = CURAND_VER_MAJOR, CURAND_STATUS_SUCCESS;
}

curandStatus_t curandCreateGenerator(curandGenerator_t* generator, curandRngType_t type) {
    return create(generator, type, false);
}
curandStatus_t curandCreateGeneratorHost(curandGenerator_t* generator, curandRngType_t type) {
    return create(generator, type, true);
}
curandStatus_t curandDestroyGenerator(curandGenerator_t generator) {
    if (!generator->is_on_host && generator->device != standin::current_device()) {
        standin::complain("a generator is destroyed on another device");
    }
    return delete generator, CURAND_STATUS_SUCCESS;
}

curandStatus_t curandSetStream(curandGenerator_t generator, cudaStream_t stream) {
    return generator->stream = stream, CURAND_STATUS_SUCCESS;
}
// Nothing promises that a new seed rewinds the generator, so here it does not.
curandStatus_t curandSetPseudoRandomGeneratorSeed(curandGenerator_t generator,
                                                  unsigned long long seed) {
    generator->subsequences.clear();
    return generator->seed = seed, CURAND_STATUS_SUCCESS;
}
curandStatus_t curandSetGeneratorOffset(curandGenerator_t generator, unsigned long long offset) {
    generator->subsequences.clear();
    return generator->offset = offset, CURAND_STATUS_SUCCESS;
}

curandStatus_t curandGenerateUniform(curandGenerator_t generator, float* values, size_t count) {
    return generate<float>(generator, values, count,
                           [](auto* state) { return curand_uniform(state); });
}
curandStatus_t curandGenerateUniformDouble(curandGenerator_t generator, double* values,
                                           size_t count) {
    return generate<double>(generator, values, count,
                            [](auto* state) { return curand_uniform_double(state); });
}
curandStatus_t curandGenerateNormal(curandGenerator_t generator, float* values, size_t count,
                                    float mean, float deviation) {
    return generate<float2>(generator, values, count, [&](auto* state) {
        float2 pair = curand_normal2(state);
        return float2{mean + deviation * pair.x, mean + deviation * pair.y};
    });
}
curandStatus_t curandGenerateNormalDouble(curandGenerator_t generator, double* values, size_t count,
                                          double mean, double deviation) {
    return generate<double2>(generator, values, count, [&](auto* state) {
        double2 pair = curand_normal2_double(state);
        return double2{mean + deviation * pair.x, mean + deviation * pair.y};
    });
}
