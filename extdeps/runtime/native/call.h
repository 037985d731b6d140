// One call of an op, and the host's side of it.
#pragma once
#include <stdlib.h>

#include "binding.h"

namespace bridge {

// An op with its overloads.
struct Function {
    const ExtdepsApi* api;
    PyObject* owner;   // its extdeps.runtime.functions.Dispatcher
    bool is_observed;  // whether Python must see every call
    SmallVector<int32_t, 4> overloads;
    // cudaGetDevice and cudaSetDevice, once Python has found that the op's runtime has a GPU.
    int (*get_device)(int*) = nullptr;
    int (*set_device)(int) = nullptr;

    const ExtdepsOpInfo& info(int32_t overload) const {
        const ExtdepsOpInfo* info;
        api->op_info(overload, &info);
        return *info;
    }
};

inline PyObject* describe_buffer(const ExtdepsBufferInfo& info) {
    const char* dtype = dtype_table[extdeps::find_dtype(info.tensor.dtype)].name;
    return Py_BuildValue("ssNni", info.name, dtype, shape_tuple(info.tensor), info.bytes,
                         info.forwarded_input);
}

// The fields of extdeps.runtime.descriptions.CallDescription.
inline PyObject* describe_call(const ExtdepsApi* api, const ExtdepsCall* call) {
    const ExtdepsCallInfo* info;
    api->call_info(call, &info);
    auto buffers = [&](auto buffer_at, int count) {
        return make_tuple(count, [&](int index) {
            const ExtdepsBufferInfo* buffer;
            buffer_at(call, index, &buffer);
            return describe_buffer(*buffer);
        });
    };
    Ref inputs(buffers(api->input, info->input_count));
    Ref outputs(buffers(api->output, info->output_count));
    return Py_BuildValue("s(ii)yOOii", info->op->name, info->device.type, info->device.id,
                         info->key, inputs.get(), outputs.get(), info->op->multiple_outputs,
                         info->gradient_reads_outputs);
}

using Arrays = SmallVector<PyObject*, 4>;

class Call {
public:
    explicit Call(const Function& function) : api(function.api), owner_(function.owner) {}
    Call(const Call&) = delete;
    ~Call() {
        if (handle) api->destroy(handle);
        for (PyObject* part : error_) Py_DecRef(part);
    }

    void create(int32_t overload, const Binding& binding, ExtdepsDevice device) {
        ExtdepsHost host = {sizeof host, this, allocate, release, log, find_kernel};
        ExtdepsStatus status = api->create(overload, binding.values.begin(), binding.values.size(),
                                           device, &host, &handle);
        if (status != EXTDEPS_OK) fail(status, &binding);
        api->call_info(handle, &info);
    }

    void check(ExtdepsStatus status) {
        if (status != EXTDEPS_OK) fail(status, nullptr);
    }

    void bind_inputs(const Binding& binding) {
        for (size_t index = 0; index < binding.tensors.size(); index++) {
            const ExtdepsTensor& input = *binding.tensors[index].described;
            check(api->bind_input(handle, index, input.data, byte_count(input)));
        }
    }

    void run(void* stream) {
        check(without_the_gil([&] { return api->run(handle, stream); }));
    }

    const ExtdepsBufferInfo& output(int index) const {
        const ExtdepsBufferInfo* buffer;
        api->output(handle, index, &buffer);
        return *buffer;
    }

    // What Python gets: None, one output, or a tuple. `result` gives a new reference to each.
    template <class Result>
    PyObject* results(Result result) const {
        int count = info->output_count;
        if (info->op->multiple_outputs || count > 1) return make_tuple(count, result);
        return count ? checked(result(0)) : shared(None);
    }

    const ExtdepsApi* api;
    ExtdepsCall* handle = nullptr;
    const ExtdepsCallInfo* info = nullptr;
    PyObject* memory = nullptr;          // lends scratch memory during a step; borrowed
    PyObject* scratch_device = nullptr;  // or else torch does, on this device; borrowed

private:
    struct Block {
        void* data;
        PyObject* tensor;  // null for host memory
    };

    [[noreturn]] void fail(ExtdepsStatus status, const Binding* binding) {
        if (error_[0]) {
            PyErr_Restore(error_[0], error_[1], error_[2]);
            error_[0] = error_[1] = error_[2] = nullptr;
            throw PythonError();
        }
        Ref message(Py_BuildValue("y", api->last_error()));
        Ref tensors(make_tuple(binding ? binding->tensors.size() : 0, [&](int index) {
            const Binding::Tensor& tensor = binding->tensors[index];
            return Py_BuildValue("sO", tensor.name, tensor.object);
        }));
        Ref(PyObject_CallMethod(owner_, "fail", "iOO", status, message.get(), tensors.get()));
        throw PythonError();
    }

    // An address that Python gives. Its exception waits until the op has unwound.
    template <class Ask>
    void* ask_python(Ask ask) {
        void* address = nullptr;
        with_the_gil([&] {
            try {
                address = PyLong_AsVoidPtr(Ref(ask()));
            } catch (const PythonError&) {
            }
            if (!PyErr_Occurred()) return;
            for (PyObject* part : error_) Py_DecRef(part);
            PyErr_Fetch(&error_[0], &error_[1], &error_[2]);
        });
        return address;
    }

    static void* allocate(void* context, size_t bytes, ExtdepsDevice device, void*) {
        Call& call = *static_cast<Call*>(context);
        if (call.memory) {
            return call.ask_python([&] {
                return PyObject_CallMethod(call.memory, "allocate", "K", (unsigned long long)bytes);
            });
        }
        Block block = {};
        call.own_blocks_.reserve(call.own_blocks_.size() + 1);
        if (call.scratch_device) {
            int64_t extent = bytes;
            ExtdepsTensor layout = {nullptr, device,  1, {EXTDEPS_DTYPE_UINT, 8, 1},
                                    &extent, nullptr, 0};
            with_the_gil(
                [&] { block.tensor = new_tensor(layout, call.scratch_device, &block.data); });
        } else if (device.type != EXTDEPS_CPU || posix_memalign(&block.data, 64, bytes) != 0) {
            return nullptr;
        }
        if (block.data) call.own_blocks_.push_back(block);
        return block.data;
    }

    static void release(void* context, void* block, ExtdepsDevice, void*) {
        Call& call = *static_cast<Call*>(context);
        for (Block& own : call.own_blocks_) {
            if (own.data != block) continue;
            PyObject* tensor = own.tensor;
            own = call.own_blocks_.end()[-1];
            call.own_blocks_.resize(call.own_blocks_.size() - 1);
            return tensor ? with_the_gil([&] { Py_DecRef(tensor); }) : free(block);
        }
        if (!call.memory) return;  // its lender has taken it back already
        with_the_gil([&] {
            drop(PyObject_CallMethod(call.memory, "release", "K", (unsigned long long)block));
        });
    }

    static void log(void*, int32_t level, const char* text) {
        with_the_gil([&] { drop(PyObject_CallMethod(hooks, "log", "iy", level, text)); });
    }

    static ExtdepsKernel find_kernel(void* context, const ExtdepsCall* handle) {
        Call& call = *static_cast<Call*>(context);
        return reinterpret_cast<ExtdepsKernel>(call.ask_python([&] {
            Ref description(describe_call(call.api, handle));
            return PyObject_CallMethod(call.owner_, "find_kernel", "(O)", description.get());
        }));
    }

    static void drop(PyObject* result) {
        result ? Py_DecRef(result) : PyErr_WriteUnraisable(hooks);
    }

    PyObject* owner_;
    PyObject* error_[3] = {};
    SmallVector<Block, 4> own_blocks_;
};

}  // namespace bridge
