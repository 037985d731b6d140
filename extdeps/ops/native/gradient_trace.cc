// Finding out which calls a grad() makes, so that a framework can differentiate them in turn.
//
// The list is the whole gradient only if grad() leaves the arrays' elements alone, and uses nothing
// that a run found. So every array is a tripwire, and a run is compared with none.
#include <string.h>

#include "call.h"

namespace extdeps {

[[noreturn]] static void refuse_trace(const char* reason) {
    fail_with(EXTDEPS_OP_FAILED, "its gradient cannot be differentiated again, because ", reason);
}

void refuse_touched_elements() {
    refuse_trace("grad() reads or writes elements itself; let it only call ops");
}

GradientTrace::GradientTrace(ExtdepsCall& call, ExtdepsVisit visit, void* context)
    : call_(call), visit_(visit), context_(context) {
    call.trace = this;
}

GradientTrace::~GradientTrace() {
    if (Slot* given = call_.gradient_slots[0]) given->unbind();
    for (Slot* slot : call_.inputs) slot->unbind();
    for (Slot* slot : call_.outputs) slot->unbind();
    call_.trace = nullptr;
    call_.end_step();
}

int32_t GradientTrace::of(Slot& output, int input) {
    if (call_.definition.grad && call_.info.device.type == EXTDEPS_CUDA)
        refuse_trace("grad() may queue work on the GPU itself; let it only call ops");
    Slot& given = call_.gradient_of(output);
    for (Slot* slot : call_.inputs) add_array(*slot);
    add_array(given);
    for (Slot* slot : call_.outputs) add_array(*slot);
    jittor::Var* result = call_.call_grad(output, given, input);
    if (tripwire_.was_touched()) refuse_touched_elements();
    return result ? number_of(&static_cast<Slot*>(result)->info.tensor) : -1;
}

void GradientTrace::add_call(ExtdepsCall& nested, const ExtdepsValue* values, int count) {
    SmallVector<int32_t, 8> numbers;
    add_numbers(values, count, numbers);
    for (Slot* slot : nested.outputs) add_array(*slot);
    int32_t op = 0;
    while (definitions()[op] != &nested.definition) op++;
    visit_(context_, op, values, count, numbers.begin(), &nested.info);
}

void GradientTrace::add_array(Slot& slot) {
    if (slot.has_capacity) refuse_trace("the length of an output depends on the data");
    size_t bytes = slot.size + 1;  // a mapping cannot be empty
    arrays_.push_back(&slot);
    slot.bind(tripwire_.map(bytes), bytes);
    slot.is_withheld = call_.info.device.type == EXTDEPS_CUDA;  // a GPU cannot reach the tripwire
}

int32_t GradientTrace::number_of(const ExtdepsTensor* tensor) const {
    for (size_t number = 0; number < arrays_.size(); number++) {
        if (&arrays_[number]->info.tensor == tensor) return number;
    }
    refuse_trace("grad() uses an array of another call");
}

void GradientTrace::add_numbers(const ExtdepsValue* values, int count,
                                SmallVector<int32_t, 8>& numbers) const {
    for (const ExtdepsValue* value = values; value < values + count; value++) {
        if (value->kind == EXTDEPS_VALUE_TENSOR) numbers.push_back(number_of(value->as.tensor));
        if (value->kind == EXTDEPS_VALUE_LIST) add_numbers(value->as.items, value->count, numbers);
    }
}

namespace {

// The calls that a grad() makes, in a form that can be compared.
struct TraceText {
    TraceText(ExtdepsCall& call, int output, int input) {
        ExtdepsVisit visit = [](void* self, int32_t op, const ExtdepsValue* values, int32_t count,
                                const int32_t* arrays, const ExtdepsCallInfo* nested) {
            TraceText& trace = *static_cast<TraceText*>(self);
            trace.text << '\n' << op;
            trace.add(values, count);
            for (int at = 0; at < nested->input_count; at++) trace.text << ' ' << arrays[at];
        };
        int32_t result = GradientTrace(call, visit, this).of(*call.outputs[output], input);
        text << '\n' << result;
    }

    void add(const ExtdepsValue* values, int count) {
        for (const ExtdepsValue* value = values; value < values + count; value++) {
            int32_t kind = value->kind;
            has_reals |= kind == EXTDEPS_VALUE_FLOAT;
            text << '(' << kind << ' ';
            if (kind == EXTDEPS_VALUE_LIST) {
                add(value->as.items, value->count);
            } else if (kind == EXTDEPS_VALUE_SHAPE) {
                for (int at = 0; at < value->count; at++) text << value->as.extents[at] << ' ';
            } else if (kind == EXTDEPS_VALUE_STRING || kind == EXTDEPS_VALUE_WORD) {
                text << value->as.text;
            } else if (kind != EXTDEPS_VALUE_TENSOR) {
                text << value->as.natural;
            }
            text << ')';
        }
    }

    Text text;
    bool has_reals = false;
};

}  // namespace

void check_gradient_trace(ExtdepsCall& call, const ExtdepsValue* values, int count, int output,
                          int input, void* stream) {
    WatchedObject room;
    ExtdepsCall ran(call.definition, call.info.device, &call.host);
    ran.watched_op = &room;
    ran.construct(values, count);
    if (ran.inputs.size() != call.inputs.size() || ran.outputs.size() != call.outputs.size())
        refuse("these are not the arguments of the call");
    for (size_t at = 0; at < call.inputs.size(); at++) {
        call.inputs[at]->require_buffer();
        ran.inputs[at]->bind(call.inputs[at]->mem_ptr, call.inputs[at]->bound_bytes);
    }
    room.start_watching();
    ran.run_into_scratch(stream);
    bool has_stored = room.was_written();
    TraceText after_run(ran, output, input);
    // A stored number may happen to equal the one that it replaced, and still have a derivative.
    if ((has_stored && after_run.has_reals) ||
        strcmp(after_run.text.c_str(), TraceText(call, output, input).text.c_str()) != 0) {
        refuse_trace(
            "grad() may use a value that run() stored; make that value an output, and pass the "
            "output to the ops that grad() calls");
    }
}

}  // namespace extdeps
