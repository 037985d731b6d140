// The arrays of one step, as dense memory. The bridge reads plain NumPy arrays and torch tensors
// itself, and asks an array's ArrayBackend about any other.
#pragma once
#include "binding.h"
#include "exposures.h"

namespace bridge {

inline bool has_trait(PyObject* backend, const char* trait) {
    return Ref(PyObject_GetAttr(backend, name(trait))) == True;
}

class Operands {
public:
    // `owner` puts failures into words.
    Operands(Binding& binding, PyObject* owner)
        : inputs(binding.inputs), has_outs(binding.out != None), binding_(binding), owner_(owner) {
        if (has_outs && is_tuple_or_list(binding.out)) {
            for (Py_ssize_t at = 0, count = PySequence_Size(binding.out); at < count; at++) {
                outs.push_back(operand(binding.own(PySequence_GetItem(binding.out, at)), "out"));
            }
        } else if (has_outs) {
            outs.push_back(operand(binding.out, "out"));
        }
        if (binding.like != None) like_.push_back(operand(binding.like, "like"));
        auto describe = [&](Operand& one, int numpy_flags) {
            are_plain_numpy_ &= describe_plain(one, numpy_flags) && one.backend == numpy_backend;
        };
        for (Operand& out : outs) describe(out, NumpyArray::writeable);
        for (Operand& like : like_) describe(like, 0);
        for (Operand& input : inputs) describe(input, 0);
    }

    // Whether a framework may want to trace, record or cast this call.
    bool may_be_claimed() {
        if (are_plain_numpy_ && binding_.symbols.size() == 0) return false;
        bool is_unusual = binding_.symbols.size() > 0;
        bool has_tensors = false, has_halves = false, requires_grad = false;
        each([&](Operand& one) {
            if (one.backend == numpy_backend) return;
            if (!one.is_described) {
                is_unusual |= has_trait(one.backend, "may_be_claimed");
                return;
            }
            has_tensors = true;
            has_halves |= one.tensor->dtype.bits == 16;
            requires_grad |= one.requires_grad;
        });
        auto is_on = [](PyObject* probe) { return !is_false(PyObject_CallNoArgs(probe)); };
        return is_unusual || (requires_grad && torch.is_grad_enabled()) ||
               (has_halves && is_on(torch.is_autocast_enabled)) ||
               (has_tensors && may_be_watched());
    }

    // Finds the device and the stream, and describes every array.
    void gather() {
        if (!are_plain_numpy_) gather_others();
    }

    // Puts a dense copy in an input's place.
    void copy(Operand& input) {
        PyObject* array = binding_.own(
            ask(input.backend, "dense_copy", "Os", input.object, input.name).release());
        Operand made = {array, input.name, backend_of(array, binding_), input.tensor, false};
        if (!describe_plain(made) && !expose(made, false).is_dense) {
            raise_by(hooks, "refuse_strides", "(s)", input.name);
        }
        input.is_copy = true;
    }

    // A new reference to an array of the results' library. `layout` gets its device and its data.
    PyObject* new_result(ExtdepsTensor& layout) {
        static const Operand on_host = {None, "", numpy_backend, nullptr, false};
        return new_like(model_ ? *model_ : on_host, layout);
    }

    PyObject* result_backend() const { return model_ ? model_->backend : numpy_backend; }

    // Whether every buffer lies on the GPU already, with one library that orders its work there.
    bool stays_on_gpu() {
        if (home.type != EXTDEPS_CUDA) return false;
        bool stays = has_trait(lead_->backend, "lends_device_memory");
        for (Operand& input : inputs) stays &= input.backend == lead_->backend;
        for (Operand& out : outs) stays &= out.backend == lead_->backend;
        return stays && (has_outs || model_);
    }

    // As new_result, from the library that `stays_on_gpu` speaks of.
    PyObject* new_scratch(ExtdepsTensor& layout) { return new_like(*lead_, layout); }

    [[noreturn]] void refuse_out(size_t index, const char* problem) {
        raise_by(owner_, "refuse_out", "nns", index, outs.size(), problem);
    }

    SmallVector<Operand, 8>& inputs;
    SmallVector<Operand, 4> outs;
    const bool has_outs;
    ExtdepsDevice home = host_device;
    void* stream = nullptr;
    const char* written_input = nullptr;  // the name of one that the op was seen to change

private:
    template <class Visit>
    void each(Visit visit) {
        for (Operand& out : outs) visit(out);
        for (Operand& like : like_) visit(like);
        for (Operand& input : inputs) visit(input);
    }

    Operand operand(PyObject* object, const char* name) {
        Operand made = binding_.operand(object, name);
        if (made.backend == None) raise_by(hooks, "refuse_non_array", "Os", object, name);
        return made;
    }

    bool describe_plain(Operand& one, int numpy_flags = 0) {
        ExtdepsTensor& tensor = *one.tensor;
        one.is_described = one.backend == numpy_backend
                               ? describe_plain_array(one.object, tensor, numpy_flags)
                               : describe_plain_tensor(one.object, tensor, one.requires_grad);
        if (!one.is_described) return false;
        tensor.shape = binding_.copy(tensor.shape, tensor.rank);  // they last until Python runs
        tensor.strides = nullptr;
        return true;
    }

    __attribute__((noinline)) void gather_others() {
        each([&](Operand& one) { locate(one); });
        if (home.type == EXTDEPS_CUDA) find_stream();
        for (Operand& input : inputs) {
            if (input.is_described) continue;
            Access access = expose(input, false);
            input.is_read_only = !access.is_writable;
            if (!access.is_dense) copy(input);
        }
        for (size_t index = 0; index < outs.size(); index++) {
            if (outs[index].is_described) continue;
            Access access = expose(outs[index], true);
            if (!access.is_writable) refuse_out(index, "read-only");
            if (!access.is_dense) refuse_out(index, "strided");
        }
        choose_model();
    }

    // NumPy's arrays follow the others; any other library's must all be in one place.
    void locate(Operand& one) {
        ExtdepsDevice& device = one.tensor->device;
        if (one.backend == numpy_backend) {
            device = host_device;
            return;
        }
        if (!one.is_described || (device.type != EXTDEPS_CPU && device.type != EXTDEPS_CUDA)) {
            Ref found = ask_with(one.backend, "device", one.object, name_of(one));
            device.type = to_integer(PyTuple_GetItem(found, 0));
            device.id = to_integer(PyTuple_GetItem(found, 1));
        }
        if (device.type == EXTDEPS_CPU) device = host_device;
        if (!lead_) lead_ = &one, home = device;
        if (same_device(device, home)) return;
        raise_by(hooks, "refuse_devices", "s(ii)s(ii)", lead_->name, home.type, home.id, one.name,
                 device.type, device.id);
    }

    void find_stream() {
        if (lead_->backend != torch.backend) {
            stream = PyLong_AsVoidPtr(ask(lead_->backend, "stream", "Oi", lead_->object, home.id));
        } else {
            torch.exchange->current_stream(home.type, home.id, &stream);
        }
        if (PyErr_Occurred()) throw PythonError();
    }

    static Ref name_of(const Operand& one) { return Ref(PyUnicode_FromString(one.name)); }

    Ref exposure(const Operand& one, bool writes) {
        Ref ordering(one.tensor->device.type == EXTDEPS_CUDA
                         ? PyLong_FromUnsignedLongLong(reinterpret_cast<uintptr_t>(stream))
                         : shared(None));
        return ask_with(one.backend, "expose", one.object, name_of(one), ordering,
                        writes ? True : False);
    }

    Access expose(Operand& one, bool writes) {
        PyObject* exposed = binding_.own(exposure(one, writes).release());
        return read_exposure(exposed, one.name, binding_, *one.tensor);
    }

    // The results follow `like`, or else the first input that is not NumPy's.
    void choose_model() {
        if (like_.size()) model_ = &like_[0];
        for (Operand& input : inputs) {
            if (!model_ && input.backend != numpy_backend) model_ = &input;
        }
        if (!model_ || model_->backend == torch.backend) return;
        if (model_->backend == numpy_backend || !has_trait(model_->backend, "makes_arrays")) {
            model_ = nullptr;
        }
    }

    PyObject* new_like(const Operand& model, ExtdepsTensor& layout) {
        layout.device = model.backend == numpy_backend ? host_device : home;
        PyObject* array = model.backend == numpy_backend ? new_numpy_array(layout, &layout.data)
                          : model.backend == torch.backend
                              ? new_tensor(layout, model.object, &layout.data)
                              : nullptr;
        return array ? array : new_by_python(model, layout);
    }

    // Also when the bridge has failed to make one, since Python can say why.
    __attribute__((noinline)) PyObject* new_by_python(const Operand& model, ExtdepsTensor& layout) {
        PyObject* array = PyObject_CallMethodObjArgs(model.backend, name("empty"), model.object,
                                                     Ref(shape_tuple(layout)).get(),
                                                     name(dtype_name(layout)), nullptr);
        if (!array) {
            Ref error = caught();
            raise_by(hooks, "refuse_allocation", "ONs(ii)", error.get(), shape_tuple(layout),
                     dtype_name(layout), layout.device.type, layout.device.id);
        }
        Ref made(array);
        ExtdepsTensor actual = layout;
        Ref exposed = exposure({made, "an output", model.backend, &actual, false}, false);
        if (!read_exposure(exposed, "an output", binding_, actual).is_dense ||
            !same_layout(actual, layout)) {
            raise_by(model.backend, "refuse_new_array", "ss", dtype_name(layout),
                     dtype_name(actual));
        }
        layout.data = actual.data;
        return made.release();
    }

    Binding& binding_;
    PyObject* owner_;
    bool are_plain_numpy_ = true;
    SmallVector<Operand, 1> like_;
    const Operand* lead_ = nullptr;   // the first that is not NumPy's
    const Operand* model_ = nullptr;  // null if the results are NumPy's
};

}  // namespace bridge
