// One call of an op, and the host's side of it.
#pragma once
#include <stdlib.h>

#include "operands.h"

namespace bridge {

// An op with its overloads.
struct Function {
    const ExtdepsApi* api;
    PyObject* owner;   // its extdeps.runtime.calls.Dispatcher
    bool is_observed;  // whether Python must see every call
    SmallVector<int32_t, 4> overloads;
    // cudaGetDevice and cudaSetDevice, once Python has found that the op's runtime has a GPU.
    int (*get_device)(int*) = nullptr;
    int (*set_device)(int) = nullptr;

    const ExtdepsOpInfo& info(int overload) const {
        const ExtdepsOpInfo* info;
        api->op_info(overloads[overload], &info);
        return *info;
    }
};

// The fields of extdeps.runtime.descriptions.CallDescription.
inline PyObject* describe_call(const ExtdepsApi* api, const ExtdepsCall* call) {
    const ExtdepsCallInfo* info;
    api->call_info(call, &info);
    auto buffers = [&](auto buffer_at, int count) {
        return make_tuple(count, [&](int index) {
            const ExtdepsBufferInfo* buffer;
            buffer_at(call, index, &buffer);
            return Py_BuildValue("ssNniOO", buffer->name, dtype_name(buffer->tensor),
                                 shape_tuple(buffer->tensor), buffer->bytes,
                                 buffer->forwarded_input, buffer->has_capacity ? True : False,
                                 buffer->is_shapeless ? True : False);
        });
    };
    Ref inputs(buffers(api->input, info->input_count));
    Ref outputs(buffers(api->output, info->output_count));
    return Py_BuildValue("s(ii)yOOiii", info->op->name, info->device.type, info->device.id,
                         info->key, inputs.get(), outputs.get(), info->op->multiple_outputs,
                         info->gradient_reads_outputs, info->effects);
}

// Where scratch memory comes from during a step. Host memory needs none of these.
struct Lenders {
    PyObject* staging = nullptr;   // an extdeps.runtime.staging.Staging
    Operands* operands = nullptr;  // or else their library, on its GPU
    // Serves the first request of its size. If that is for the gradient, nothing is copied.
    void* spare = nullptr;
    size_t spare_bytes = 0;
};

class Call {
public:
    explicit Call(Function& its_function) : function(its_function), api(its_function.api) {}
    Call(const Call&) = delete;
    ~Call() {
        if (handle) api->destroy(handle);
        for (PyObject* part : error_) Py_DecRef(part);
    }

    void create(int overload, const Binding& binding, ExtdepsDevice device) {
        ExtdepsHost host = {sizeof host, this, allocate, release, log, find_kernel};
        ExtdepsStatus status = api->create(function.overloads[overload], binding.values.begin(),
                                           binding.values.size(), device, &host, &handle);
        if (status != EXTDEPS_OK) fail(status, &binding);
        api->call_info(handle, &info);
        read_outputs();
    }

    void check(ExtdepsStatus status) {
        if (status != EXTDEPS_OK) fail(status, nullptr);
    }

    const ExtdepsBufferInfo& output(int index) const { return *outputs_[index]; }

    // After `create`, and after each run.
    void read_outputs() {
        outputs_.resize(info->output_count);
        for (int at = 0; at < info->output_count; at++) api->output(handle, at, &outputs_[at]);
    }

    Ref description() const { return Ref(describe_call(api, handle)); }

    // Completes `info->effects`.
    void load_kernel() {
        if (info->key) check(api->load_kernel(handle));
    }

    void watch_inputs() { check(api->watch_inputs(handle, read_gpu)); }

    // Takes back what the op still holds. It may release that later, which then does nothing.
    void end_lending() {
        while (blocks_.size()) release(this, blocks_[0].data, {}, nullptr);
        lenders = {};
    }

    Function& function;
    const ExtdepsApi* api;
    ExtdepsCall* handle = nullptr;
    const ExtdepsCallInfo* info = nullptr;
    Lenders lenders;

private:
    struct Block {
        void* data;
        PyObject* array;  // that holds it, if any
        bool is_staged;
    };

    [[noreturn]] __attribute__((cold, noinline)) void fail(ExtdepsStatus status,
                                                           const Binding* binding) {
        if (error_[0]) {
            PyErr_Restore(error_[0], error_[1], error_[2]);
            error_[0] = error_[1] = error_[2] = nullptr;
            throw PythonError();
        }
        Ref message(Py_BuildValue("y", api->last_error()));
        Ref arrays(make_tuple(binding ? binding->inputs.size() : 0, [&](int index) {
            const Operand& input = binding->inputs[index];
            return Py_BuildValue("sO", input.name, input.object);
        }));
        raise_by(function.owner, "fail", "iOO", status, message.get(), arrays.get());
    }

    // An address that Python gives. Its exception waits until the op has unwound.
    template <class Ask>
    void* ask_python(Ask ask) {
        void* address = nullptr;
        with_the_gil([&] {
            try {
                address = ask();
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
        Lenders& lenders = call.lenders;
        if (lenders.spare && bytes == lenders.spare_bytes) {
            lenders.spare_bytes = 0;
            return lenders.spare;
        }
        Block block = {nullptr, nullptr, lenders.staging != nullptr};
        call.blocks_.reserve(call.blocks_.size() + 1);
        if (lenders.staging) {
            block.data = call.ask_python(
                [&] { return PyLong_AsVoidPtr(ask(lenders.staging, "allocate", "(K)", bytes)); });
        } else if (lenders.operands) {
            int64_t extent = bytes;
            ExtdepsTensor layout = {nullptr, device,  1, {EXTDEPS_DTYPE_UINT, 8, 1},
                                    &extent, nullptr, 0};
            with_the_gil([&] {
                try {
                    block.array = lenders.operands->new_scratch(layout);
                    block.data = layout.data;
                } catch (const PythonError&) {
                    // The op reports it, or goes on with an algorithm that needs less.
                    PyErr_Clear();
                }
            });
        } else if (device.type != EXTDEPS_CPU || posix_memalign(&block.data, 64, bytes) != 0) {
            return nullptr;
        }
        if (block.data) call.blocks_.push_back(block);
        return block.data;
    }

    static void release(void* context, void* data, ExtdepsDevice, void*) {
        Call& call = *static_cast<Call*>(context);
        for (Block& held : call.blocks_) {
            if (held.data != data) continue;
            Block block = held;
            held = call.blocks_.end()[-1];
            call.blocks_.resize(call.blocks_.size() - 1);
            if (!block.array && !block.is_staged) return free(data);
            return with_the_gil([&] {
                if (block.array) return Py_DecRef(block.array);
                drop(PyObject_CallMethod(call.lenders.staging, "release", "(K)", data));
            });
        }
    }

    static void log(void*, int32_t level, const char* text) {
        with_the_gil([&] { drop(PyObject_CallMethod(hooks, "log", "iy", level, text)); });
    }

    static ExtdepsKernel find_kernel(void* context, const ExtdepsCall* handle) {
        Call& call = *static_cast<Call*>(context);
        return reinterpret_cast<ExtdepsKernel>(call.ask_python([&] {
            return PyLong_AsVoidPtr(
                ask(call.function.owner, "find_kernel", "(N)", describe_call(call.api, handle)));
        }));
    }

    static int32_t read_gpu(void* context, void* target, const void* source, size_t bytes,
                            void* stream) {
        Call& call = *static_cast<Call*>(context);
        return nullptr != call.ask_python([&] {
            Ref done = ask(call.function.owner, "read_gpu", "KKKK", target, source, bytes, stream);
            return done == True ? target : nullptr;
        });
    }

    static void drop(PyObject* result) {
        result ? Py_DecRef(result) : PyErr_WriteUnraisable(hooks);
    }

    PyObject* error_[3] = {};
    SmallVector<const ExtdepsBufferInfo*, 4> outputs_;
    SmallVector<Block, 4> blocks_;
};

}  // namespace bridge
