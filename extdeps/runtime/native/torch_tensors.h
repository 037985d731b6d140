// torch tensors that an op can use as they are. Nothing here throws or leaves an exception set:
// what cannot be done goes through Python, which can say why.
#pragma once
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

// Empty until Python has seen a tensor, and for a torch without that API.
static struct {
    const ExchangeApi* exchange;
    PyObject *tensor_type, *parameter_type, *empty, *is_grad_enabled;
    PyObject* dtypes[dtype_count];  // None where torch has no such dtype
    struct {
        PyObject *dtype, *device, *requires_grad, *is_neg, *is_conj;
    } names;
} torch;

inline bool is_torch_tensor(PyObject* object) {
    PyObject* type = type_of(object);
    return type == torch.tensor_type || type == torch.parameter_type;
}

// Takes the result of a call, and lets go of it. Only its address is of use afterwards.
inline PyObject* identity_of(PyObject* result) {
    result ? Py_DecRef(result) : PyErr_Clear();
    return result;
}

inline bool is_false(PyObject* result) { return identity_of(result) == &_Py_FalseStruct; }

// The shape belongs to the tensor, and lasts only until Python runs.
inline bool describe_tensor(PyObject* object, ExtdepsTensor& tensor) {
    if (!is_torch_tensor(object)) return false;
    if (torch.exchange->describe(object, &tensor) != 0) return PyErr_Clear(), false;
    if (!tensor.data) return byte_count(tensor) == 0;
    tensor.data = static_cast<char*>(tensor.data) + tensor.byte_offset;
    tensor.byte_offset = 0;
    return true;
}

inline bool describe_plain_tensor(PyObject* object, ExtdepsTensor& tensor) {
    if (!is_torch_tensor(object)) return false;
    // DLPack shows a 4-bit integer as a byte, and says nothing of a negation that is still to come.
    PyObject* dtype = identity_of(PyObject_GetAttr(object, torch.names.dtype));
    int index = find_dtype_among(torch.dtypes, dtype);
    if (index < 0) return false;
    bool is_complex = dtype_table[index].dtype.code == EXTDEPS_DTYPE_COMPLEX;
    auto lacks = [&](PyObject* bit) {
        return is_false(PyObject_CallMethodObjArgs(object, bit, nullptr));
    };
    if (!lacks(torch.names.is_neg) || (is_complex && !lacks(torch.names.is_conj))) return false;
    if (!describe_tensor(object, tensor)) return false;
    int64_t stride = 1;
    for (int axis = tensor.rank; tensor.strides && axis-- > 0; stride *= tensor.shape[axis]) {
        if (tensor.shape[axis] > 1 && tensor.strides[axis] != stride) return false;
    }
    tensor.strides = nullptr;
    size_t alignment = tensor.dtype.bits < 64 ? tensor.dtype.bits / 8 : 8;
    return reinterpret_cast<uintptr_t>(tensor.data) % alignment == 0;
}

// Through torch.empty: a tensor made by way of DLPack could not be resized, and the caching
// allocator would ignore its record_stream. Null if it cannot be had.
inline PyObject* new_tensor(const ExtdepsTensor& layout, PyObject* device, void** data) {
    PyObject *extents = nullptr, *keywords = nullptr, *tensor = nullptr;
    PyObject* dtype = torch.dtypes[extdeps::find_dtype(layout.dtype)];
    try {
        extents = checked(layout.rank ? shape_tuple(layout) : Py_BuildValue("(())"));
        keywords =
            checked(Py_BuildValue("{OOOO}", torch.names.dtype, dtype, torch.names.device, device));
        if (dtype != None) tensor = PyObject_Call(torch.empty, extents, keywords);
    } catch (const PythonError&) {
    }
    PyErr_Clear();
    Py_DecRef(extents);
    Py_DecRef(keywords);
    ExtdepsTensor made;
    if (tensor && describe_tensor(tensor, made)) return *data = made.data, tensor;
    Py_DecRef(tensor);
    return nullptr;
}

}  // namespace bridge
