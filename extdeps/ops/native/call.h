// The state of one call of an op.
#pragma once
#include <exception>

#include "extdeps/glue.h"
#include "tripwire.h"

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
// Forgets what failed for this thread since the count was `before`, and raises it if asked to.
void settle_late_failure(unsigned before, bool raises);

// While it lasts, the threads of this thread's OpenMP regions can tell that they work for it.
class TeamMark {
public:
    TeamMark();
    TeamMark(const TeamMark&) = delete;
    ~TeamMark();

private:
    int outer_ = 0;
};

void remember_log_function(const ExtdepsHost& host);

void* allocate_host(size_t bytes);

// Every Var is one of these.
struct Slot : jittor::Var {
    Slot(ExtdepsCall& its_call, const char* name, const jittor::NanoString& dtype);

    void resize(const jittor::NanoVector& new_shape);
    void bind(const void* data, size_t bytes);
    void unbind();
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

struct Kernel {
    ExtdepsKernel function;
    int32_t effects;
};
Kernel kernel_for(const ExtdepsCall& call);

// Those of the code in the binary that holds `address`. `is_capturable` names an int there.
int32_t effects_of_binary(void* address, const char* is_capturable);
int32_t effects_of_op(const Definition& definition);

// Made before a run, and finished after it. It does nothing unless the host has asked for it.
class InputWatch {
public:
    explicit InputWatch(ExtdepsCall& call);
    void finish();

private:
    ExtdepsCall& call_;
    SmallVector<uint64_t, 8> before_;
};

[[noreturn]] void refuse_touched_elements();
void check_gradient_trace(ExtdepsCall& call, const ExtdepsValue* values, int count, int output,
                          int input, void* stream);

// While it lasts, the calls that a grad() makes are reported and not run.
class GradientTrace {
public:
    GradientTrace(ExtdepsCall& call, ExtdepsVisit visit, void* context);
    GradientTrace(const GradientTrace&) = delete;
    ~GradientTrace();

    int32_t of(Slot& output, int input);
    void add_call(ExtdepsCall& nested, const ExtdepsValue* values, int count);

private:
    void add_array(Slot& slot);
    int32_t number_of(const ExtdepsTensor* tensor) const;
    void add_numbers(const ExtdepsValue* values, int count, SmallVector<int32_t, 8>& numbers) const;

    ExtdepsCall& call_;
    ExtdepsVisit visit_;
    void* context_;
    Tripwire tripwire_;
    SmallVector<Slot*, 16> arrays_;
};

}  // namespace extdeps

struct ExtdepsCall {
    ExtdepsCall(const extdeps::Definition& its_definition, ExtdepsDevice device,
                const ExtdepsHost* its_host);
    ExtdepsCall(const ExtdepsCall&) = delete;
    ExtdepsCall& operator=(const ExtdepsCall&) = delete;
    ~ExtdepsCall();

    // A call is too large for malloc's quick lists, so the last one's memory is kept for the next.
    static void* operator new(size_t bytes);
    static void operator delete(void* memory);

    void construct(const ExtdepsValue* values, int count);
    void load_kernel();
    void add_effects(int32_t effects);
    void add_effects_of(const ExtdepsCall& nested);
    void run(void* on_stream);
    void run_into_scratch(void* on_stream);
    void prepare_gradient(void* on_stream);
    extdeps::Slot* gradient(extdeps::Slot& output, const void* data, size_t bytes, int input,
                            void* on_stream);
    // The array that grad() is given, unbound.
    extdeps::Slot& gradient_of(const extdeps::Slot& output);
    jittor::Var* call_grad(extdeps::Slot& output, extdeps::Slot& given, int input);

    extdeps::Slot* new_slot(const char* name, const jittor::NanoString& dtype);
    extdeps::Slot& add_output(const jittor::NanoString& dtype);
    // Host memory. What the constructor keeps lasts as long as the call; else, for the step.
    void* keep(size_t bytes);
    void* allocate(size_t bytes);
    void release(void* memory);
    // Frees the scratch memory and the nested calls of the last step, except the block `spared`.
    void end_step(const void* spared = nullptr) {
        if (nested.size() || scratch.size() || kept.size() > kept_by_constructor) free_step(spared);
    }

    const extdeps::Definition& definition;
    ExtdepsHost host = {};
    ExtdepsCallInfo info = {};
    extdeps::Stage stage = extdeps::Stage::creating;
    jittor::Op* op = nullptr;
    void* op_room = nullptr;
    extdeps::WatchedObject* watched_op = nullptr;  // if set, the op lies there instead
    int32_t allowed_effects = ~0;                  // less what the op has declared not to have
    bool watches_inputs = false;
    ExtdepsReadGpu read_gpu = nullptr;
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
    extdeps::GradientTrace* trace = nullptr;

private:
    void run_kernel();
    void run_without_shapeless_outputs();
    void free_step(const void* spared);
    extdeps::Slot& mirror(extdeps::Slot*& slot, const char* name, const jittor::Var& var);
    void delete_slot(extdeps::Slot* slot);

    // The first slots lie here, since allocating them would be a tenth of a small call.
    static constexpr int own_slot_count = 4;
    alignas(extdeps::Slot) char own_slots_[own_slot_count][sizeof(extdeps::Slot)];
    int used_slots_ = 0;
};
