#include "call.h"

#include <stdlib.h>

#include <new>

#include "extdeps/full_team.h"

namespace extdeps {
namespace {

thread_local ExtdepsCall* thread_call = nullptr;

// Makes `call` the thread's current one for a step.
class Step {
public:
    Step(ExtdepsCall& call, Stage stage)
        : call_(call), outer_(thread_call), failures_before_(late_failure_count()) {
        call.stage = stage;
        thread_call = &call;
    }
    ~Step() {
        call_.stage = Stage::ready;
        thread_call = outer_;
    }

    template <class Work>
    void perform(Work work) {
        try {
            work();
            if (late_failure_count() != failures_before_)
                settle_late_failure(failures_before_, true);
        } catch (...) {
            settle_late_failure(failures_before_, false);
            call_.end_step();
            throw;
        }
    }

private:
    ExtdepsCall& call_;
    ExtdepsCall* outer_;
    unsigned failures_before_;
};

ExtdepsDevice choose_device(const jittor::NodeFlags& flags, ExtdepsDevice wanted) {
    bool has_cpu = flags.get(jittor::NodeFlags::_cpu);
    bool has_cuda = flags.get(jittor::NodeFlags::_cuda);
    if (wanted.type == EXTDEPS_CUDA ? has_cuda : has_cpu) return wanted;
    if (has_cuda) return {EXTDEPS_CUDA, 0};
    refuse(has_cpu ? "it runs only on the CPU, and its arrays are on a GPU; copy them to the CPU"
                   : "its flags allow neither the CPU nor CUDA");
}

[[noreturn]] void refuse_shapeless(const Slot& output) {
    refuse("the shape of ", output.info.name,
           " was never set, and the op uses its memory; call set_shape in infer_shape(), or give "
           "create_output a shape, which is {} for a scalar");
}

}  // namespace

void refuse_memory(const jittor::Var& var) {
    const Slot& slot = static_cast<const Slot&>(var);
    slot.call.stage == Stage::running ? refuse_shapeless(slot) : refuse_touched_elements();
}

ExtdepsCall* current_call_or_null() { return thread_call; }

ExtdepsCall& current_call() {
    if (!thread_call) fail(EXTDEPS_OP_FAILED, "only the thread that runs an op may ask this");
    return *thread_call;
}

CUstream_st* current_stream() { return static_cast<CUstream_st*>(current_call().stream); }
void set_current_stream(CUstream_st* stream) { current_call().stream = stream; }
ExtdepsDevice current_device() { return current_call().info.device; }
void gradient_ignores_outputs() { current_call().info.gradient_reads_outputs = 0; }

bool is_in_call() { return thread_call; }
bool is_nested_call() { return current_call().depth > 0; }
const char* name_of(const jittor::Var& var) { return static_cast<const Slot&>(var).info.name; }

jittor::Var* own_output(size_t index) {
    for (Slot* output : current_call().outputs) {
        if (output->info.forwarded_input >= 0 || output->info.is_shapeless) continue;
        if (index-- == 0) return output;
    }
    return nullptr;
}

void* allocate_host(size_t bytes) {
    void* memory = nullptr;
    return posix_memalign(&memory, 64, bytes) == 0 ? memory : nullptr;
}

// The threads of an OpenMP region are in no call, and get plain host memory.
void* allocate_scratch(size_t bytes) {
    return thread_call ? thread_call->allocate(bytes) : allocate_host(bytes);
}
void release_scratch(void* memory) { thread_call ? thread_call->release(memory) : free(memory); }

}  // namespace extdeps

using namespace extdeps;

void* operator new(size_t bytes, OpRoom room) {
    ExtdepsCall& call = current_call();
    if (call.watched_op) return call.watched_op->allocate(bytes);
    call.op_room = room.alignment <= alignof(max_align_t) ? malloc(bytes)
                                                          : aligned_alloc(room.alignment, bytes);
    return call.op_room ? call.op_room : throw std::bad_alloc();
}

ExtdepsCall::ExtdepsCall(const Definition& its_definition, ExtdepsDevice device,
                         const ExtdepsHost* its_host)
    : definition(its_definition) {
    if (its_host) host = *its_host;
    remember_log_function(host);
    info.size = sizeof info;
    info.op = &definition.info;
    info.device = device;
    info.gradient_reads_outputs = 1;
}

ExtdepsCall::~ExtdepsCall() {
    if (op) op->~Op();
    free(op_room);
    end_step();
    for (Slot* slot : inputs) delete_slot(slot);
    for (Slot* slot : outputs) delete_slot(slot);
    for (Slot* slot : gradient_slots) delete_slot(slot);
    for (void* memory : kept) ::operator delete(memory);
}

static void* spare_call = nullptr;

void* ExtdepsCall::operator new(size_t bytes) {
    void* memory = __atomic_exchange_n(&spare_call, nullptr, __ATOMIC_ACQ_REL);
    return memory ? memory : ::operator new(bytes);
}

void ExtdepsCall::operator delete(void* memory) {
    if (void* older = __atomic_exchange_n(&spare_call, memory, __ATOMIC_ACQ_REL)) {
        ::operator delete(older);
    }
}

Slot* ExtdepsCall::new_slot(const char* name, const jittor::NanoString& dtype) {
    if (used_slots_ == own_slot_count) return new Slot(*this, name, dtype);
    return new (own_slots_[used_slots_++]) Slot(*this, name, dtype);
}

void ExtdepsCall::delete_slot(Slot* slot) {
    static_assert(std::is_trivially_destructible<Slot>::value, "an own slot is just left behind");
    uintptr_t offset = reinterpret_cast<uintptr_t>(slot) - reinterpret_cast<uintptr_t>(own_slots_);
    if (offset >= sizeof own_slots_) delete slot;
}

void ExtdepsCall::construct(const ExtdepsValue* values, int count) {
    Step(*this, Stage::creating).perform([&] {
        Arguments arguments(definition.info, values, count);
        op = definition.construct(arguments);
        only_forwards = outputs.size() > 0;
        for (Slot* output : outputs) only_forwards &= output->info.forwarded_input >= 0;
        if (!only_forwards) {
            info.device = choose_device(op->flags, info.device);
            op->infer_shape();
        }
        for (Slot* output : outputs) {
            output->info.is_shapeless = output->shape.is_unset();
            if (output->has_capacity && output->shape[0] < 0) output->shape[0] *= -1;
            output->planned_shape = output->shape;
            output->planned_count = output->num;
        }
        kernel = definition.run;
        if (!only_forwards) add_effects(effects_of_op(definition));
        if (!kernel && !only_forwards) {
            op->jit_prepare(key);
            info.key = key.to_cstring();
        }
    });
    info.input_count = inputs.size();
    info.output_count = outputs.size();
}

void ExtdepsCall::load_kernel() {
    if (kernel || only_forwards) return;
    Kernel found = kernel_for(*this);
    kernel = found.function;
    add_effects(found.effects);
}

void ExtdepsCall::run(void* on_stream) {
    end_step();
    stream = on_stream;
    run_kernel();
}

void ExtdepsCall::run_kernel() {
    for (Slot* input : inputs) input->require_buffer();
    bool has_shapeless_outputs = false;
    for (Slot* output : outputs) {
        has_shapeless_outputs |= output->info.is_shapeless;
        if (output->was_resized) output->resize(output->planned_shape);
        output->was_resized = false;
        int forwarded = output->info.forwarded_input;
        if (forwarded >= 0) output->bind(inputs[forwarded]->mem_ptr, output->size);
        output->require_buffer();
    }
    if (only_forwards) return;
    load_kernel();
    FullTeam team(own_openmp::functions);
    TeamMark mark;
    InputWatch watch(*this);
    Step(*this, Stage::running).perform([&] {
        has_shapeless_outputs ? run_without_shapeless_outputs() : kernel(op);
    });
    end_step();
    watch.finish();
    for (Slot* output : outputs) {
        if (output->has_capacity && !output->was_resized) {
            fail_with(EXTDEPS_OP_FAILED, output->info.name,
                      " has a capacity, but the op never gave its length; end with ",
                      output->info.name, "->set_shape({n})");
        }
    }
}

// An op that only writes into its inputs often declares such an output. One that forgot to give
// the shape would write past the scalar that stands for it, so the op gets other memory.
void ExtdepsCall::run_without_shapeless_outputs() {
    struct Withheld {
        Slot& output;
        void* memory;
        ~Withheld() { output.mem_ptr = memory, output.is_withheld = false; }
    };
    auto withhold_from = [&](auto& self, size_t index) -> void {
        if (index == outputs.size()) return kernel(op);
        Slot& output = *outputs[index];
        if (!output.info.is_shapeless) return self(self, index + 1);
        Withheld withheld = {output, output.mem_ptr};
        output.is_withheld = info.device.type == EXTDEPS_CUDA;
        if (output.is_withheld) return self(self, index + 1);
        __builtin_memset(output.mem_ptr, 0, output.size);
        Tripwire tripwire;
        output.mem_ptr = tripwire.map_most();
        self(self, index + 1);
        if (tripwire.was_touched()) refuse_shapeless(output);
    };
    withhold_from(withhold_from, 0);
}

void ExtdepsCall::prepare_gradient(void* on_stream) {
    bool must_run = info.gradient_reads_outputs;
    for (Slot* output : outputs) must_run |= output->has_capacity;
    if (must_run) run_into_scratch(on_stream);
}

void ExtdepsCall::run_into_scratch(void* on_stream) {
    end_step();
    stream = on_stream;
    auto unbind = [&] {
        for (Slot* output : outputs) {
            if (output->info.forwarded_input < 0) output->unbind();
        }
    };
    try {
        for (Slot* output : outputs) {
            size_t bytes = output->planned_count * output->dsize();
            if (output->info.forwarded_input < 0) output->bind(allocate(bytes), bytes);
        }
        run_kernel();
    } catch (...) {
        unbind();
        throw;
    }
    unbind();
}

Slot& ExtdepsCall::mirror(Slot*& slot, const char* name, const jittor::Var& var) {
    if (!slot) slot = new_slot(name, var.ns);
    slot->ns = var.ns;
    slot->resize(var.shape);
    return *slot;
}

Slot& ExtdepsCall::gradient_of(const Slot& output) {
    return mirror(gradient_slots[0], "dout", output);
}

jittor::Var* ExtdepsCall::call_grad(Slot& output, Slot& given, int input) {
    int forwarded = output.info.forwarded_input;
    if (forwarded >= 0) return forwarded == input ? &given : nullptr;
    jittor::Var* result = nullptr;
    FullTeam team(own_openmp::functions);
    TeamMark mark;
    Step(*this, Stage::differentiating).perform([&] {
        result = definition.grad ? definition.grad(*op, &output, &given, inputs[input], input)
                                 : op->grad(&output, &given, inputs[input], input);
        if (result && result->shape != inputs[input]->shape) {
            fail_with(EXTDEPS_OP_FAILED, "the gradient of ", inputs[input]->info.name,
                      " has the shape ", result->shape, ", not ", inputs[input]->shape);
        }
    });
    return result;
}

Slot* ExtdepsCall::gradient(Slot& output, const void* data, size_t bytes, int input,
                            void* on_stream) {
    end_step();
    stream = on_stream;
    for (Slot* slot : inputs) slot->require_buffer();
    for (Slot* slot : outputs) {
        int forwarded = slot->info.forwarded_input;
        if (forwarded >= 0) slot->bind(inputs[forwarded]->mem_ptr, slot->size);
        if (info.gradient_reads_outputs) slot->require_buffer();
    }
    Slot& given = gradient_of(output);
    given.bind(data, bytes);
    // A grad() may work in place, and the caller may need that array again. So it gets a copy,
    // until it has left several unchanged.
    int32_t& unchanged = definition.gradients_without_writes;
    bool gets_copy = info.device.type == EXTDEPS_CPU &&
                     allowed_effects & EXTDEPS_MAY_WRITE_INPUTS && given.size > 0 &&
                     __atomic_load_n(&unchanged, __ATOMIC_RELAXED) < 16;
    if (gets_copy) given.bind(__builtin_memcpy(allocate(given.size), data, given.size), given.size);
    jittor::Var* result = call_grad(output, given, input);
    if (gets_copy && __builtin_memcmp(given.mem_ptr, data, given.size) != 0) {
        __atomic_store_n(&unchanged, INT32_MIN, __ATOMIC_RELAXED);
    } else if (gets_copy) {
        __atomic_add_fetch(&unchanged, 1, __ATOMIC_RELAXED);
    }
    Slot* kept_result = result ? &mirror(gradient_slots[1], "gradient", *result) : nullptr;
    if (kept_result) kept_result->mem_ptr = result->mem_ptr;
    end_step(kept_result ? kept_result->mem_ptr : nullptr);
    return kept_result;
}

Slot& ExtdepsCall::add_output(const jittor::NanoString& dtype) {
    if (stage != Stage::creating) fail(EXTDEPS_OP_FAILED, "outputs are made in the constructor");
    if (!dtype.is_dtype()) refuse("'", dtype, "' is not a dtype");
    outputs.reserve(outputs.size() + 1);
    Slot* slot = new_slot("out0", dtype);
    slot->is_output = true;
    if (outputs.size() > 0) {
        Text name("out");
        name << outputs.size();
        slot->info.name = __builtin_strcpy(slot->output_name, name.c_str());
    }
    outputs.push_back(slot);
    return *slot;
}

void* ExtdepsCall::keep(size_t bytes) {
    kept.reserve(kept.size() + 1);
    kept.push_back(::operator new(bytes));
    if (stage == Stage::creating) kept_by_constructor = kept.size();
    return kept[kept.size() - 1];
}

void* ExtdepsCall::allocate(size_t bytes) {
    scratch.reserve(scratch.size() + 1);
    if (bytes == 0) bytes = 1;  // CUB reads a null pointer as a question about sizes
    void* memory = nullptr;
    if (host.allocate) {
        memory = host.allocate(host.context, bytes, info.device, stream);
    } else if (info.device.type == EXTDEPS_CPU) {
        memory = allocate_host(bytes);
    } else {
        refuse("it needs scratch memory on the GPU, and the host has no allocate function");
    }
    if (!memory) fail_with(EXTDEPS_OUT_OF_MEMORY, "cannot allocate ", bytes, " bytes of scratch");
    scratch.push_back(memory);
    return memory;
}

void ExtdepsCall::release(void* memory) {
    for (size_t index = scratch.size(); index-- > 0;) {
        if (scratch[index] != memory) continue;
        scratch[index] = scratch[scratch.size() - 1];
        scratch.resize(scratch.size() - 1);
        if (!host.allocate) {
            free(memory);
        } else if (host.release) {
            host.release(host.context, memory, info.device, stream);
        }
        return;
    }
}

void ExtdepsCall::free_step(const void* spared) {
    for (ExtdepsCall* call : nested) delete call;
    nested.resize(0);
    for (size_t index = kept_by_constructor; index < kept.size(); index++) {
        ::operator delete(kept[index]);
    }
    kept.resize(kept_by_constructor);
    for (size_t index = scratch.size(); index-- > 0;) {
        if (scratch[index] != spared) release(scratch[index]);
    }
}
