// The state of one call of an op.
#pragma once
#include <exception>

#include "extdeps/glue.h"

namespace extdeps {

class StepFailure : public std::exception {
public:
    StepFailure(ExtdepsStatus its_status, const char* text) : status(its_status), text_(text) {}
    const char* what() const noexcept override { return text_.c_str(); }

    ExtdepsStatus status;

private:
    Text text_;
};

template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void fail_with(ExtdepsStatus status,
                                                            const Parts&... parts) {
    Text text;
    (text << ... << parts);
    fail(status, text.c_str());
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
    fail_with<std::decay_t<const Parts>...>(EXTDEPS_INVALID_ARGUMENT, parts...);
}

unsigned late_failure_count();
[[noreturn]] void raise_late_failure();
void remember_log_function(const ExtdepsHost& host);

void* allocate_host(size_t bytes);

// Every Var is one of these.
struct Slot : jittor::Var {
    Slot(ExtdepsCall& its_call, const char* name, const jittor::NanoString& dtype);

    void resize(const jittor::NanoVector& new_shape);
    void bind(const void* data, size_t bytes);
    void require_buffer() const;
    const ExtdepsBufferInfo* describe();

    ExtdepsCall& call;
    ExtdepsBufferInfo info = {};
    bool is_output = false;
    bool has_capacity = false;  // its first dimension was negative
    bool is_bound = false;
    bool was_resized = false;  // by the current run
    size_t bound_bytes = 0;
    jittor::NanoVector planned_shape;
    jittor::int64 planned_count = 0;
    char output_name[16];
};

enum class Stage { creating, ready, running, differentiating };

// The call that this thread is in. Fails outside one.
ExtdepsCall& current_call();
ExtdepsCall* current_call_or_null();

using Definitions = SmallVector<const Definition*, 16>;
Definitions& definitions();
int find_definition(const char* name);  // the first overload, or -1

bool accepts(const ExtdepsOpInfo& op, const ExtdepsValue* values, int count, bool exactly,
             Text& problem);
ExtdepsKernel kernel_for(const ExtdepsCall& call);

}  // namespace extdeps

struct ExtdepsCall {
    ExtdepsCall(const extdeps::Definition& its_definition, ExtdepsDevice device,
                const ExtdepsHost* its_host);
    ExtdepsCall(const ExtdepsCall&) = delete;
    ExtdepsCall& operator=(const ExtdepsCall&) = delete;
    ~ExtdepsCall();

    void construct(const ExtdepsValue* values, int count);
    void run(void* on_stream);
    extdeps::Slot* gradient(extdeps::Slot& output, const void* data, size_t bytes, int input,
                            void* on_stream);

    extdeps::Slot& add_output(const jittor::NanoString& dtype);
    // Host memory. What the constructor keeps lasts as long as the call; else, for the step.
    void* keep(size_t bytes);
    void* allocate(size_t bytes);
    void release(void* memory);
    // Frees the scratch memory and the nested calls of the last step, except the block `spared`.
    void end_step(const void* spared = nullptr);

    const extdeps::Definition& definition;
    ExtdepsHost host = {};
    ExtdepsCallInfo info = {};
    extdeps::Stage stage = extdeps::Stage::creating;
    jittor::Op* op = nullptr;
    ExtdepsKernel kernel = nullptr;
    void* stream = nullptr;
    bool only_forwards = false;
    int depth = 0;  // of nesting, in other ops' calls
    jittor::JK key;
    extdeps::SmallVector<extdeps::Slot*, 8> inputs;
    extdeps::SmallVector<extdeps::Slot*, 4> outputs;
    extdeps::SmallVector<void*, 4> scratch;
    extdeps::SmallVector<void*, 2> kept;
    size_t kept_by_constructor = 0;
    extdeps::SmallVector<ExtdepsCall*, 2> nested;
    extdeps::Slot* gradient_slots[2] = {};  // of the output, and of the result
};
