// Vars and the base class of ops.
#include "call.h"

namespace extdeps {

Slot::Slot(ExtdepsCall& its_call, const char* name, const jittor::NanoString& dtype)
    : call(its_call) {
    ns = dtype;
    info.size = sizeof info;
    info.name = name;
    info.forwarded_input = -1;
}

void Slot::resize(const jittor::NanoVector& new_shape) {
    bool may_have_capacity = is_output && call.stage == Stage::creating;
    // Zeros are left out of the product that is checked, so that no op's strides can overflow.
    jittor::int64 count = 1, bytes = dsize();
    for (const jittor::int64& extent : new_shape) {
        bool is_capacity = may_have_capacity && &extent == new_shape.begin() && extent != INT64_MIN;
        if (extent < 0 && !is_capacity) {
            fail_with(EXTDEPS_OP_FAILED, info.name, " cannot have the shape ", new_shape,
                      ": a dimension is negative");
        }
        jittor::int64 magnitude = extent < 0 ? -extent : extent;
        if (magnitude != 0 && __builtin_mul_overflow(bytes, magnitude, &bytes)) {
            fail_with(EXTDEPS_OP_FAILED, info.name, " is too large with the shape ", new_shape);
        }
        count *= magnitude;
    }
    if (is_output && call.stage == Stage::running && count > planned_count) {
        fail_with(EXTDEPS_OP_FAILED, "set_shape(", new_shape, ") is past the capacity of ",
                  info.name, ", which is ", planned_shape);
    }
    if (may_have_capacity) has_capacity = new_shape.size() > 0 && new_shape[0] < 0;
    shape = new_shape;
    num = count;
    size = count * dsize();
}

void Slot::bind(const void* data, size_t bytes) {
    if (!data && size > 0) fail_with(EXTDEPS_BAD_BUFFER, "the buffer for ", info.name, " is null");
    if (bytes < size_t(size)) {
        fail_with(EXTDEPS_BAD_BUFFER, info.name, " needs ", size, " bytes, and its buffer has ",
                  bytes);
    }
    size_t alignment = ns.to_dtype().code == EXTDEPS_DTYPE_COMPLEX ? dsize() / 2 : dsize();
    if (size > 0 && reinterpret_cast<uintptr_t>(data) & (alignment - 1)) {
        fail_with(EXTDEPS_BAD_BUFFER, "the buffer for ", info.name, " is not aligned to ",
                  alignment, " bytes");
    }
    mem_ptr = const_cast<void*>(data);
    bound_bytes = bytes;
    is_bound = true;
}

void Slot::unbind() {
    mem_ptr = nullptr;
    is_bound = is_withheld = false;
}

void Slot::require_buffer() const {
    if (!is_bound) fail_with(EXTDEPS_BAD_BUFFER, "no buffer is bound to ", info.name);
    if (bound_bytes < size_t(size) || (!mem_ptr && size > 0)) {
        fail_with(EXTDEPS_BAD_BUFFER, "the buffer for ", info.name, " is below its capacity of ",
                  size, " bytes");
    }
}

const ExtdepsBufferInfo* Slot::describe() {
    const int64_t* extents = reinterpret_cast<const int64_t*>(shape.begin());
    info.tensor = {mem_ptr, call.info.device, shape.size(), ns.to_dtype(), extents, nullptr, 0};
    info.bytes = size;
    info.has_capacity = has_capacity;
    return &info;
}

}  // namespace extdeps

namespace jittor {

using extdeps::Slot;

void Var::set_shape(const NanoVector& new_shape) {
    Slot& slot = static_cast<Slot&>(*this);
    bool is_running = slot.call.stage == extdeps::Stage::running;
    if (!slot.is_output || slot.info.forwarded_input >= 0 ||
        !(is_running || slot.call.stage == extdeps::Stage::creating)) {
        extdeps::fail_with(EXTDEPS_OP_FAILED, "set_shape cannot change ", slot.info.name,
                           ": it is for the outputs that this op makes, and set_shape on an input "
                           "is not supported");
    }
    slot.resize(new_shape);
    slot.was_resized = is_running;
}

Op::~Op() {}
const char* Op::name() const { return extdeps::current_call().definition.info.name; }
void Op::infer_shape() {}
void Op::jit_prepare(JK&) {}

void Op::run() {
    extdeps::fail(EXTDEPS_OP_FAILED, "it neither overrides run() nor has DECLARE_jit_run");
}

VarPtr Op::grad(Var*, Var*, Var*, int) {
    extdeps::fail(EXTDEPS_OP_FAILED, "it has no gradient; define grad(), or detach its inputs");
}

Var* Op::create_output(const NanoVector& shape, const NanoString& dtype) {
    Slot& slot = extdeps::current_call().add_output(dtype);
    slot.resize(shape);
    return &slot;
}

void Op::forward(Var* input) {
    ExtdepsCall& call = extdeps::current_call();
    for (size_t index = 0; index < call.inputs.size(); index++) {
        if (call.inputs[index] != input) continue;
        Slot& slot = call.add_output(input->ns);
        slot.resize(input->shape);
        slot.info.forwarded_input = index;
        return;
    }
    extdeps::fail(EXTDEPS_OP_FAILED, "forward() takes one of the op's inputs");
}

}  // namespace jittor
