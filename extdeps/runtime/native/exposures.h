// Reading what an ArrayBackend's `expose` returns: a DLPack capsule, or the fields of a View.
#pragma once
#include <string.h>

#include "arena.h"
#include "arrays.h"

namespace bridge {

// DLPack's DLManagedTensorVersioned. Its older kind of capsule starts with the tensor.
struct VersionedTensor {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    ExtdepsTensor tensor;

    enum { read_only = 1, is_a_copy = 2 };
};

struct Access {
    bool is_dense, is_writable;
};

// Sets the tensor's dtype and shape from their Python forms.
inline void read_layout(const char* dtype, PyObject* shape, Arena& arena, ExtdepsTensor& tensor) {
    int index = 0;
    while (index < dtype_count && strcmp(dtype_table[index].name, dtype) != 0) index++;
    if (index == dtype_count) raise_by(hooks, "refuse_dtype", "ss", dtype, "an array");
    int rank = PyTuple_Size(shape);
    if (rank < 0) throw PythonError();
    int64_t* extents = arena.allocate<int64_t>(rank);
    for (int axis = 0; axis < rank; axis++)
        extents[axis] = to_integer(PyTuple_GetItem(shape, axis));
    tensor = {nullptr, tensor.device, rank, dtype_table[index].dtype, extents, nullptr, 0};
}

// The tensor keeps its device. A capsule stays unconsumed, so that its own destructor gives the
// array back; it must outlast the tensor.
inline Access read_exposure(PyObject* exposure, const char* name, Arena& arena,
                            ExtdepsTensor& tensor) {
    if (is_tuple_or_list(exposure)) {
        PyObject *owner, *shape;
        unsigned long long address;
        const char* dtype;
        int is_dense_itself, is_writable;
        parse(exposure, "OKOspp", &owner, &address, &shape, &dtype, &is_dense_itself, &is_writable);
        read_layout(dtype, shape, arena, tensor);
        tensor.data = reinterpret_cast<void*>(address);
        return {is_dense_itself && is_dense(tensor), is_writable != 0};
    }
    auto content = [&](const char* kind) {
        return PyCapsule_IsValid(exposure, kind) ? PyCapsule_GetPointer(exposure, kind) : nullptr;
    };
    auto* versioned = static_cast<VersionedTensor*>(content("dltensor_versioned"));
    auto* given = versioned ? &versioned->tensor : static_cast<ExtdepsTensor*>(content("dltensor"));
    if (!given || (versioned && versioned->major != 1))
        raise_by(hooks, "refuse_capsule", "(s)", name);
    if (ExtdepsDtype dtype = given->dtype; extdeps::find_dtype(dtype) < 0) {
        raise_by(hooks, "refuse_dtype", "(iii)s", dtype.code, dtype.bits, dtype.lanes, name);
    }
    void* data = static_cast<char*>(given->data) + given->byte_offset;
    tensor = {data, tensor.device, given->rank, given->dtype, given->shape, given->strides, 0};
    uint64_t unwritable = VersionedTensor::read_only | VersionedTensor::is_a_copy;
    return {is_dense(tensor), !(versioned && versioned->flags & unwritable)};
}

}  // namespace bridge
