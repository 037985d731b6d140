// Owners of oneDNN's handles, the same for versions 2 and 3.
#pragma once
#include <dnnl.h>

#include "threads.h"

namespace extdeps::onednn {

// Fails the call, unless the status is success. `action` completes "oneDNN could not".
void check(dnnl_status_t status, const char* action);

dnnl_engine_t engine();

template <class Object, dnnl_status_t (*destroy)(Object*)>
class Handle {
public:
    Handle() = default;
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle() { receive(); }

    operator Object*() const { return object_; }
    // Where oneDNN may put a new object, in place of the one held.
    Object** receive() {
        if (object_) destroy(object_);
        object_ = nullptr;
        return &object_;
    }

private:
    Object* object_ = nullptr;
};

using Attributes = Handle<dnnl_primitive_attr, dnnl_primitive_attr_destroy>;
using Description = Handle<dnnl_primitive_desc, dnnl_primitive_desc_destroy>;
using Memory = Handle<dnnl_memory, dnnl_memory_destroy>;
using Primitive = Handle<dnnl_primitive, dnnl_primitive_destroy>;
using Stream = Handle<dnnl_stream, dnnl_stream_destroy>;

#if DNNL_VERSION_MAJOR >= 3
using LayoutView = const_dnnl_memory_desc_t;
#else
using LayoutView = const dnnl_memory_desc_t*;
#endif

// The extents of a float32 tensor, and where its elements lie.
class Layout {
public:
    void set(int rank, const dnnl_dims_t extents, const dnnl_dims_t strides);
    void set(int rank, const dnnl_dims_t extents, dnnl_format_tag_t tag);

#if DNNL_VERSION_MAJOR >= 3
    operator LayoutView() const { return descriptor_; }

private:
    Handle<dnnl_memory_desc, dnnl_memory_desc_destroy> descriptor_;
#else
    operator LayoutView() const { return &descriptor_; }

private:
    dnnl_memory_desc_t descriptor_;
#endif
};

// For every primitive that a Pipeline runs.
const_dnnl_primitive_attr_t attributes();

// One of a primitive's tensors, as the caller holds it.
struct Operand {
    int argument;  // DNNL_ARG_...
    LayoutView layout;
};

// A primitive of two inputs and an output, with the reorders that the caller's layouts need.
// It holds no tensor memory between runs, and serves one thread at a time.
class Pipeline {
public:
    void build(const_dnnl_primitive_desc_t description, const Operand (&operands)[3]);
    void run(void* first, void* second, void* output);

private:
    // Memory that is part of the workspace while the pipeline runs.
    struct Region {
        Memory memory;
        size_t offset = 0;
    };
    struct Step {
        Primitive primitive;
        Region scratchpad;
        dnnl_exec_arg_t arguments[4];
        int argument_count = 0;
    };

    void reserve(Region& region, LayoutView layout);
    void add_step(const_dnnl_primitive_desc_t description, const dnnl_exec_arg_t* arguments,
                  int count);
    void add_reorder(LayoutView from_layout, dnnl_memory_t from, LayoutView to_layout,
                     dnnl_memory_t to);

    Stream stream_;
    Memory given_[3];
    Region reordered_[3];
    Step steps_[4];
    int step_count_ = 0;
    size_t workspace_bytes_ = 0;
};

}  // namespace extdeps::onednn
