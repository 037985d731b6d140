// What a call may do besides writing its outputs, and catching a run that writes into an input.
#include <dlfcn.h>
#include <string.h>

#include "call.h"

namespace extdeps {
namespace {

// Set once an op has called another that may keep state, which no mark could have told.
bool calls_stateful_kernels = false;

// The shifts are Marsaglia's of full period, so that changes such as flipped signs do not cancel.
uint64_t checksum_of_block(const char* data, size_t bytes) {
    using Pair = uint64_t __attribute__((vector_size(16)));
    Pair sums[4] = {};
    auto add = [&](const char* line) {
#pragma GCC unroll 4
        for (int lane = 0; lane < 4; lane++) {
            Pair words;
            memcpy(&words, line + lane * sizeof words, sizeof words);
            sums[lane] += words;
            sums[lane] ^= sums[lane] << 7;
            sums[lane] ^= sums[lane] >> 9;
        }
    };
    size_t at = 0;
    for (; at + sizeof sums <= bytes; at += sizeof sums) add(data + at);
    char rest[sizeof sums] = {};
    if (at < bytes) memcpy(rest, data + at, bytes - at);
    add(rest);
    uint64_t sum = 0;
    for (const Pair& pair : sums) {
        for (int half = 0; half < 2; half++)
            sum = (sum ^ sum >> 32 ^ pair[half]) * 0x9e3779b97f4a7c15;
    }
    return sum;
}

uint64_t checksum(const void* data, size_t bytes) {
    constexpr size_t block = 1 << 18;
    const char* start = static_cast<const char*>(data);
    if (bytes <= 4 * block) return checksum_of_block(start, bytes);
    uint64_t sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (size_t at = 0; at < bytes; at += block) {
        sum += checksum_of_block(start + at, bytes - at < block ? bytes - at : block) * (at + 1);
    }
    return sum;
}

// Reading a GPU's memory makes the host wait, so each kernel is watched in its first run alone.
struct WatchedOnGpu {
    ExtdepsKernel kernel;
    uint64_t written_inputs;  // a bit for each, counted modulo 64
    WatchedOnGpu* next;
};
WatchedOnGpu* watched_on_gpu = nullptr;

const WatchedOnGpu* first_gpu_run(ExtdepsKernel kernel) {
    WatchedOnGpu* run = __atomic_load_n(&watched_on_gpu, __ATOMIC_ACQUIRE);
    while (run && run->kernel != kernel) run = run->next;
    return run;
}

// False if the host cannot read it now.
bool checksum_of_input(const ExtdepsCall& call, const Slot& input, uint64_t& sum) {
    if (call.info.device.type == EXTDEPS_CPU || input.size == 0) {
        sum = checksum(input.mem_ptr, input.size);
        return true;
    }
    void* copy = call.read_gpu ? allocate_host(input.size) : nullptr;
    bool is_read =
        copy && call.read_gpu(call.host.context, copy, input.mem_ptr, input.size, call.stream);
    if (is_read) sum = checksum(copy, input.size);
    free(copy);
    return is_read;
}

}  // namespace

// The marks are symbols, which ops/effects.py, ops/glue.py and snippet_marks.h give a binary.
int32_t effects_of_binary(void* address, const char* is_capturable) {
    Dl_info binary, holder;
    void* handle =
        dladdr(address, &binary) ? dlopen(binary.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (!handle) return EXTDEPS_MAY_KEEP_STATE | EXTDEPS_MAY_WRITE_INPUTS | EXTDEPS_REFUSES_CAPTURE;
    // dlsym also looks in what the binary is linked with, whose state it can reach.
    int32_t effects = dlsym(handle, "extdeps_may_keep_state") ? EXTDEPS_MAY_KEEP_STATE : 0;
    auto has_own = [&](const char* mark) {
        void* found = dlsym(handle, mark);
        return found && dladdr(found, &holder) && holder.dli_fbase == binary.dli_fbase;
    };
    if (has_own("extdeps_is_pure")) effects = 0;
    if (!has_own("extdeps_is_pure") && !has_own("extdeps_only_reads_inputs"))
        effects |= EXTDEPS_MAY_WRITE_INPUTS;
    const int* can_capture = static_cast<const int*>(dlsym(handle, is_capturable));
    if (can_capture && !*can_capture) effects |= EXTDEPS_REFUSES_CAPTURE;
    dlclose(handle);
    dlerror();  // a missing mark is no failure, but the next reader of this would report it
    return effects;
}

int32_t effects_of_op(const Definition& definition) {
    constexpr int32_t is_known = 1 << 30;
    int32_t effects = __atomic_load_n(&definition.effects, __ATOMIC_RELAXED);
    if (effects & is_known) return effects & ~is_known;
    Text is_capturable("extdeps_is_capturable_");
    effects =
        effects_of_binary(&calls_stateful_kernels, (is_capturable << definition.info.name).c_str());
    if (!definition.run) effects &= EXTDEPS_MAY_KEEP_STATE;  // the rest is up to its kernels
    __atomic_store_n(&definition.effects, effects | is_known, __ATOMIC_RELAXED);
    return effects;
}

void declare_pure() {
    current_call().allowed_effects &= ~(EXTDEPS_MAY_KEEP_STATE | EXTDEPS_MAY_WRITE_INPUTS);
}
void declare_stateful() { current_call().info.effects |= EXTDEPS_MAY_KEEP_STATE; }
void declare_uncapturable() { current_call().info.effects |= EXTDEPS_REFUSES_CAPTURE; }

InputWatch::InputWatch(ExtdepsCall& call) : call_(call) {
    for (Slot* input : call.inputs) input->info.was_written = false;
    if (!call.watches_inputs || !(call.info.effects & EXTDEPS_MAY_WRITE_INPUTS)) return;
    bool is_on_gpu = call.info.device.type == EXTDEPS_CUDA;
    if (const WatchedOnGpu* first = is_on_gpu ? first_gpu_run(call.kernel) : nullptr) {
        for (size_t at = 0; at < call.inputs.size(); at++)
            call.inputs[at]->info.was_written = first->written_inputs >> at % 64 & 1;
        return;
    }
    before_.resize(call.inputs.size());
    for (size_t at = 0; at < before_.size(); at++) {
        if (!checksum_of_input(call, *call.inputs[at], before_[at])) before_.resize(0);
    }
}

void InputWatch::finish() {
    uint64_t written = 0, after;
    for (size_t at = 0; at < before_.size(); at++) {
        if (!checksum_of_input(call_, *call_.inputs[at], after)) return;
        call_.inputs[at]->info.was_written = after != before_[at];
        written |= uint64_t{after != before_[at]} << at % 64;
    }
    if (before_.size() == 0 || call_.info.device.type != EXTDEPS_CUDA) return;
    auto* run = new WatchedOnGpu{call_.kernel, written, nullptr};
    while (!__atomic_compare_exchange_n(&watched_on_gpu, &run->next, run, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) {
    }
}

}  // namespace extdeps

void ExtdepsCall::add_effects(int32_t effects) {
    if (__atomic_load_n(&extdeps::calls_stateful_kernels, __ATOMIC_RELAXED))
        effects |= EXTDEPS_MAY_KEEP_STATE;
    if (info.device.type != EXTDEPS_CUDA) effects &= ~EXTDEPS_REFUSES_CAPTURE;
    info.effects |= effects & allowed_effects;
}

void ExtdepsCall::add_effects_of(const ExtdepsCall& nested) {
    if (!(nested.info.effects & ~info.effects & allowed_effects & EXTDEPS_MAY_KEEP_STATE)) return;
    __atomic_store_n(&extdeps::calls_stateful_kernels, true, __ATOMIC_RELAXED);
    info.effects |= EXTDEPS_MAY_KEEP_STATE;
}
