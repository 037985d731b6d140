// The steps of a call, for Python to drive when its arrays are not plain NumPy ones.
#pragma once
#include <new>

#include "call.h"

namespace bridge {

template <class Work>
PyObject* entered_from_python(Work work) {
    try {
        return work();
    } catch (const PythonError&) {
        return nullptr;
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
}

template <class... Targets>
void parse(PyObject* tuple, const char* format, Targets*... targets) {
    if (!PyArg_ParseTuple(tuple, format, targets...)) throw PythonError();
}

// Arguments that are bound, and wait for Python to describe their tensors.
struct Pending {
    Function& function;
    int32_t overload;
    Binding& binding;
};

constexpr char pending_name[] = "extdeps.pending";
constexpr char call_name[] = "extdeps.call";

inline Pending& pending_in(PyObject* capsule) {
    return *static_cast<Pending*>(checked(PyCapsule_GetPointer(capsule, pending_name)));
}

inline Call& call_in(PyObject* capsule) {
    return *static_cast<Call*>(checked(PyCapsule_GetPointer(capsule, call_name)));
}

// create(pending, ((dtype's index, shape), ...), device) -> (call, description)
inline PyObject* create_step(PyObject* arguments) {
    PyObject *capsule, *layouts;
    ExtdepsDevice device;
    parse(arguments, "OO(ii)", &capsule, &layouts, &device.type, &device.id);
    Pending& pending = pending_in(capsule);
    for (size_t index = 0; index < pending.binding.tensors.size(); index++) {
        int dtype;
        PyObject* shape;
        parse(checked(PyTuple_GetItem(layouts, index)), "iO", &dtype, &shape);
        int rank = PyTuple_Size(shape);
        if (rank < 0) throw PythonError();
        int64_t* extents = pending.binding.allocate<int64_t>(rank);
        for (int axis = 0, overflow; axis < rank; axis++) {
            extents[axis] = PyLong_AsLongLongAndOverflow(PyTuple_GetItem(shape, axis), &overflow);
        }
        if (PyErr_Occurred()) throw PythonError();
        *pending.binding.tensors[index].described = {
            nullptr, device, rank, dtype_table[dtype].dtype, extents, nullptr, 0};
    }
    Call* call = new Call(pending.function);
    PyObject* holder =
        PyCapsule_New(call, call_name, [](PyObject* self) { delete &call_in(self); });
    if (!holder) delete call;
    Ref owner(holder);
    call->create(pending.overload, pending.binding, device);
    return Py_BuildValue("ON", owner.get(), describe_call(call->api, call->handle));
}

// allow_cuda(pending, the address of cudaGetDevice, that of cudaSetDevice)
inline PyObject* allow_cuda(PyObject* arguments) {
    PyObject* capsule;
    unsigned long long get, set;
    parse(arguments, "OKK", &capsule, &get, &set);
    pending_in(capsule).function.get_device = reinterpret_cast<int (*)(int*)>(get);
    pending_in(capsule).function.set_device = reinterpret_cast<int (*)(int)>(set);
    return shared(None);
}

// Each buffer is (address, bytes), or None to leave it unbound.
template <class Bind>
void bind_all(Call& call, PyObject* buffers, Bind bind) {
    for (Py_ssize_t index = 0, count = PyTuple_Size(buffers); index < count; index++) {
        PyObject* buffer = PyTuple_GetItem(buffers, index);
        if (buffer == None) continue;
        unsigned long long address, bytes;
        parse(buffer, "KK", &address, &bytes);
        call.check(bind(call.handle, index, reinterpret_cast<void*>(address), bytes));
    }
}

// Binds the buffers, and lends the call Python's scratch memory until the step ends.
class BoundStep {
public:
    BoundStep(PyObject* capsule, PyObject* inputs, PyObject* outputs, PyObject* memory)
        : call(call_in(capsule)) {
        bind_all(call, inputs, call.api->bind_input);
        bind_all(call, outputs, call.api->bind_output);
        call.memory = memory == None ? nullptr : memory;
    }
    ~BoundStep() { call.memory = nullptr; }

    Call& call;
};

// run(call, inputs, outputs, stream, memory) -> the outputs' final shapes
inline PyObject* run_step(PyObject* arguments) {
    PyObject *capsule, *inputs, *outputs, *memory;
    unsigned long long stream;
    parse(arguments, "OOOKO", &capsule, &inputs, &outputs, &stream, &memory);
    BoundStep step(capsule, inputs, outputs, memory);
    step.call.run(reinterpret_cast<void*>(stream));
    return make_tuple(step.call.info->output_count,
                      [&](int index) { return shape_tuple(step.call.output(index).tensor); });
}

// gradient(call, inputs, outputs, stream, memory, output, (address, bytes), input)
//     -> (address, the buffer's description), or None
inline PyObject* gradient_step(PyObject* arguments) {
    PyObject *capsule, *inputs, *outputs, *memory;
    unsigned long long stream, address, bytes;
    int output, input;
    parse(arguments, "OOOKOi(KK)i", &capsule, &inputs, &outputs, &stream, &memory, &output,
          &address, &bytes, &input);
    BoundStep step(capsule, inputs, outputs, memory);
    Call& call = step.call;
    const ExtdepsBufferInfo* result;
    call.check(without_the_gil([&] {
        return call.api->gradient(call.handle, output, reinterpret_cast<void*>(address), bytes,
                                  input, reinterpret_cast<void*>(stream), &result);
    }));
    if (!result) return shared(None);
    return Py_BuildValue("KN", (unsigned long long)result->tensor.data, describe_buffer(*result));
}

}  // namespace bridge
