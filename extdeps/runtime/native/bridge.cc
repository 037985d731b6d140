// Calls op libraries from Python. ctypes only loads this: it would cost microseconds a call.
#include "stored_calls.h"

namespace bridge {
namespace {

template <class Work>
PyObject* entered_from_python(Work work) {
    try {
        return work();
    } catch (const PythonError&) {
        return nullptr;
    } catch (const std::bad_alloc&) {
        return PyErr_NoMemory();
    }
}

int choose_overload(const Function& function, const PythonCall& call, Binding& binding) {
    int count = function.overloads.size();
    for (int overload = 0; count > 1 && overload < count; overload++) {
        if (binding.bind(function.info(overload), call, true)) return overload;
    }
    SmallVector<Mismatch, 4> mismatches;
    for (int overload = 0; overload < count; overload++) {
        if (binding.bind(function.info(overload), call, false)) return overload;
        mismatches.push_back(binding.mismatch);
    }
    PyObject* reasons = make_tuple(count, [&](int index) {
        const Mismatch& mismatch = mismatches[index];
        return Py_BuildValue("ssO", mismatch.what, mismatch.name, mismatch.given);
    });
    raise_by(function.owner, "refuse", "(N)", reasons);
}

// The outputs, if a framework takes the call over; or else None.
__attribute__((noinline)) PyObject* offer(const Function& function, int overload, Binding& binding,
                                          const Operands& operands, bool is_stateful) {
    auto objects = [](const auto& list) {
        return Ref(make_tuple(list.size(), [&](int at) { return shared(list[at].object); }));
    };
    Ref stored(store_arguments(binding.values.begin(), binding.values.size(), binding.symbols));
    Ref outs = operands.has_outs ? objects(operands.outs) : Ref(shared(None));
    return binding.own(ask(hooks, "offer", "OiOOOOi", function.owner, overload, stored.get(),
                           objects(operands.inputs).get(), outs.get(), binding.like, is_stateful)
                           .release());
}

// Whether a framework is tracing or checkpointing. A call on plain arrays is then still made at
// once, which is right unless the op keeps state.
bool may_be_repeated_or_frozen() {
    static PyObject* const hook = PyObject_GetAttrString(hooks, "is_any_framework_busy");
    return Ref(PyObject_CallNoArgs(hook)) == True;
}

// What Python gets: None, one output, or a tuple. `output` gives a new reference to each.
template <class Output>
PyObject* results(const ExtdepsOpInfo& op, Py_ssize_t count, Output output) {
    if (op.multiple_outputs || count > 1) return make_tuple(count, output);
    return count ? checked(output(0)) : shared(None);
}

PyObject* call_op(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
    return entered_from_python([&] {
        Function& function = function_in(self);
        Binding binding;
        int overload = choose_overload(function, {arguments, count, keywords}, binding);
        Operands operands(binding, function.owner);
        auto results_of = [&](PyObject* claimed) {
            return results(function.info(overload), PySequence_Size(claimed),
                           [&](int index) { return PySequence_GetItem(claimed, index); });
        };
        if (operands.may_be_claimed()) {
            PyObject* claimed = offer(function, overload, binding, operands, false);
            if (claimed != None) return results_of(claimed);
        }
        Call call(function);
        operands.gather();
        create(call, overload, binding, operands);
        call.load_kernel();
        if (call.info->effects & EXTDEPS_MAY_KEEP_STATE && may_be_repeated_or_frozen()) {
            PyObject* claimed = offer(function, overload, binding, operands, true);
            if (claimed != None) return results_of(claimed);
        }
        run(call, binding, operands, false);
        return results(*call.info->op, operands.outs.size(),
                       [&](int index) { return shared(operands.outs[index].object); });
    });
}

PyMethodDef call_op_method = {"op", (void*)call_op, METH_FASTCALL | METH_KEYWORDS, nullptr};

// make_function(api, overloads, owner, is_observed) -> (a builtin, its function), never freed
PyObject* make_function(PyObject* arguments) {
    unsigned long long api;
    PyObject *overloads, *owner;
    int is_observed;
    parse(arguments, "KOOp", &api, &overloads, &owner, &is_observed);
    Function* function =
        new Function{reinterpret_cast<const ExtdepsApi*>(api), shared(owner), is_observed != 0, {}};
    for (int index = 0; index < PyTuple_Size(overloads); index++) {
        function->overloads.push_back(to_integer(PyTuple_GetItem(overloads, index)));
    }
    Ref capsule(PyCapsule_New(function, nullptr, nullptr));
    return Py_BuildValue("NO", PyCFunction_NewEx(&call_op_method, capsule, nullptr), capsule.get());
}

inline bool are_unchanged(PyObject* values, PyObject* self) {
    PyObject *variables = PyTuple_GetItem(self, 3), *names = PyTuple_GetItem(self, 4);
    for (Py_ssize_t at = 0, count = PyTuple_Size(names); at < count; at++) {
        PyObject* value = PyDict_GetItemWithError(variables, PyTuple_GetItem(names, at));
        PyObject *now = value ? value : None, *before = PyTuple_GetItem(values, at);
        if (now != before && PyObject_RichCompareBool(now, before, Py_EQ) != 1) return false;
    }
    return true;
}

// extdeps.code. Its usual form, code(shape, dtype, inputs, cpu_src=...), is repeated from here,
// since a Python function would cost as much as the op. `self` is as for make_code_function.
PyObject* call_code(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                    PyObject* keywords) {
    return entered_from_python([&] {
        Py_ssize_t keyword_count = keywords ? PyTuple_Size(keywords) : 0;
        bool is_usual = count == 3 && keyword_count == 1 &&
                        PyTuple_GetItem(keywords, 0) == name("cpu_src") &&
                        type_of(arguments[3]) == &PyUnicode_Type && !is_tuple_or_list(arguments[1]);
        PyObject* known =
            is_usual ? PyDict_GetItem(PyTuple_GetItem(self, 0), arguments[3]) : nullptr;
        if (!known || !are_unchanged(PyTuple_GetItem(known, 4), self)) {
            Ref named(PyDict_New());
            for (Py_ssize_t at = 0; at < keyword_count; at++) {
                if (PyDict_SetItem(named, PyTuple_GetItem(keywords, at), arguments[count + at]) !=
                    0)
                    throw PythonError();
            }
            Ref positional(make_tuple(count, [&](int at) { return shared(arguments[at]); }));
            return PyObject_Call(PyTuple_GetItem(self, 1), positional, named);
        }
        Ref held(shared(known));
        auto item = [&](int at) { return PyTuple_GetItem(known, at); };
        Ref shapes(make_tuple(1, [&](int) { return shared(arguments[0]); }));
        Ref dtypes(make_tuple(1, [&](int) { return shared(arguments[1]); }));
        PyObject* given[] = {item(1), item(2), item(3), arguments[2], shapes, dtypes};
        PyObject* outputs = call_op(item(0), given, 6, nullptr);
        if (outputs) return shared(PyTuple_GetItem(Ref(outputs), 0));
        return PyObject_CallFunctionObjArgs(PyTuple_GetItem(self, 2), caught().get(), nullptr);
    });
}

PyMethodDef call_code_method = {"code", (void*)call_code, METH_FASTCALL | METH_KEYWORDS, nullptr};

// make_code_function({cpu_src: (a function, its first three arguments, the variables' values)},
// what takes all other calls, what raises an op's failure again, the environment, the variables'
// names) -> a builtin
PyObject* make_code_function(PyObject* arguments) {
    return PyCFunction_NewEx(&call_code_method, arguments, nullptr);
}

// describe_address(api, the address of a call that another host made) -> as for describe
PyObject* describe_address(PyObject* arguments) {
    unsigned long long api, call;
    parse(arguments, "KK", &api, &call);
    return describe_call(reinterpret_cast<const ExtdepsApi*>(api),
                         reinterpret_cast<ExtdepsCall*>(call));
}

// A header's comments and literals may be in any encoding.
PyObject* readable(const char* text) {
    return text ? PyUnicode_DecodeUTF8(text, strlen(text), "replace") : shared(None);
}

// list_ops(api) -> the fields of extdeps.runtime.descriptions.Overload, for each op;
// or None, if an earlier release built the library
PyObject* list_ops(PyObject* arguments) {
    unsigned long long address;
    parse(arguments, "K", &address);
    const ExtdepsApi& api = *reinterpret_cast<const ExtdepsApi*>(address);
    if (api.size < sizeof api) return shared(None);
    return make_tuple(api.op_count, [&](int index) {
        const ExtdepsOpInfo* info;
        api.op_info(index, &info);
        const ExtdepsOpInfo& op = *info;
        PyObject* parameters = make_tuple(op.argument_count, [&](int at) {
            const ExtdepsArgumentInfo& argument = op.arguments[at];
            return Py_BuildValue("NNii", readable(argument.name), readable(argument.default_value),
                                 argument.kind, argument.list_depth);
        });
        return Py_BuildValue("NNNN", readable(op.name), readable(op.signature), readable(op.doc),
                             parameters);
    });
}

// use_numpy(its ArrayBackend, its C API, a dtype or None for each of dtype_names)
PyObject* use_numpy(PyObject* arguments) {
    PyObject *backend, *capsule, *dtypes;
    parse(arguments, "OOO", &backend, &capsule, &dtypes);
    numpy_backend = shared(backend);
    void** table = static_cast<void**>(checked(PyCapsule_GetPointer(capsule, nullptr)));
    array_type = static_cast<PyObject*>(table[NumpyArray::type_slot]);
    new_array = reinterpret_cast<NumpyArray::New>(table[NumpyArray::new_from_dtype_slot]);
    for (int index = 0; index < dtype_count; index++) {
        numpy_dtypes[index] = shared(checked(PyTuple_GetItem(dtypes, index)));
    }
    return shared(None);
}

// use_torch(*extdeps.frameworks.torch_tensors._TorchHooks)
PyObject* use_torch(PyObject* arguments) {
    auto means = torch;
    PyObject *capsule, *dtypes;
    static_assert(sizeof(void*) == sizeof(unsigned long long), "addresses are read as K");
    parse(arguments, "OO(OO)OOOOOOK", &means.backend, &capsule, &means.tensor_type,
          &means.parameter_type, &dtypes, &means.empty, &means.empty_on_cpu,
          &means.is_autocast_enabled, &means.key_probes, &means.forward_ad, &means.library);
    means.exchange =
        static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule, "dlpack_exchange_api"));
    PyErr_Clear();
    if (!means.exchange || means.exchange->major != 1 || !means.exchange->describe ||
        !find_torch_functions(means)) {
        return shared(None);
    }
    for (int index = 0; index < dtype_count; index++) {
        means.dtypes[index] = checked(PyTuple_GetItem(dtypes, index));
    }
    Py_IncRef(arguments);  // which keeps all of them for good
    torch = means;
    return shared(None);
}

template <PyObject* (*Body)(PyObject*)>
PyObject* method(const char* name) {
    auto enter = +[](PyObject*, PyObject* arguments) {
        return entered_from_python([&] { return Body(arguments); });
    };
    static PyMethodDef definition = {name, (void*)enter, METH_VARARGS, nullptr};
    return PyCFunction_NewEx(&definition, nullptr, nullptr);
}

}  // namespace
}  // namespace bridge

// Returns the fields of extdeps.runtime.descriptions.Bridge.
extern "C" __attribute__((visibility("default"))) PyObject* extdeps_bridge(PyObject* python_hooks,
                                                                           size_t head_size) {
    using namespace bridge;
    hooks = shared(python_hooks);
    object_head_size = head_size;
    return entered_from_python([] {
        auto dtype = [](int index) { return shared(name(dtype_table[index].name)); };
        return Py_BuildValue("NNNNNNNNNNNN", make_tuple(dtype_count, dtype),
                             method<use_numpy>("use_numpy"), method<use_torch>("use_torch"),
                             method<list_ops>("list_ops"), method<make_function>("make_function"),
                             method<run_stored>("run"), method<gradient_of_stored>("gradient"),
                             method<describe_stored>("describe"),
                             method<trace_stored>("trace_gradient"),
                             method<check_trace_of_stored>("check_gradient_trace"),
                             method<describe_address>("describe_address"),
                             method<make_code_function>("make_code_function"));
    });
}
