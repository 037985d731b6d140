// Matching Python's arguments to a constructor's.
#pragma once
#include <string.h>

#include "arena.h"
#include "torch_tensors.h"

namespace bridge {

struct PythonCall {
    PyObject* const* arguments;
    Py_ssize_t positional_count;
    PyObject* keywords;  // a tuple of names, or null
};

// Why an overload does not fit. Python puts it into words.
struct Mismatch {
    const char* what;
    const char* name;
    PyObject* given;
};

// An array that a call was given.
struct Operand {
    PyObject* object;
    const char* name;
    PyObject* backend;  // its extdeps.runtime.arrays.ArrayBackend; None if it is no array
    ExtdepsTensor* tensor;
    bool is_described;
    bool is_copy = false;        // whether the op gets a copy of `object`
    bool requires_grad = false;  // of a torch tensor that is described
    bool is_read_only = false;   // of an input that its backend has exposed
};

inline PyObject* backend_of(PyObject* object, Arena& arena) {
    if (type_of(object) == array_type) return numpy_backend;
    if (is_torch_tensor(object)) return torch.backend;
    static PyObject* const by_type = PyObject_GetAttr(hooks, name("backends"));
    if (PyObject* known = PyDict_GetItem(by_type, type_of(object))) return known;
    return arena.own(ask_with(hooks, "backend_of", object).release());
}

// An integer that a tracer has not given a value yet.
struct Symbol {
    int64_t* place;
    PyObject* object;
};

// The `arguments` of an extdeps.runtime.calls.OpCall.
inline PyObject* store_arguments(const ExtdepsValue* values, int count,
                                 const SmallVector<Symbol, 4>& symbols) {
    auto integer = [&](const int64_t* place) {
        for (const Symbol& symbol : symbols) {
            if (symbol.place == place) return shared(symbol.object);
        }
        return PyLong_FromLongLong(*place);
    };
    return make_tuple(count, [&](int index) {
        const ExtdepsValue& value = values[index];
        switch (value.kind) {
            case EXTDEPS_VALUE_DEFAULT:
                return shared(NotImplemented);
            case EXTDEPS_VALUE_NONE:
                return shared(None);
            case EXTDEPS_VALUE_TENSOR:
                return shared(Ellipsis);
            case EXTDEPS_VALUE_INT:
                return integer(&value.as.integer);
            case EXTDEPS_VALUE_UINT:
                return PyLong_FromUnsignedLongLong(value.as.natural);
            case EXTDEPS_VALUE_BOOL:
                return shared(value.as.integer ? True : False);
            case EXTDEPS_VALUE_FLOAT:
                return Py_BuildValue("d", value.as.real);
            case EXTDEPS_VALUE_SHAPE:
                return make_tuple(value.count,
                                  [&](int at) { return integer(value.as.extents + at); });
            case EXTDEPS_VALUE_LIST:
                return store_arguments(value.as.items, value.count, symbols);
            default:
                return Py_BuildValue("s", value.as.text);
        }
    });
}

class Binding : public Arena {
public:
    // With `exactly`, an int is no float and a bool is no int.
    bool bind(const ExtdepsOpInfo& op, const PythonCall& call, bool exactly) {
        SmallVector<PyObject*, 16> given;
        if (!place(op, call, given)) return false;
        exactly_ = exactly;
        inputs.resize(0);
        symbols.resize(0);
        values.resize(op.argument_count);
        for (int index = 0; index < op.argument_count; index++) {
            argument_ = &op.arguments[index];
            ExtdepsValue& value = values[index];
            bool is_pointer = argument_->kind == EXTDEPS_VALUE_TENSOR && !argument_->list_depth;
            if (is_stored_ && given[index] == NotImplemented) given[index] = nullptr;
            if (given[index] == None && argument_->optional) {
                value.kind = EXTDEPS_VALUE_NONE;
            } else if (!given[index] ||
                       (given[index] == None && is_pointer && argument_->default_value)) {
                value.kind = EXTDEPS_VALUE_DEFAULT;
                if (!argument_->default_value) return refuse("missing", argument_->name, None);
            } else if (!convert(given[index], argument_->kind, argument_->list_depth, value)) {
                return false;
            }
        }
        return true;
    }

    // Takes what store_arguments gave. The inputs are left for the caller to fill in.
    bool bind_stored(const ExtdepsOpInfo& op, PyObject* arguments) {
        SmallVector<PyObject*, 16> items;
        for (Py_ssize_t at = 0; at < PyTuple_Size(arguments); at++) {
            items.push_back(PyTuple_GetItem(arguments, at));
        }
        is_stored_ = true;
        return bind(op, {items.begin(), Py_ssize_t(items.size()), nullptr}, false);
    }

    // Has the tracer commit itself to their present values.
    void settle_symbols() {
        for (const Symbol& symbol : symbols) *symbol.place = to_integer(symbol.object);
    }

    Operand operand(PyObject* object, const char* name) {
        PyObject* backend = object ? backend_of(object, *this) : nullptr;
        return {object, name, backend, new (allocate<ExtdepsTensor>(1)) ExtdepsTensor(), false};
    }

    SmallVector<ExtdepsValue, 16> values;
    SmallVector<Operand, 8> inputs;
    SmallVector<Symbol, 4> symbols;
    PyObject* out = None;
    PyObject* like = None;
    Mismatch mismatch = {};

private:
    bool refuse(const char* what, const char* name, PyObject* given) {
        mismatch = {what, name, given};
        return false;
    }

    bool place(const ExtdepsOpInfo& op, const PythonCall& call, SmallVector<PyObject*, 16>& given) {
        if (call.positional_count > op.argument_count) {
            return refuse("too many", "", own(PyLong_FromLongLong(call.positional_count)));
        }
        given.resize(op.argument_count);
        for (int index = 0; index < op.argument_count; index++) {
            given[index] = index < call.positional_count ? call.arguments[index] : nullptr;
        }
        out = like = None;
        for (Py_ssize_t at = 0, count = call.keywords ? PyTuple_Size(call.keywords) : 0; at < count;
             at++) {
            PyObject* keyword = PyTuple_GetItem(call.keywords, at);
            PyObject* object = call.arguments[call.positional_count + at];
            const char* name = text_of(keyword);
            if (!name) return refuse("unknown", "", keyword);
            int index = 0;
            while (index < op.argument_count && strcmp(op.arguments[index].name, name) != 0)
                index++;
            if (index < op.argument_count) {
                if (given[index]) return refuse("twice", name, object);
                given[index] = object;
            } else if (strcmp(name, "out") == 0) {
                out = object;
            } else if (strcmp(name, "like") == 0) {
                like = object;
            } else {
                return refuse("unknown", "", keyword);
            }
        }
        return true;
    }

    // Null for a string that C cannot hold.
    static const char* text_of(PyObject* string) {
        Py_ssize_t size;
        const char* text = PyUnicode_AsUTF8AndSize(string, &size);
        if (!text) PyErr_Clear();
        return text && strlen(text) == size_t(size) ? text : nullptr;
    }

    bool convert(PyObject* object, int kind, int depth, ExtdepsValue& value) {
        if (depth == 0 && kind == EXTDEPS_VALUE_TENSOR) return convert_tensor(object, value);
        if (depth == 0 && kind == EXTDEPS_VALUE_WORD && strstr(argument_->name, "dtype") &&
            !is_usual_dtype(object)) {
            object = own(PyObject_CallMethod(hooks, "to_dtype", "(O)", object));
        }
        if (!is_builtin(object, kind, depth)) {
            PyObject* plain = own(
                PyObject_CallMethod(hooks, "to_builtin", "Oiii", object, kind, depth, exactly_));
            if (plain == None) return refuse("type", argument_->name, object);
            object = plain;
            if (kind == EXTDEPS_VALUE_INT && depth == 0 && type_of(plain) != &PyLong_Type) {
                value.kind = kind;
                symbols.push_back({&value.as.integer, plain});
                return true;
            }
        }
        if (depth > 0 || kind == EXTDEPS_VALUE_SHAPE)
            return convert_items(object, kind, depth, value);
        value.kind = kind;
        if (kind == EXTDEPS_VALUE_INT) return convert_integer(object, value);
        if (kind == EXTDEPS_VALUE_BOOL) {
            value.as.integer = object == True;
        } else if (kind == EXTDEPS_VALUE_FLOAT) {
            value.as.real = PyFloat_AsDouble(object);
            if (PyErr_Occurred()) return out_of_range(object);
        } else if (type_of(object) != &PyUnicode_Type) {
            value.as.text = dtype_table[find_numpy_dtype(object)].name;
        } else if (!(value.as.text = text_of(object))) {
            return refuse("text", argument_->name, object);
        }
        return true;
    }

    static bool is_usual_dtype(PyObject* object) {
        if (type_of(object) != &PyUnicode_Type)
            return object != None && find_numpy_dtype(object) >= 0;
        const char* name = text_of(object);
        for (int index = 0; name && index < dtype_count; index++) {
            const char* usual = dtype_table[index].name;
            if (*usual == *name && strcmp(usual, name) == 0) return true;
        }
        return false;
    }

    bool is_builtin(PyObject* object, int kind, int depth) const {
        PyObject* type = type_of(object);
        if (depth > 0 || kind == EXTDEPS_VALUE_SHAPE) return is_tuple_or_list(object);
        switch (kind) {
            case EXTDEPS_VALUE_INT:
                return type == &PyLong_Type;
            case EXTDEPS_VALUE_BOOL:
                return object == True || object == False;
            case EXTDEPS_VALUE_FLOAT:
                return type == &PyFloat_Type || (type == &PyLong_Type && !exactly_);
            case EXTDEPS_VALUE_WORD:
                return type == &PyUnicode_Type || (object != None && find_numpy_dtype(object) >= 0);
            default:
                return type == &PyUnicode_Type;
        }
    }

    bool convert_tensor(PyObject* object, ExtdepsValue& value) {
        Operand input = operand(is_stored_ ? nullptr : object, argument_->name);
        if (input.backend == None) return refuse("type", argument_->name, object);
        inputs.push_back(input);
        value.kind = EXTDEPS_VALUE_TENSOR;
        value.as.tensor = input.tensor;
        return true;
    }

    bool convert_integer(PyObject* object, ExtdepsValue& value) {
        int overflow;
        value.as.integer = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (!overflow) return true;
        value.kind = EXTDEPS_VALUE_UINT;
        value.as.natural = PyLong_AsUnsignedLongLong(object);
        return !PyErr_Occurred() || out_of_range(object);
    }

    bool out_of_range(PyObject* object) {
        PyErr_Clear();
        return refuse("range", argument_->name, object);
    }

    bool convert_items(PyObject* sequence, int kind, int depth, ExtdepsValue& value) {
        Py_ssize_t count = PySequence_Size(sequence);
        if (count < 0) throw PythonError();
        if (count > INT32_MAX) return refuse("range", argument_->name, None);
        value.count = count;
        value.kind = depth > 0 ? EXTDEPS_VALUE_LIST : EXTDEPS_VALUE_SHAPE;
        ExtdepsValue* items = depth > 0 ? allocate<ExtdepsValue>(count) : nullptr;
        int64_t* extents = depth > 0 ? nullptr : allocate<int64_t>(count);
        for (Py_ssize_t index = 0; index < count; index++) {
            // Owned, since another thread may change the list while the op runs.
            PyObject* item = own(PySequence_GetItem(sequence, index));
            if (items) {
                if (!convert(item, kind, depth - 1, items[index])) return false;
                continue;
            }
            ExtdepsValue extent = {};
            size_t symbol_count = symbols.size();
            if (!convert(item, EXTDEPS_VALUE_INT, 0, extent)) return false;
            if (extent.kind == EXTDEPS_VALUE_UINT) return out_of_range(item);
            if (symbols.size() > symbol_count) symbols[symbol_count].place = extents + index;
            extents[index] = extent.as.integer;
        }
        if (items) {
            value.as.items = items;
        } else {
            value.as.extents = extents;
        }
        return true;
    }

    const ExtdepsArgumentInfo* argument_ = nullptr;
    bool is_stored_ = false;
    bool exactly_ = false;
};

}  // namespace bridge
