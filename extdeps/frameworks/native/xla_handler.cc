// One handler for XLA's FFI that runs any op, through the op library's C interface.
//
// A custom call has two attributes, which xla_handler.py writes: `library` is an op library's key,
// and `call` is the op, the mode, the effects that the graph allows for, whether the build is
// checked, the gradient's output and input or else -1, and the arguments. A call that may keep
// state has a token as its last operand and its last result.
#include <deque>
#include <vector>

#include "extdeps/dtypes.h"
#include "kept_calls.h"
#include "xla_device.h"

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace {

using FindKernel = ExtdepsKernel (*)(const ExtdepsCall* call, char* problem, size_t room);

struct Library {
    const ExtdepsApi* api;
    FindKernel find_kernel;
    Cuda cuda;  // null until a call was traced for a GPU
};

// Never destroyed: XLA's threads may still run while the process exits.
std::mutex& libraries_mutex = *new std::mutex;
std::map<std::string, Library>& libraries = *new std::map<std::string, Library>;

// As in runtime/calls.py.
enum Mode { plain, on_zeros, on_copies, with_ticket, trace_check };

class Execution;

// An op object. It may outlast the custom call that made it, and serve that of its gradient.
struct Call {
    ~Call() {
        if (handle) api->destroy(handle);
    }

    const ExtdepsApi* api = nullptr;
    ExtdepsCall* handle = nullptr;
    Execution* user = nullptr;
    std::mutex mutex;
};

KeptCalls<Call>& kept_calls = *new KeptCalls<Call>;

ExtdepsDtype dtype_of(XLA_FFI_DataType type) {
    static constexpr struct {
        XLA_FFI_DataType type;
        uint8_t code, bits;
    } known[] = {
        {XLA_FFI_DataType_F32, EXTDEPS_DTYPE_FLOAT, 32},
        {XLA_FFI_DataType_F64, EXTDEPS_DTYPE_FLOAT, 64},
        {XLA_FFI_DataType_F16, EXTDEPS_DTYPE_FLOAT, 16},
        {XLA_FFI_DataType_BF16, EXTDEPS_DTYPE_BFLOAT, 16},
        {XLA_FFI_DataType_S8, EXTDEPS_DTYPE_INT, 8},
        {XLA_FFI_DataType_S16, EXTDEPS_DTYPE_INT, 16},
        {XLA_FFI_DataType_S32, EXTDEPS_DTYPE_INT, 32},
        {XLA_FFI_DataType_S64, EXTDEPS_DTYPE_INT, 64},
        {XLA_FFI_DataType_U8, EXTDEPS_DTYPE_UINT, 8},
        {XLA_FFI_DataType_U16, EXTDEPS_DTYPE_UINT, 16},
        {XLA_FFI_DataType_U32, EXTDEPS_DTYPE_UINT, 32},
        {XLA_FFI_DataType_U64, EXTDEPS_DTYPE_UINT, 64},
        {XLA_FFI_DataType_C64, EXTDEPS_DTYPE_COMPLEX, 64},
        {XLA_FFI_DataType_C128, EXTDEPS_DTYPE_COMPLEX, 128},
        {XLA_FFI_DataType_PRED, EXTDEPS_DTYPE_BOOL, 8},
    };
    for (auto& one : known) {
        if (one.type == type) return {one.code, one.bits, 1};
    }
    throw std::runtime_error("an array has a dtype that ops cannot take");
}

size_t bytes_of(const XLA_FFI_Buffer& buffer) {
    size_t bytes = dtype_of(buffer.dtype).bits / 8;
    for (int axis = 0; axis < buffer.rank; axis++) bytes *= buffer.dims[axis];
    return bytes;
}

// One run of a custom call.
class Execution {
public:
    Execution(const XLA_FFI_CallFrame& frame, int32_t device_type)
        : frame_(frame), device_(frame, device_type) {}
    Execution(const Execution&) = delete;
    ~Execution() {
        if (!call_) return;
        call_->user = nullptr;
        call_->mutex.unlock();
    }

    void perform() {
        read_attributes();
        int32_t op = next_word(), mode = next_word(), effects = next_word();
        int32_t is_checked = next_word(), output = next_word(), input = next_word();
        const ExtdepsOpInfo* info;
        check(api_->op_info(op, &info));
        name = info->name;
        device_.enter(library_.cuda);
        operand_count_ = frame_.args.size - (effects & EXTDEPS_MAY_KEEP_STATE ? 1 : 0);
        int32_t count = next_word();
        const ExtdepsValue* arguments = read_values(count);
        bool is_gradient = input >= 0;
        if (is_gradient && mode == with_ticket) {
            use_kept_call();
        } else {
            create(op, arguments, count);
        }
        api_->call_info(call_->handle, &info_);
        require(info_->device.type == device_.device.type,
                "it needs a GPU, and its arrays are on the CPU");
        for (int at = 0; at < info_->input_count; at++)
            check(api_->bind_input(call_->handle, at, operand(at).data, bytes_of(operand(at))));
        if (mode == trace_check) {
            check(api_->check_gradient_trace(call_->handle, arguments, count, output, input,
                                             device_.stream));
            write_gradient(input, nullptr);
        } else if (is_gradient) {
            differentiate(output, input, mode == with_ticket);
        } else {
            bind_outputs(mode == on_zeros, is_checked);
            run_as_assumed(effects);
            if (mode == with_ticket) keep_call();
        }
    }

    const char* name = "an op of extdeps";

private:
    void use(std::shared_ptr<Call> call) {
        call->mutex.lock();
        call->user = this;
        call_ = std::move(call);
    }

    void create(int32_t op, const ExtdepsValue* arguments, int32_t count) {
        use(std::make_shared<Call>());
        call_->api = api_;
        ExtdepsHost host = {sizeof host, call_.get(), allocate, release, nullptr, find_kernel};
        check(api_->create(op, arguments, count, device_.device, &host, &call_->handle));
    }

    void keep_call() {
        size_t bytes = 0;
        for (int at = 0; at < info_->output_count; at++) bytes += bytes_of(result(at));
        uint32_t ticket = kept_calls.keep(call_, bytes);
        device_.copy(result(info_->output_count).data, &ticket, sizeof ticket, Cuda::to_device);
    }

    void use_kept_call() {
        uint32_t ticket = 0;
        device_.read(&ticket, operand(operand_count_ - 1).data, sizeof ticket);
        operand_count_--;
        std::shared_ptr<Call> kept = kept_calls.find(ticket);
        require(kept && kept->api == api_,
                "its gradient needs the op object that ran, which is no longer kept. Take the "
                "gradient sooner; or if the op keeps no state, call extdeps::declare_pure() in it");
        use(std::move(kept));
    }

    void bind_outputs(bool starts_zeroed, bool is_checked) {
        for (int index = 0; index < info_->output_count; index++) {
            const ExtdepsBufferInfo* output;
            api_->output(call_->handle, index, &output);
            void* data = result(index, output->tensor).data;
            check(api_->bind_output(call_->handle, index, data, output->bytes));
            if (output->forwarded_input >= 0) {
                device_.copy(data, operand(output->forwarded_input).data, output->bytes);
            } else if (starts_zeroed || is_checked) {
                int byte = starts_zeroed ? 0 : extdeps::unset_byte(output->tensor.dtype);
                device_.fill(data, byte, output->bytes);
            }
        }
    }

    void run_as_assumed(int32_t effects) {
        check(api_->watch_inputs(call_->handle, read_gpu));
        check(api_->run(call_->handle, device_.stream));
        for (int index = 0; index < info_->input_count; index++) {
            const ExtdepsBufferInfo* input;
            api_->input(call_->handle, index, &input);
            if (!input->was_written) continue;
            throw std::runtime_error(std::string("it wrote into its input ") + input->name +
                                     ", which JAX does not allow. Let it write only into outputs");
        }
        if (info_->effects & ~effects & EXTDEPS_MAY_KEEP_STATE) {
            throw std::runtime_error(
                "it may keep state, which was not known when it was traced. Trace it again, and "
                "call extdeps::declare_stateful() or declare_pure() in it");
        }
    }

    // The operands are the inputs, the output's gradient, and any saved outputs.
    void differentiate(int output, int input, bool has_run) {
        ExtdepsCall* call = call_->handle;
        int first_saved = info_->input_count + 1;
        if (!has_run) check(api_->prepare_gradient(call, device_.stream));
        for (int at = first_saved; at < operand_count_; at++)
            check(
                api_->bind_output(call, at - first_saved, operand(at).data, bytes_of(operand(at))));
        const XLA_FFI_Buffer& given = operand(info_->input_count);
        const ExtdepsBufferInfo* found;
        check(api_->gradient(call, output, given.data, bytes_of(given), input, device_.stream,
                             &found));
        write_gradient(input, found);
    }

    // Zeros, if there is none.
    void write_gradient(int input, const ExtdepsBufferInfo* found) {
        if (found)
            return device_.copy(result(0, found->tensor).data, found->tensor.data, found->bytes);
        check(api_->input(call_->handle, input, &found));
        device_.fill(result(0, found->tensor).data, 0, found->bytes);
    }

    void read_attributes() {
        const XLA_FFI_Attrs& attributes = frame_.attrs;  // sorted by name
        require(attributes.size == 2 && attributes.types[0] == XLA_FFI_AttrType_ARRAY &&
                    attributes.types[1] == XLA_FFI_AttrType_STRING,
                "its custom call has the wrong attributes");
        auto& call = *static_cast<XLA_FFI_Array*>(attributes.attrs[0]);
        words_ = static_cast<const int64_t*>(call.data);
        end_ = words_ + (call.dtype == XLA_FFI_DataType_S64 ? call.size : 0);
        auto& span = *static_cast<XLA_FFI_ByteSpan*>(attributes.attrs[1]);
        std::string key(span.ptr, span.len);
        std::lock_guard lock(libraries_mutex);
        auto found = libraries.find(key);
        require(found != libraries.end(), "this process has traced no op of " + key);
        library_ = found->second;
        api_ = library_.api;
    }

    const int64_t* take_words(int64_t count) {
        require(count >= 0 && count <= end_ - words_, "its custom call is cut short");
        return (words_ += count) - count;
    }
    int64_t next_word() { return *take_words(1); }

    const ExtdepsValue* read_values(int32_t count) {
        std::vector<ExtdepsValue>& values = values_.emplace_back(count);
        for (ExtdepsValue& value : values) {
            switch (value.kind = next_word()) {
                case EXTDEPS_VALUE_DEFAULT:
                case EXTDEPS_VALUE_NONE:
                    break;
                case EXTDEPS_VALUE_TENSOR: {
                    const XLA_FFI_Buffer& buffer = operand(tensors_.size());
                    tensors_.push_back({nullptr, device_.device, int32_t(buffer.rank),
                                        dtype_of(buffer.dtype), buffer.dims, nullptr, 0});
                    value.as.tensor = &tensors_.back();
                    break;
                }
                case EXTDEPS_VALUE_STRING:
                    value.as.text = reinterpret_cast<const char*>(take_words(next_word()));
                    break;
                case EXTDEPS_VALUE_SHAPE:
                    value.as.extents = take_words(value.count = next_word());
                    break;
                case EXTDEPS_VALUE_LIST:
                    value.as.items = read_values(value.count = next_word());
                    break;
                default:
                    memcpy(&value.as, take_words(1), sizeof(int64_t));
            }
        }
        return values.data();
    }

    const XLA_FFI_Buffer& operand(int64_t index) const {
        require(index >= 0 && index < operand_count_, "its custom call has too few operands");
        return *static_cast<XLA_FFI_Buffer*>(frame_.args.args[index]);
    }

    const XLA_FFI_Buffer& result(int index) const {
        require(index < frame_.rets.size, "its custom call has too few results");
        return *static_cast<XLA_FFI_Buffer*>(frame_.rets.rets[index]);
    }

    const XLA_FFI_Buffer& result(int index, const ExtdepsTensor& wanted) const {
        const XLA_FFI_Buffer& buffer = result(index);
        ExtdepsDtype dtype = dtype_of(buffer.dtype);
        bool fits = dtype.code == wanted.dtype.code && dtype.bits == wanted.dtype.bits &&
                    buffer.rank == wanted.rank;
        for (int axis = 0; fits && axis < wanted.rank; axis++)
            fits = buffer.dims[axis] == wanted.shape[axis];
        require(fits,
                "a result has another dtype or shape than JAX expects; a gradient must have its "
                "input's");
        return buffer;
    }

    void check(ExtdepsStatus status) const {
        if (status != EXTDEPS_OK)
            throw std::runtime_error(*problem_ ? problem_ : api_->last_error());
    }

    static Execution* user_of(void* context) { return static_cast<Call*>(context)->user; }

    static void* allocate(void* context, size_t bytes, ExtdepsDevice, void*) {
        return user_of(context)->device_.allocate(bytes);
    }

    static void release(void* context, void* data, ExtdepsDevice, void*) {
        if (Execution* self = user_of(context)) self->device_.release(data);
    }

    static int32_t read_gpu(void* context, void* target, const void* source, size_t bytes, void*) {
        return user_of(context)->device_.read(target, source, bytes);
    }

    static ExtdepsKernel find_kernel(void* context, const ExtdepsCall* call) {
        Execution& self = *user_of(context);
        return self.library_.find_kernel(call, self.problem_, sizeof self.problem_);
    }

    const XLA_FFI_CallFrame& frame_;
    XlaDevice device_;
    Library library_ = {};
    const ExtdepsApi* api_ = nullptr;
    std::shared_ptr<Call> call_;
    const ExtdepsCallInfo* info_ = nullptr;
    int64_t operand_count_ = 0;  // without the token, and the ticket once that is read
    const int64_t *words_ = nullptr, *end_ = nullptr;
    std::deque<std::vector<ExtdepsValue>> values_;
    std::deque<ExtdepsTensor> tensors_;
    char problem_[4096] = {};  // why a kernel could not be had
};

XLA_FFI_Error* handle(XLA_FFI_CallFrame* frame, int32_t device_type) {
    XLA_FFI_Extension_Base* extension = frame->extension_start;
    if (extension && extension->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata& metadata =
            *reinterpret_cast<XLA_FFI_Metadata_Extension*>(extension)->metadata;
        metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                                XLA_FFI_API_MINOR};
        metadata.traits = 0;
        return nullptr;
    }
    if (frame->attrs.size == 0) return nullptr;  // it only keeps its operands from being dropped
    Execution execution(*frame, device_type);
    try {
        execution.perform();
        return nullptr;
    } catch (const std::exception& failure) {
        std::string message = std::string(execution.name) + ": " + failure.what();
        XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, nullptr,
                                           message.c_str(), XLA_FFI_Error_Code_UNKNOWN};
        return frame->api->XLA_FFI_Error_Create(&error);
    }
}

}  // namespace

EXPORTED XLA_FFI_Error* extdeps_on_cpu(XLA_FFI_CallFrame* frame) {
    return handle(frame, EXTDEPS_CPU);
}
EXPORTED XLA_FFI_Error* extdeps_on_cuda(XLA_FFI_CallFrame* frame) {
    return handle(frame, EXTDEPS_CUDA);
}

// `cuda` may be null.
EXPORTED void extdeps_add_library(const char* key, const ExtdepsApi* api, FindKernel find_kernel,
                                  const Cuda* cuda) {
    std::lock_guard lock(libraries_mutex);
    Library& library = libraries[key];
    library = {api, find_kernel, cuda ? *cuda : library.cuda};
}
