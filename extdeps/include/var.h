#pragma once
#include "common.h"
#ifdef EXTDEPS_CHECKED
#include "extdeps/checked/pointers.h"
#endif

namespace jittor {

// A dense, row-major tensor. The call owns it, and the host owns its memory.
struct Var {
    NanoVector shape;
    int64 num = 1;   // elements
    int64 size = 0;  // bytes
    NanoString ns;
    void* mem_ptr = nullptr;
    NodeFlags flags;
    bool is_withheld = false;  // it has no memory that a GPU could use

    NanoString dtype() const { return ns; }
    int dsize() const { return ns.dsize(); }
    bool is_float() const { return ns.is_float(); }
#ifdef EXTDEPS_CHECKED
    template <class Element>
    Element* ptr(const char* file = __builtin_FILE(), int line = __builtin_LINE()) const {
        require_memory();
        NanoString asked(::extdeps::dtype_of<std::remove_cv_t<Element>>());
        if (::extdeps::can_view(ns, asked)) return static_cast<Element*>(mem_ptr);
        ::extdeps::Text text("ptr<");
        text << asked << ">() was asked of " << ::extdeps::name_of(*this) << ", which holds " << ns;
        ::extdeps::fail_check(text, file, line);
        return static_cast<Element*>(::extdeps::harmless_memory(num * asked.dsize()));
    }
#else
    template <class Element>
    Element* ptr() const {
        require_memory();
        return static_cast<Element*>(mem_ptr);
    }
#endif

    // Before the run, a negative first dimension is a capacity; during it, the shape must fit.
    void set_shape(const NanoVector& new_shape);

protected:
    Var() = default;

    // On the CPU the runtime notices a touch instead, so that loops there pay for no test.
    void require_memory() const {
#ifdef EXTDEPS_USES_CUDA
        if (__builtin_expect(is_withheld, false)) ::extdeps::refuse_memory(*this);
#endif
    }
};

// The result of calling another op. It lasts until the step that made it returns.
struct VarPtr {
    VarPtr(Var* var = nullptr) : ptr(var) {}
    operator Var*() const { return ptr; }
    Var* operator->() const { return ptr; }

    Var* ptr;
};

}  // namespace jittor
