// What an op may ask about the call that its thread is making.
#pragma once
#include "extdeps/op_abi.h"

struct CUstream_st;
namespace jittor {
struct Var;
}

namespace extdeps {

// The caller's CUDA stream, or the default one while a fence stands around the op.
CUstream_st* current_stream();
void set_current_stream(CUstream_st* stream);

// Where the op runs. In a constructor, where the caller's arrays are.
ExtdepsDevice current_device();

// Said in a constructor: grad() uses neither the outputs nor anything else that the run computed.
// Callers may then change the outputs in place, and a traced backward pass need not run the op.
void gradient_ignores_outputs();

// Said in a constructor, or anywhere in inline code. Without either, extdeps tells from the
// compiled code whether the op may keep state, and watches whether it writes into its inputs.
void declare_pure();      // the outputs follow from the arguments, and nothing else is changed
void declare_stateful();  // two runs on the same inputs may differ
// Said in a constructor: a run on a GPU calls refuse_graph_capture, so a compiler must not try.
void declare_uncapturable();

// Ends the step, for asking for the memory of a Var that has none.
[[noreturn]] void refuse_memory(const jittor::Var& var);

// For checked builds.
bool is_in_call();
bool is_nested_call();
jittor::Var* own_output(size_t index);  // counts those that are not forwarded; null after the last
const char* name_of(const jittor::Var& var);

void* allocate_scratch(size_t bytes);
void release_scratch(void* memory);

// Scratch memory on the op's device, for as long as this object lives. Work that is already
// queued on the current stream may go on using it.
class Scratch {
public:
    explicit Scratch(size_t bytes) : memory_(allocate_scratch(bytes)) {}
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch() { release_scratch(memory_); }

    template <class Element = void>
    Element* get() const {
        return static_cast<Element*>(memory_);
    }

private:
    void* memory_;
};

}  // namespace extdeps
