// Running a call, and computing a gradient. Every array of every library takes these steps.
#pragma once
#include "placement.h"

namespace bridge {

inline void create(Call& call, int overload, Binding& binding, const Operands& operands) {
    binding.settle_symbols();
    call.create(overload, binding, operands.home);
    if (!call.function.is_observed) return;
    Ref arguments(store_arguments(binding.values.begin(), binding.values.size(), {}));
    ask(call.function.owner, "observe", "OiO", call.description().get(), overload, arguments.get());
}

inline void bind_inputs(Call& call, const Operands& operands, Placement& placement, void** placed) {
    for (int index = 0; index < call.info->input_count; index++) {
        const ExtdepsTensor& input = *operands.inputs[index].tensor;
        placed[index] = placement.place(input);
        call.check(call.api->bind_input(call.handle, index, placed[index], byte_count(input)));
    }
}

// Checks `out`, and moves the inputs out of its way.
inline void take_outs(const Call& call, Operands& operands) {
    PyObject* owner = call.function.owner;
    if (operands.outs.size() != size_t(call.info->output_count)) {
        raise_by(owner, "refuse_out_count", "in", call.info->output_count, operands.outs.size());
    }
    for (size_t index = 0; index < operands.outs.size(); index++) {
        const ExtdepsTensor &out = *operands.outs[index].tensor,
                            &wanted = call.output(index).tensor;
        if (!same_layout(out, wanted)) {
            raise_by(owner, "refuse_out_layout", "nn(sN)(sN)", index, operands.outs.size(),
                     dtype_name(wanted), shape_tuple(wanted), dtype_name(out), shape_tuple(out));
        }
        for (size_t other = 0; other < index; other++) {
            if (overlap(out, *operands.outs[other].tensor)) operands.refuse_out(index, "overlap");
        }
        for (Operand& input : operands.inputs) {
            if (overlap(out, *input.tensor)) operands.copy(input);
        }
    }
}

// Fills `outs`. Returns whether all of them are inputs, so that nothing is left to do.
inline bool make_outs(const Call& call, Binding& binding, Operands& operands) {
    int forwarded = 0;
    for (int index = 0; index < call.info->output_count; index++) {
        const ExtdepsBufferInfo& output = call.output(index);
        if (output.forwarded_input >= 0) {
            operands.outs.push_back(operands.inputs[output.forwarded_input]);
            forwarded++;
            continue;
        }
        Operand out = binding.operand(nullptr, output.name);
        *out.tensor = output.tensor;
        out.tensor->shape =
            binding.copy(output.tensor.shape, output.tensor.rank);  // a run may change it
        out.object = binding.own(operands.new_result(*out.tensor));
        out.backend = operands.result_backend();
        operands.outs.push_back(out);
    }
    return forwarded > 0 && forwarded == call.info->output_count;
}

inline bool is_read_only(const Operand& input) {
    if (type_of(input.object) == array_type)
        return !(fields_of(input.object).flags & NumpyArray::writeable);
    return input.is_read_only ||
           (input.backend != torch.backend && has_trait(input.backend, "is_immutable"));
}

// Whether a write into an input would be lost with a copy, change a read-only array, or escape
// torch's autograd.
inline bool must_watch_inputs(const Operands& operands, const Placement& placement) {
    constexpr size_t quicker_to_read_than_to_ask = 8192;
    for (const Operand& input : operands.inputs) {
        if (input.is_copy || !placement.is_in_place(*input.tensor)) return true;
        bool is_cheap = input.tensor->device.type == EXTDEPS_CUDA ||  // watched only once
                        byte_count(*input.tensor) <= quicker_to_read_than_to_ask;
        if (is_read_only(input) &&
            (is_cheap || ask_with(input.backend, "is_protected", input.object) != True)) {
            return true;
        }
        if (input.backend == numpy_backend) continue;
        if (input.backend == torch.backend && is_cheap) return true;
        if (has_trait(input.backend, "saves_arrays") &&
            ask_with(input.backend, "may_be_saved", input.object) == True) {
            return true;
        }
    }
    return false;
}

inline void report_written_inputs(const Call& call, Operands& operands,
                                  const Placement& placement) {
    for (int index = 0; index < call.info->input_count; index++) {
        const ExtdepsBufferInfo* buffer;
        call.api->input(call.handle, index, &buffer);
        if (!buffer->was_written) continue;
        const Operand& input = operands.inputs[index];
        if (input.is_copy || !placement.is_in_place(*input.tensor))
            raise_by(call.function.owner, "refuse_lost_write", "(s)", input.name);
        if (is_read_only(input))
            raise_by(call.function.owner, "refuse_read_only_write", "(s)", input.name);
        ask(input.backend, "written", "(O)", input.object);
        operands.written_input = input.name;
    }
}

// Comes after `create`, and leaves the outputs in `operands.outs`.
inline void run(Call& call, Binding& binding, Operands& operands, bool watches_inputs) {
    if (operands.has_outs) {
        take_outs(call, operands);
    } else if (make_outs(call, binding, operands)) {
        return;
    }
    size_t count = operands.outs.size();
    Placement placement(call, operands);
    placement.during([&] {
        void** inputs = binding.allocate<void*>(operands.inputs.size());
        bind_inputs(call, operands, placement, inputs);
        for (size_t index = 0; index < count; index++) {
            const ExtdepsBufferInfo& output = call.output(index);
            if (output.forwarded_input >= 0 && !operands.has_outs) continue;
            void* data = placement.place(*operands.outs[index].tensor, operands.has_outs, true);
            if (output.forwarded_input >= 0) {
                placement.copy(data, inputs[output.forwarded_input], output.bytes);
            } else {
                call.check(call.api->bind_output(call.handle, index, data, output.bytes));
            }
            if (call.function.is_observed && !operands.has_outs && output.bytes) {
                ask(call.function.owner, "fill_new_output", "KKiiK", data, output.bytes,
                    extdeps::unset_byte(output.tensor.dtype),
                    call.info->device.type == EXTDEPS_CUDA, operands.stream);
            }
        }
        call.load_kernel();
        watches_inputs = call.info->effects & EXTDEPS_MAY_WRITE_INPUTS &&
                         (watches_inputs || must_watch_inputs(operands, placement));
        if (watches_inputs) call.watch_inputs();
        call.check(without_the_gil([&] { return call.api->run(call.handle, operands.stream); }));
        if (watches_inputs) report_written_inputs(call, operands, placement);
    });
    call.read_outputs();
    for (size_t index = 0; index < count; index++) {
        Operand& out = operands.outs[index];
        if (operands.has_outs && out.backend == torch.backend) {
            if (!bump_version(out.object)) ask_with(out.backend, "written", out.object);
        } else if (operands.has_outs && out.backend != numpy_backend) {
            ask_with(out.backend, "written", out.object);
        }
        const ExtdepsTensor& final = call.output(index).tensor;
        if (same_layout(final, *out.tensor)) continue;
        out.object = binding.own(
            ask(out.backend, "trim", "ONi", out.object, shape_tuple(final), operands.has_outs)
                .release());
    }
}

// The operands' inputs start with those of the call.
inline void check_gradient_trace(Call& call, Binding& binding, Operands& operands, int output,
                                 int input) {
    Placement placement(call, operands);
    placement.during([&] {
        bind_inputs(call, operands, placement, binding.allocate<void*>(call.info->input_count));
        call.check(without_the_gil([&] {
            return call.api->check_gradient_trace(call.handle, binding.values.begin(),
                                                  binding.values.size(), output, input,
                                                  operands.stream);
        }));
    });
}

// The operands' inputs are those of the call, the output's gradient, and any saved outputs.
inline PyObject* gradient(Call& call, bool has_run, Binding& binding, Operands& operands,
                          int output, int input) {
    int input_count = call.info->input_count;
    ExtdepsTensor layout = *operands.inputs[input].tensor;
    PyObject* array = binding.own(operands.new_result(layout));
    Placement placement(call, operands);
    placement.during([&] {
        const ExtdepsApi& api = *call.api;
        bind_inputs(call, operands, placement, binding.allocate<void*>(input_count));
        if (!has_run) {
            call.check(without_the_gil(
                [&] { return api.prepare_gradient(call.handle, operands.stream); }));
        }
        for (size_t at = input_count + 1; at < operands.inputs.size(); at++) {
            const ExtdepsTensor& saved = *operands.inputs[at].tensor;
            call.check(api.bind_output(call.handle, at - input_count - 1, placement.place(saved),
                                       byte_count(saved)));
        }
        const ExtdepsTensor& given = *operands.inputs[input_count].tensor;
        void* data = placement.place(given);
        size_t alignment = layout.device.type == EXTDEPS_CUDA ? 256 : 64;
        if (placement.is_in_place(layout) &&
            reinterpret_cast<uintptr_t>(layout.data) % alignment == 0) {
            call.lenders.spare = layout.data;
            call.lenders.spare_bytes = byte_count(layout);
        }
        const ExtdepsBufferInfo* result;
        call.check(without_the_gil([&] {
            return api.gradient(call.handle, output, data, byte_count(given), input,
                                operands.stream, &result);
        }));
        if (!result) {
            array = None;
            return;
        }
        if (!same_layout(result->tensor, layout)) {  // it has another dtype than the input
            layout = result->tensor;
            array = binding.own(operands.new_result(layout));
        }
        placement.copy(layout.data, result->tensor.data, result->bytes);
    });
    return shared(array);
}

}  // namespace bridge
