// Tensors as the C interface describes them, and NumPy arrays that an op can use as they are.
#pragma once
#include "extdeps/dtypes.h"
#include "extdeps/row_major.h"
#include "python.h"

namespace bridge {

using extdeps::dtype_count;
using extdeps::dtype_table;

static PyObject* numpy_backend;  // extdeps.runtime.arrays.NUMPY
static PyObject* array_type;
static NumpyArray::New new_array;
static PyObject* numpy_dtypes[dtype_count];  // None where NumPy has no such dtype

// An unpickled array has a dtype object of its own, of the same class as NumPy's usual one.
inline int find_numpy_dtype(PyObject* dtype) {
    for (int index = 0; index < dtype_count; index++) {
        PyObject* usual = numpy_dtypes[index];
        if (usual == dtype) return index;
        if (type_of(usual) != type_of(dtype)) continue;
        return reinterpret_cast<const NumpyDtype*>(body_of(dtype))->byte_order == '>' ? -1 : index;
    }
    return -1;
}

inline const NumpyArray& fields_of(PyObject* array) {
    return *reinterpret_cast<const NumpyArray*>(body_of(array));
}

inline bool describe_plain_array(PyObject* object, ExtdepsTensor& tensor, int more_flags = 0) {
    if (type_of(object) != array_type) return false;
    const NumpyArray& array = fields_of(object);
    int flags = NumpyArray::contiguous | NumpyArray::aligned | more_flags;
    int dtype = find_numpy_dtype(array.dtype);
    if ((array.flags & flags) != flags || dtype < 0) return false;
    tensor = {array.data,  {EXTDEPS_CPU, 0}, array.rank, dtype_table[dtype].dtype,
              array.shape, nullptr,          0};
    return true;
}

inline size_t byte_count(const ExtdepsTensor& tensor) {
    size_t bytes = tensor.dtype.bits / 8;
    for (int axis = 0; axis < tensor.rank; axis++) bytes *= tensor.shape[axis];
    return bytes;
}

constexpr ExtdepsDevice host_device = {EXTDEPS_CPU, 0};

inline bool same_device(ExtdepsDevice a, ExtdepsDevice b) {
    return a.type == b.type && a.id == b.id;
}

// Whether an op can use it as it lies.
inline bool is_dense(const ExtdepsTensor& tensor) {
    size_t alignment = tensor.dtype.bits < 64 ? tensor.dtype.bits / 8 : 8;
    bool is_aligned = reinterpret_cast<uintptr_t>(tensor.data) % alignment == 0;
    return (is_aligned && extdeps::is_row_major(tensor)) || byte_count(tensor) == 0;
}

inline bool same_layout(const ExtdepsTensor& a, const ExtdepsTensor& b) {
    if (a.rank != b.rank || a.dtype.code != b.dtype.code || a.dtype.bits != b.dtype.bits) {
        return false;
    }
    for (int axis = 0; axis < a.rank; axis++) {
        if (a.shape[axis] != b.shape[axis]) return false;
    }
    return true;
}

inline bool overlap(const ExtdepsTensor& a, const ExtdepsTensor& b) {
    auto start = [](const ExtdepsTensor& tensor) {
        return reinterpret_cast<uintptr_t>(tensor.data);
    };
    return same_device(a.device, b.device) && start(a) < start(b) + byte_count(b) &&
           start(b) < start(a) + byte_count(a);
}

inline PyObject* shape_tuple(const ExtdepsTensor& tensor) {
    return make_tuple(tensor.rank,
                      [&](int axis) { return PyLong_FromLongLong(tensor.shape[axis]); });
}

inline const char* dtype_name(const ExtdepsTensor& tensor) {
    return dtype_table[extdeps::find_dtype(tensor.dtype)].name;
}

// A new reference, or null with no error.
inline PyObject* new_numpy_array(const ExtdepsTensor& layout, void** data) {
    PyObject* dtype = numpy_dtypes[extdeps::find_dtype(layout.dtype)];
    if (dtype == None) return nullptr;
    PyObject* array = new_array(array_type, shared(dtype), layout.rank, layout.shape, nullptr,
                                nullptr, 0, nullptr);
    if (!array) return PyErr_Clear(), nullptr;
    *data = fields_of(array).data;
    return array;
}

}  // namespace bridge
