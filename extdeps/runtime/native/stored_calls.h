// What a framework does with a call that it has claimed: the methods of calls.OpCall.
// Each function's first argument is (the op's function, the overload, the stored arguments).
#pragma once
#include "steps.h"

namespace bridge {

constexpr char call_name[] = "extdeps.call";

inline Function& function_in(PyObject* capsule) {
    return *static_cast<Function*>(checked(PyCapsule_GetPointer(capsule, nullptr)));
}

struct StoredCall {
    // `arrays` starts with one for each input.
    StoredCall(PyObject* fields, PyObject* arrays) {
        PyObject *capsule, *arguments;
        parse(fields, "OiO", &capsule, &overload, &arguments);
        function = &function_in(capsule);
        if (overload < 0 || size_t(overload) >= function->overloads.size() ||
            !binding.bind_stored(function->info(overload), arguments) ||
            Py_ssize_t(binding.inputs.size()) > PySequence_Size(arrays)) {
            raise_by(function->owner, "refuse_stored", "(O)", arguments);
        }
        for (size_t index = 0; index < binding.inputs.size(); index++) {
            binding.inputs[index].object = binding.own(PySequence_GetItem(arrays, index));
        }
    }

    void find_backends() {
        for (Operand& input : binding.inputs) {
            input.backend = backend_of(input.object, binding);
            if (input.backend == None)
                raise_by(hooks, "refuse_non_array", "Os", input.object, input.name);
        }
    }

    // For inputs that are only Layouts.
    void create_without_arrays(Call& call, ExtdepsDevice device) {
        for (Operand& input : binding.inputs) {
            const char* dtype;
            PyObject* shape;
            parse(input.object, "sO", &dtype, &shape);
            read_layout(dtype, shape, binding, *input.tensor);
        }
        binding.settle_symbols();
        call.create(overload, binding, device);
    }

    Function* function;
    int overload;
    Binding binding;
};

// run(call, arrays, out, like, whether to watch the inputs) -> the fields of a calls.Run
inline PyObject* run_stored(PyObject* arguments) {
    PyObject *fields, *arrays, *out, *like;
    int watches_inputs;
    parse(arguments, "OOOOp", &fields, &arrays, &out, &like, &watches_inputs);
    StoredCall stored(fields, arrays);
    stored.find_backends();
    stored.binding.out = out;
    stored.binding.like = like;
    Operands operands(stored.binding, stored.function->owner);
    Call* call = new Call(*stored.function);
    PyObject* capsule = PyCapsule_New(call, call_name, [](PyObject* self) {
        delete static_cast<Call*>(PyCapsule_GetPointer(self, call_name));
    });
    if (!capsule) delete call;
    stored.binding.own(capsule);
    operands.gather();
    create(*call, stored.overload, stored.binding, operands);
    run(*call, stored.binding, operands, watches_inputs);
    PyObject* outputs = make_tuple(operands.outs.size(),
                                   [&](int index) { return shared(operands.outs[index].object); });
    return Py_BuildValue("NOOis", outputs, capsule,
                         call->info->gradient_reads_outputs ? True : False, call->info->effects,
                         operands.written_input);
}

// gradient(call, the op as it ran or None, arrays, output, input) -> an array or None
inline PyObject* gradient_of_stored(PyObject* arguments) {
    PyObject *fields, *capsule, *arrays;
    int output, input;
    parse(arguments, "OOOii", &fields, &capsule, &arrays, &output, &input);
    StoredCall stored(fields, arrays);
    Binding& binding = stored.binding;
    Py_ssize_t input_count = binding.inputs.size(), count = PySequence_Size(arrays);
    if (input < 0 || input >= input_count || count == input_count) {
        raise_by(stored.function->owner, "refuse_stored", "(O)", fields);
    }
    for (Py_ssize_t at = input_count; at < count; at++) {
        binding.inputs.push_back(
            binding.operand(nullptr, at == input_count ? "dout" : "an output"));
        binding.inputs[at].object = binding.own(PySequence_GetItem(arrays, at));
    }
    stored.find_backends();
    binding.like = binding.inputs[input_count].object;
    Operands operands(binding, stored.function->owner);
    operands.gather();
    if (capsule != None) {
        Call& call = *static_cast<Call*>(checked(PyCapsule_GetPointer(capsule, call_name)));
        return gradient(call, true, binding, operands, output, input);
    }
    Call call(*stored.function);
    create(call, stored.overload, binding, operands);
    return gradient(call, false, binding, operands, output, input);
}

// check_gradient_trace(call, inputs, output, input) -> None
inline PyObject* check_trace_of_stored(PyObject* arguments) {
    PyObject *fields, *arrays;
    int output, input;
    parse(arguments, "OOii", &fields, &arrays, &output, &input);
    StoredCall stored(fields, arrays);
    stored.find_backends();
    Operands operands(stored.binding, stored.function->owner);
    operands.gather();
    Call call(*stored.function);
    create(call, stored.overload, stored.binding, operands);
    check_gradient_trace(call, stored.binding, operands, output, input);
    return shared(None);
}

// describe(call, layouts, device, whether to load its kernel) -> the fields of a CallDescription
inline PyObject* describe_stored(PyObject* arguments) {
    PyObject *fields, *layouts;
    ExtdepsDevice device;
    int loads_kernel;
    parse(arguments, "OO(ii)p", &fields, &layouts, &device.type, &device.id, &loads_kernel);
    StoredCall stored(fields, layouts);
    Call call(*stored.function);
    stored.create_without_arrays(call, device);
    if (loads_kernel) call.load_kernel();
    return call.description().release();
}

// trace_gradient(call, layouts, device, output, input) -> (steps, the result's number)
// A step is (op, stored arguments, its arrays' numbers, how many outputs, whether it reads them).
inline PyObject* trace_stored(PyObject* arguments) {
    PyObject *fields, *layouts;
    ExtdepsDevice device;
    int output, input, result;
    parse(arguments, "OO(ii)ii", &fields, &layouts, &device.type, &device.id, &output, &input);
    StoredCall stored(fields, layouts);
    Call call(*stored.function);
    stored.create_without_arrays(call, device);
    ExtdepsVisit visit = [](void* steps, int32_t op, const ExtdepsValue* values, int32_t count,
                            const int32_t* arrays, const ExtdepsCallInfo* info) {
        Ref given(store_arguments(values, count, {}));
        Ref numbers(
            make_tuple(info->input_count, [&](int at) { return PyLong_FromLongLong(arrays[at]); }));
        Ref step(Py_BuildValue("iOOii", op, given.get(), numbers.get(), info->output_count,
                               info->gradient_reads_outputs));
        if (PyList_Append(static_cast<PyObject*>(steps), step) != 0) throw PythonError();
    };
    Ref steps(PyList_New(0));
    ExtdepsStatus status =
        call.api->trace_gradient(call.handle, output, input, visit, steps, &result);
    if (PyErr_Occurred()) throw PythonError();
    call.check(status);
    return Py_BuildValue("Oi", steps.get(), result);
}

}  // namespace bridge
