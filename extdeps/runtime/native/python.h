// The parts of Python's stable ABI and of NumPy's C ABI that the bridge uses. Declaring them here
// means that no development headers are needed, and that one build serves every Python.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

extern "C" {
struct PyObject;
using Py_ssize_t = ptrdiff_t;

struct PyMethodDef {
    const char* name;
    void* function;
    int flags;
    const char* doc;
};
enum { METH_VARARGS = 0x1, METH_KEYWORDS = 0x2, METH_FASTCALL = 0x80, Py_EQ = 2 };

extern PyObject _Py_NoneStruct, _Py_TrueStruct, _Py_FalseStruct;
extern PyObject _Py_EllipsisObject, _Py_NotImplementedStruct;
extern PyObject PyLong_Type, PyFloat_Type, PyUnicode_Type, PyTuple_Type, PyList_Type;

void Py_IncRef(PyObject*);
void Py_DecRef(PyObject*);
PyObject* Py_BuildValue(const char*, ...);
int PyArg_ParseTuple(PyObject*, const char*, ...);
PyObject* PyObject_CallMethod(PyObject*, const char*, const char*, ...);
PyObject* PyObject_CallMethodObjArgs(PyObject*, PyObject*, ...);
PyObject* PyObject_Call(PyObject*, PyObject*, PyObject*);
PyObject* PyObject_CallFunction(PyObject*, const char*, ...);
PyObject* PyObject_CallFunctionObjArgs(PyObject*, ...);
PyObject* PyObject_CallNoArgs(PyObject*);
PyObject* PyObject_GetAttr(PyObject*, PyObject*);
PyObject* PyObject_GetAttrString(PyObject*, const char*);
PyObject* PyCFunction_NewEx(PyMethodDef*, PyObject*, PyObject*);
int PyObject_RichCompareBool(PyObject*, PyObject*, int);
int PyType_IsSubtype(PyObject*, PyObject*);

PyObject* PyLong_FromLongLong(long long);
PyObject* PyLong_FromUnsignedLongLong(unsigned long long);
long long PyLong_AsLongLongAndOverflow(PyObject*, int*);
unsigned long long PyLong_AsUnsignedLongLong(PyObject*);
void* PyLong_AsVoidPtr(PyObject*);
double PyFloat_AsDouble(PyObject*);
const char* PyUnicode_AsUTF8AndSize(PyObject*, Py_ssize_t*);
PyObject* PyUnicode_DecodeUTF8(const char*, Py_ssize_t, const char*);
PyObject* PyUnicode_FromString(const char*);
PyObject* PyUnicode_InternFromString(const char*);
PyObject* PyTuple_New(Py_ssize_t);
Py_ssize_t PyTuple_Size(PyObject*);
PyObject* PyTuple_GetItem(PyObject*, Py_ssize_t);
int PyTuple_SetItem(PyObject*, Py_ssize_t, PyObject*);
PyObject* PyDict_New();
PyObject* PyDict_GetItem(PyObject*, PyObject*);
PyObject* PyDict_GetItemWithError(PyObject*, PyObject*);
int PyDict_SetItem(PyObject*, PyObject*, PyObject*);
PyObject* PyList_New(Py_ssize_t);
int PyList_Append(PyObject*, PyObject*);
Py_ssize_t PySequence_Size(PyObject*);
PyObject* PySequence_GetItem(PyObject*, Py_ssize_t);

PyObject* PyCapsule_New(void*, const char*, void (*)(PyObject*));
void* PyCapsule_GetPointer(PyObject*, const char*);
int PyCapsule_IsValid(PyObject*, const char*);

PyObject* PyErr_Occurred();
PyObject* PyErr_NoMemory();
void PyErr_Clear();
void PyErr_Fetch(PyObject**, PyObject**, PyObject**);
void PyErr_NormalizeException(PyObject**, PyObject**, PyObject**);
int PyException_SetTraceback(PyObject*, PyObject*);
void PyErr_Restore(PyObject*, PyObject*, PyObject*);
void PyErr_WriteUnraisable(PyObject*);

void* PyEval_SaveThread();
void PyEval_RestoreThread(void*);
int PyGILState_Ensure();
void PyGILState_Release(int);
}

namespace bridge {

// Thrown when a Python exception is set.
struct PythonError {};

template <class Pointer>
Pointer* checked(Pointer* pointer) {
    if (!pointer) throw PythonError();
    return pointer;
}

// Owns one reference.
class Ref {
public:
    explicit Ref(PyObject* object) : object_(checked(object)) {}
    Ref(const Ref&) = delete;
    Ref& operator=(const Ref&) = delete;
    ~Ref() {
        if (object_) Py_DecRef(object_);
    }
    operator PyObject*() const { return object_; }
    PyObject* get() const { return object_; }
    PyObject* release() {
        PyObject* object = object_;
        object_ = nullptr;
        return object;
    }

private:
    PyObject* object_;
};

PyObject* const None = &_Py_NoneStruct;
PyObject* const True = &_Py_TrueStruct;
PyObject* const False = &_Py_FalseStruct;
PyObject* const Ellipsis = &_Py_EllipsisObject;
PyObject* const NotImplemented = &_Py_NotImplementedStruct;

// extdeps.runtime.hooks, which holds what is easier said in Python.
static PyObject* hooks;

// The string for a literal. Making it anew, and then looking it up, costs as much as a small op.
__attribute__((noinline)) inline PyObject* name(const char* literal) {
    constexpr size_t room = 256;  // for about 60
    static struct {
        const char* literal;
        PyObject* string;
    } known[room];
    size_t at = reinterpret_cast<uintptr_t>(literal) % room;
    while (known[at].literal && known[at].literal != literal) at = (at + 1) % room;
    if (!known[at].literal) known[at] = {literal, checked(PyUnicode_InternFromString(literal))};
    return known[at].string;
}

// Calls a method, with arguments as for Py_BuildValue.
template <class... Arguments>
__attribute__((noinline)) Ref ask(PyObject* object, const char* method, const char* format,
                                  Arguments... arguments) {
    return Ref(
        PyObject_CallFunction(Ref(PyObject_GetAttr(object, name(method))), format, arguments...));
}

// The same for objects, which need no format.
template <class... Objects>
Ref ask_with(PyObject* object, const char* method, const Objects&... objects) {
    return Ref(PyObject_CallMethodObjArgs(object, name(method), static_cast<PyObject*>(objects)...,
                                          nullptr));
}

// Calls a method that puts a failure into words, and raises it.
template <class... Arguments>
[[noreturn]] __attribute__((cold, noinline)) void raise_by(PyObject* object, const char* method,
                                                           const char* format,
                                                           Arguments... arguments) {
    ask(object, method, format, arguments...);
    throw PythonError();
}

// Takes the exception that is set.
inline Ref caught() {
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    if (traceback) PyException_SetTraceback(error, traceback);
    Py_DecRef(type);
    Py_DecRef(traceback);
    return Ref(error);
}

template <class... Targets>
void parse(PyObject* tuple, const char* format, Targets*... targets) {
    if (!PyArg_ParseTuple(tuple, format, targets...)) throw PythonError();
}

inline int64_t to_integer(PyObject* number) {
    int overflow;
    int64_t value = PyLong_AsLongLongAndOverflow(checked(number), &overflow);
    if (value == -1 && PyErr_Occurred()) throw PythonError();
    return value;
}

inline PyObject* shared(PyObject* object) {
    Py_IncRef(object);
    return object;
}

// The size of the fields that every object starts with; the last is its type.
static size_t object_head_size;

inline const char* body_of(PyObject* object) {
    return reinterpret_cast<const char*>(object) + object_head_size;
}

inline PyObject* type_of(PyObject* object) {
    return reinterpret_cast<PyObject* const*>(body_of(object))[-1];
}

inline bool is_tuple_or_list(PyObject* object) {
    PyObject* type = type_of(object);
    return type == &PyTuple_Type || type == &PyList_Type || PyType_IsSubtype(type, &PyTuple_Type);
}

template <class Item>
PyObject* make_tuple(Py_ssize_t count, Item item) {
    Ref tuple(PyTuple_New(count));
    for (Py_ssize_t index = 0; index < count; index++) {
        PyTuple_SetItem(tuple, index, checked(item(index)));
    }
    return tuple.release();
}

// At exit Python ends a daemon thread that asks for the GIL. Unwinding would run our destructors
// without the GIL, so the thread sleeps instead, as it does from Python 3.14 on.
template <class Acquire>
auto taking_the_gil(Acquire acquire) {
    try {
        return acquire();
    } catch (...) {
        for (;;) pause();
    }
}

template <class Work>
auto without_the_gil(Work work) {
    void* thread = PyEval_SaveThread();
    auto result = work();
    taking_the_gil([&] { PyEval_RestoreThread(thread); });
    return result;
}

template <class Work>
void with_the_gil(Work work) {
    int state = taking_the_gil(PyGILState_Ensure);
    taking_the_gil(work);
    PyGILState_Release(state);
}

struct NumpyDtype {
    PyObject* scalar_type;
    char kind, letter, byte_order;
};

struct NumpyArray {
    void* data;
    int rank;
    const int64_t* shape;
    const int64_t* strides;
    PyObject* base;
    PyObject* dtype;
    int flags;

    enum { contiguous = 0x1, aligned = 0x100, writeable = 0x400 };
    enum { type_slot = 2, new_from_dtype_slot = 94 };
    using New = PyObject* (*)(PyObject* type, PyObject* dtype, int rank, const int64_t* shape,
                              const int64_t* strides, void* data, int flags, PyObject* like);
};

}  // namespace bridge
