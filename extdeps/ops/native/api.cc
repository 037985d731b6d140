// The C interface. Nothing here lets an exception through.
#include <cxxabi.h>
#include <string.h>

#include <new>

#include "call.h"

namespace extdeps {
namespace {

thread_local char last_error_text[4096];

ExtdepsStatus report(ExtdepsStatus status, const char* text) {
    size_t length = strnlen(text, sizeof last_error_text - 1);
    memcpy(last_error_text, text, length);
    last_error_text[length] = '\0';
    return status;
}

ExtdepsStatus report_exception(ExtdepsStatus op_failed) {
    try {
        throw;
    } catch (const StepFailure& failure) {
        return report(failure.status == EXTDEPS_OP_FAILED ? op_failed : failure.status,
                      failure.what());
    } catch (const std::bad_alloc&) {
        return report(EXTDEPS_OUT_OF_MEMORY, "out of memory");
    } catch (const std::exception& exception) {
        return report(op_failed, exception.what());
    } catch (const char* text) {
        return report(op_failed, text ? text : "a null string was thrown");
#ifdef __GLIBCXX__
    } catch (const abi::__forced_unwind&) {
        throw;  // the thread is being ended, and stopping that aborts the process
#endif
    } catch (...) {
        return report(op_failed, "a C++ exception that is no std::exception was thrown");
    }
}

template <class Work>
ExtdepsStatus guard(Work work, ExtdepsStatus op_failed = EXTDEPS_OP_FAILED) {
    try {
        work();
        return EXTDEPS_OK;
    } catch (...) {
        return report_exception(op_failed);
    }
}

template <class Pointee>
Pointee& required(Pointee* pointer, const char* what) {
    if (!pointer) refuse(what, " is null");
    return *pointer;
}

[[noreturn]] __attribute__((cold, noinline)) void refuse_index(const char* what, int32_t index,
                                                               size_t count) {
    refuse("there is no ", what, " ", index, ": there are ", count);
}

template <class Items>
auto& item_at(const Items& items, int32_t index, const char* what) {
    if (index < 0 || size_t(index) >= items.size()) {
        refuse_index(what, index, items.size());
    }
    return *items[index];
}

Slot& input_at(const ExtdepsCall* call, int32_t index) {
    return item_at(required(call, "the call").inputs, index, "input");
}

Slot& output_at(const ExtdepsCall* call, int32_t index) {
    return item_at(required(call, "the call").outputs, index, "output");
}

// The index whose name, by `name_at`, is `name`.
template <class NameAt>
void find_name(const char* name, size_t count, NameAt name_at, const char* what, int32_t* found) {
    required(found, "the result's address");
    required(name, "the name");
    for (size_t index = 0; index < count; index++) {
        if (strcmp(name_at(index), name) != 0) continue;
        *found = index;
        return;
    }
    fail_with(EXTDEPS_NOT_FOUND, "there is no ", what, " named '", name, "'");
}

const char* last_error() { return last_error_text; }

ExtdepsStatus op_info(int32_t op, const ExtdepsOpInfo** info) {
    return guard([&] { required(info, "info") = &item_at(definitions(), op, "op").info; });
}

ExtdepsStatus find_op(const char* name, int32_t* op) {
    auto name_at = [](size_t index) { return definitions()[index]->info.name; };
    return guard([&] { find_name(name, definitions().size(), name_at, "op", op); });
}

ExtdepsStatus find_argument(int32_t op, const char* name, int32_t* argument) {
    return guard([&] {
        const ExtdepsOpInfo& info = item_at(definitions(), op, "op").info;
        auto name_at = [&](size_t index) { return info.arguments[index].name; };
        find_name(name, info.argument_count, name_at, "argument", argument);
    });
}

ExtdepsStatus create(int32_t op, const ExtdepsValue* values, int32_t count, ExtdepsDevice device,
                     const ExtdepsHost* host, ExtdepsCall** result) {
    ExtdepsCall* call = nullptr;
    auto construct = [&] {
        required(result, "the call's address") = nullptr;
        const Definition& definition = item_at(definitions(), op, "op");
        if (device.type != EXTDEPS_CPU && device.type != EXTDEPS_CUDA) {
            refuse("the device type ", device.type, " is neither EXTDEPS_CPU nor EXTDEPS_CUDA");
        }
        if (host && host->size < sizeof *host) refuse("the host's size is not sizeof(ExtdepsHost)");
        Text problem;
        if (!accepts(definition.info, values, count, false, problem)) refuse(problem);
        call = new ExtdepsCall(definition, device, host);
        call->construct(values, count);
        *result = call;
    };
    ExtdepsStatus status = guard(construct, EXTDEPS_INVALID_ARGUMENT);
    if (status != EXTDEPS_OK) delete call;
    return status;
}

ExtdepsStatus destroy(ExtdepsCall* call) {
    return guard([&] { delete &required(call, "the call"); });
}

ExtdepsStatus call_info(const ExtdepsCall* call, const ExtdepsCallInfo** info) {
    return guard([&] { required(info, "info") = &required(call, "the call").info; });
}

ExtdepsStatus input(const ExtdepsCall* call, int32_t index, const ExtdepsBufferInfo** info) {
    return guard([&] { required(info, "info") = input_at(call, index).describe(); });
}

ExtdepsStatus output(const ExtdepsCall* call, int32_t index, const ExtdepsBufferInfo** info) {
    return guard([&] { required(info, "info") = output_at(call, index).describe(); });
}

ExtdepsStatus find_input(const ExtdepsCall* call, const char* name, int32_t* found) {
    auto name_at = [&](size_t index) { return call->inputs[index]->info.name; };
    return guard([&] {
        find_name(name, required(call, "the call").inputs.size(), name_at, "input", found);
    });
}

ExtdepsStatus find_output(const ExtdepsCall* call, const char* name, int32_t* found) {
    if (name && strcmp(name, "out") == 0) name = "out0";
    auto name_at = [&](size_t index) { return call->outputs[index]->info.name; };
    return guard([&] {
        find_name(name, required(call, "the call").outputs.size(), name_at, "output", found);
    });
}

ExtdepsStatus bind_input(ExtdepsCall* call, int32_t index, const void* data, size_t bytes) {
    return guard([&] { input_at(call, index).bind(data, bytes); });
}

ExtdepsStatus bind_output(ExtdepsCall* call, int32_t index, void* data, size_t bytes) {
    return guard([&] { output_at(call, index).bind(data, bytes); });
}

ExtdepsStatus run(ExtdepsCall* call, void* stream) {
    return guard([&] { required(call, "the call").run(stream); });
}

ExtdepsStatus gradient(ExtdepsCall* call, int32_t output, const void* data, size_t bytes,
                       int32_t input, void* stream, const ExtdepsBufferInfo** result) {
    return guard([&] {
        required(result, "the result's address") = nullptr;
        input_at(call, input);
        Slot* slot = call->gradient(output_at(call, output), data, bytes, input, stream);
        if (slot) *result = slot->describe();
    });
}

ExtdepsStatus choose_gpu(ExtdepsCall* call, int32_t id) {
    return guard([&] {
        ExtdepsDevice& device = required(call, "the call").info.device;
        if (device.type != EXTDEPS_CUDA) refuse("the call runs on the CPU");
        if (id < 0) refuse("there is no GPU ", id);
        device.id = id;
    });
}

ExtdepsStatus load_kernel(ExtdepsCall* call) {
    return guard([&] { required(call, "the call").load_kernel(); });
}

ExtdepsStatus prepare_gradient(ExtdepsCall* call, void* stream) {
    return guard([&] { required(call, "the call").prepare_gradient(stream); });
}

ExtdepsStatus trace_gradient(ExtdepsCall* call, int32_t output, int32_t input, ExtdepsVisit visit,
                             void* context, int32_t* result) {
    return guard([&] {
        required(result, "the result's address") = -1;
        required(visit, "visit");
        input_at(call, input);
        *result = GradientTrace(*call, visit, context).of(output_at(call, output), input);
    });
}

ExtdepsStatus watch_inputs(ExtdepsCall* call, ExtdepsReadGpu read) {
    return guard([&] {
        required(call, "the call").watches_inputs = true;
        call->read_gpu = read;
    });
}

ExtdepsStatus check_trace(ExtdepsCall* call, const ExtdepsValue* values, int32_t count,
                          int32_t output, int32_t input, void* stream) {
    return guard([&] {
        input_at(call, input);
        output_at(call, output);
        Text problem;
        if (!accepts(*call->info.op, values, count, false, problem)) refuse(problem);
        check_gradient_trace(*call, values, count, output, input, stream);
    });
}

}  // namespace
}  // namespace extdeps

extern "C" ExtdepsStatus extdeps_get_api(uint32_t abi_version, const ExtdepsApi** api) {
    using namespace extdeps;
    static const ExtdepsApi table = {
        sizeof table,
        EXTDEPS_ABI_VERSION,
        int32_t(definitions().size()),
        last_error,
        op_info,
        find_op,
        find_argument,
        create,
        destroy,
        call_info,
        input,
        output,
        find_input,
        find_output,
        bind_input,
        bind_output,
        run,
        gradient,
        choose_gpu,
        load_kernel,
        prepare_gradient,
        trace_gradient,
        watch_inputs,
        check_trace,
    };
    if (!api) return EXTDEPS_INVALID_ARGUMENT;
    *api = abi_version == EXTDEPS_ABI_VERSION ? &table : nullptr;
    return *api ? EXTDEPS_OK : EXTDEPS_UNSUPPORTED_ABI;
}
