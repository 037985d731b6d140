// torch tensors that an op can use as they are. Nothing here throws or leaves an exception set:
// what cannot be done goes through Python, which can say why.
#pragma once
#include <dlfcn.h>
#include <string.h>

#include "arrays.h"

namespace bridge {

// DLPack's DLPackExchangeAPI, of major version 1.
struct ExchangeApi {
    uint32_t major, minor;
    void* older;
    void* owning_functions[3];
    int (*describe)(PyObject* tensor, ExtdepsTensor* described);
    int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

// Empty until Python has seen a tensor, and for a torch without that API. The fields are set from
// those of extdeps.frameworks.torch_tensors._TorchHooks, which says what they are.
static struct {
    const ExchangeApi* exchange;
    PyObject *backend, *tensor_type, *parameter_type, *dtypes[dtype_count];
    PyObject *empty, *empty_on_cpu, *is_autocast_enabled, *key_probes, *forward_ad;
    void* library;

    // Through Python each of these would cost as much as the op. A `tensor` is an at::Tensor's
    // address, and that holds only the address of its `implementation`.
    int32_t (*storage_offset)(void* tensor, int64_t* elements);
    int32_t (*storage_size)(void* tensor, int64_t* bytes);
    bool (*is_neg)(void* tensor), (*is_conj)(void* tensor), (*is_inference)(void* tensor);
    void (*bump_version)(void* tensor);
    bool (*requires_grad)(void* implementation);
    bool (*is_grad_enabled)(), (*is_profiling)();
} torch;

// A C++ name spells out its parameters, so a torch that changes them lacks the name.
inline bool find_torch_functions(decltype(torch)& means) {
    auto find = [&](auto& function, const char* symbol) {
        void* address = dlsym(means.library, symbol);
        memcpy(&function, &address, sizeof address);
        if (!address) dlerror();  // or its next reader would report this
        return address != nullptr;
    };
    return find(means.storage_offset, "aoti_torch_get_storage_offset") &&
           find(means.storage_size, "aoti_torch_get_storage_size") &&
           find(means.is_neg, "_ZN2at6native6is_negERKNS_6TensorE") &&
           find(means.is_conj, "_ZN2at6native7is_conjERKNS_6TensorE") &&
           find(means.is_inference, "_ZN2at6native12is_inferenceERKNS_6TensorE") &&
           find(means.bump_version, "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE") &&
           find(means.requires_grad, "_ZNK3c1010TensorImpl13requires_gradEv") &&
           find(means.is_grad_enabled, "_ZN3c108GradMode10is_enabledEv") &&
           find(means.is_profiling, "_ZN5torch8profiler4impl15profilerEnabledEv");
}

inline bool is_torch_tensor(PyObject* object) {
    PyObject* type = type_of(object);
    return type == torch.tensor_type || type == torch.parameter_type;
}

// Takes the result of a call, and lets go of it. Only its address is of use afterwards.
inline PyObject* identity_of(PyObject* result) {
    result ? Py_DecRef(result) : PyErr_Clear();
    return result;
}

inline bool is_false(PyObject* result) { return identity_of(result) == False; }

// Each probe is a function, followed by its result when nothing is watching.
inline bool is_quiet(PyObject* probes) {
    for (Py_ssize_t at = 0, count = PyTuple_Size(probes); at < count; at += 2) {
        PyObject* result = identity_of(PyObject_CallNoArgs(PyTuple_GetItem(probes, at)));
        if (result != PyTuple_GetItem(probes, at + 1)) return false;
    }
    return true;
}

// Whether torch is tracing or profiling, or might be carrying tangents. Python then looks closer.
inline bool may_be_watched() {
    // The key probes cost as much as the op. Their answers follow from the thread's two sets of
    // dispatch keys, so they are asked only when those differ from the last quiet ones.
    static thread_local const void* keys =
        torch.library ? dlsym(torch.library, "_ZN3c104impl26raw_local_dispatch_key_setE") : nullptr;
    static uint64_t quiet_keys[2] = {UINT64_MAX, UINT64_MAX};
    if (!keys || memcmp(keys, quiet_keys, sizeof quiet_keys) != 0) {
        if (!is_quiet(torch.key_probes)) return true;
        if (keys) memcpy(quiet_keys, keys, sizeof quiet_keys);
    }
    static PyObject* const no_level = PyLong_FromLongLong(-1);
    return torch.is_profiling() ||
           PyDict_GetItem(torch.forward_ad, name("_current_level")) != no_level;
}

inline void* implementation_of(PyObject* object) {
    PyObject* address = PyObject_GetAttr(object, name("_cdata"));
    void* held = address ? PyLong_AsVoidPtr(address) : nullptr;
    Py_DecRef(address);
    if (!held) PyErr_Clear();
    return held;
}

// Tells autograd that a tensor was written. False if that is left to Python.
inline bool bump_version(PyObject* object) {
    void* held = is_torch_tensor(object) ? implementation_of(object) : nullptr;
    if (held && !torch.is_inference(&held)) torch.bump_version(&held);
    return held;
}

// A slice of a tensor that has no memory, or has lost it, still has an address: its bare offset.
inline bool has_its_memory(void* held, const ExtdepsTensor& tensor) {
    int64_t bytes = byte_count(tensor), first, room;
    if (bytes == 0) return true;
    if (torch.storage_offset(&held, &first) != 0) return false;
    int64_t start = first * (tensor.dtype.bits / 8);
    return reinterpret_cast<intptr_t>(tensor.data) != start &&
           torch.storage_size(&held, &room) == 0 && start + bytes <= room;
}

// The shape belongs to the tensor, and lasts only until Python runs.
inline bool describe_tensor(PyObject* object, ExtdepsTensor& tensor) {
    if (!is_torch_tensor(object)) return false;
    if (torch.exchange->describe(object, &tensor) != 0) return PyErr_Clear(), false;
    if (!tensor.data) return byte_count(tensor) == 0;
    tensor.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
    tensor.byte_offset = 0;
    return true;
}

inline bool describe_plain_tensor(PyObject* object, ExtdepsTensor& tensor, bool& requires_grad) {
    void* held = is_torch_tensor(object) ? implementation_of(object) : nullptr;
    // DLPack says nothing of a negation that is still to come, and shows a 4-bit integer as a byte.
    if (!held || torch.is_neg(&held) || !describe_tensor(object, tensor)) return false;
    int index = extdeps::find_dtype(tensor.dtype);
    if (index < 0 || (tensor.dtype.code == EXTDEPS_DTYPE_COMPLEX && torch.is_conj(&held))) {
        return false;
    }
    if (tensor.dtype.bits == 8 &&
        identity_of(PyObject_GetAttr(object, name("dtype"))) != torch.dtypes[index]) {
        return false;
    }
    requires_grad = torch.requires_grad(held);
    return is_dense(tensor) && has_its_memory(held, tensor);
}

inline PyObject* dense_strides(const ExtdepsTensor& layout) {
    return make_tuple(layout.rank, [&](int axis) {
        int64_t stride = 1;
        while (++axis < layout.rank) stride *= layout.shape[axis] > 1 ? layout.shape[axis] : 1;
        return PyLong_FromLongLong(stride);
    });
}

// On the device of `model`. Through torch's own functions: a tensor made by way of DLPack could
// not be resized, and the caching allocator would ignore its record_stream. Null if it cannot be
// had.
inline PyObject* new_tensor(const ExtdepsTensor& layout, PyObject* model, void** data) {
    PyObject *dtype = torch.dtypes[extdeps::find_dtype(layout.dtype)], *tensor = nullptr;
    if (dtype == None) return nullptr;
    try {
        Ref extents(shape_tuple(layout));
        if (layout.device.type == EXTDEPS_CPU && torch.empty_on_cpu != None) {
            tensor = PyObject_CallFunctionObjArgs(torch.empty_on_cpu, extents.get(),
                                                  Ref(dense_strides(layout)).get(), dtype, nullptr);
        } else {
            Ref keywords(Py_BuildValue("{OOON}", name("dtype"), dtype, name("device"),
                                       PyObject_GetAttr(model, name("device"))));
            Ref arguments(layout.rank ? shared(extents) : Py_BuildValue("(())"));
            tensor = PyObject_Call(torch.empty, arguments, keywords);
        }
    } catch (const PythonError&) {
    }
    ExtdepsTensor made;
    if (tensor && describe_tensor(tensor, made)) return *data = made.data, tensor;
    PyErr_Clear();
    Py_DecRef(tensor);
    return nullptr;
}

}  // namespace bridge
