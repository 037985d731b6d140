// Calls a handler as XLA's GPU runtime would, and refuses what xla/ffi/ffi_api.cc refuses.
// The device's memory comes from the caller.
#include <string>
#include <vector>

#include "xla/ffi/api/c_api.h"

struct XLA_FFI_ExecutionContext {
    void* stream;
    int64_t device;
    void* (*allocate)(size_t bytes);
    void (*release)(void* data, size_t bytes);
};

// A float64 matrix, a uint32 scalar or a token, by its kind.
struct Buffer {
    void* data;
    int64_t extents[2];
    enum : int64_t { matrix, ticket, token } kind;
};

constexpr size_t largest_alignment = 16;  // and XLA promises no more, so we give no more

static std::string message;
static XLA_FFI_Error* const failure = reinterpret_cast<XLA_FFI_Error*>(&message);

// The operands come first. Returns the handler's error, or null.
extern "C" const char* call_handler(XLA_FFI_Handler* handler, XLA_FFI_ExecutionContext* context,
                                    const char* library, int64_t* words, size_t word_count,
                                    Buffer* given, int count, int result_count) {
    XLA_FFI_Api api = {};
    api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* error) {
        bool is_whole = error->struct_size >= XLA_FFI_Error_Create_Args_STRUCT_SIZE;
        message = is_whole && error->errc != XLA_FFI_Error_Code_OK ? error->message : "malformed";
        return failure;
    };
    api.XLA_FFI_Error_Destroy = [](XLA_FFI_Error_Destroy_Args*) {};
    api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* asked) -> XLA_FFI_Error* {
        if (asked->struct_size < XLA_FFI_Stream_Get_Args_STRUCT_SIZE) return failure;
        return asked->stream = asked->ctx->stream, nullptr;
    };
    api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args* asked) -> XLA_FFI_Error* {
        if (asked->struct_size < XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE) return failure;
        return asked->device_ordinal = asked->ctx->device, nullptr;
    };
    api.XLA_FFI_DeviceMemory_Allocate =
        [](XLA_FFI_DeviceMemory_Allocate_Args* asked) -> XLA_FFI_Error* {
        if (asked->struct_size < XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE ||
            __builtin_popcountll(asked->alignment) != 1 || asked->alignment > largest_alignment)
            return failure;
        char* block = static_cast<char*>(asked->ctx->allocate(asked->size + largest_alignment));
        return block ? asked->data = block + largest_alignment, nullptr : failure;
    };
    api.XLA_FFI_DeviceMemory_Free = [](XLA_FFI_DeviceMemory_Free_Args* asked) -> XLA_FFI_Error* {
        if (asked->struct_size < XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE) return failure;
        char* block = static_cast<char*>(asked->data) - largest_alignment;
        return asked->ctx->release(block, asked->size + largest_alignment), nullptr;
    };

    std::vector<XLA_FFI_Buffer> buffers(count);
    std::vector<void*> addresses;
    for (int at = 0; at < count; at++) {
        XLA_FFI_DataType types[] = {XLA_FFI_DataType_F64, XLA_FFI_DataType_U32,
                                    XLA_FFI_DataType_TOKEN};
        Buffer& buffer = given[at];
        int64_t rank = buffer.kind == Buffer::matrix ? 2 : 0;
        buffers[at] = {0, nullptr, types[buffer.kind], buffer.data, rank, buffer.extents};
        addresses.push_back(&buffers[at]);
    }
    XLA_FFI_Array call = {XLA_FFI_DataType_S64, word_count, words};
    XLA_FFI_ByteSpan key = {library, std::string(library).size()};
    XLA_FFI_AttrType types[] = {XLA_FFI_AttrType_ARRAY, XLA_FFI_AttrType_STRING};
    void* attributes[] = {&call, &key};

    XLA_FFI_CallFrame frame = {};
    frame.api = &api;
    frame.ctx = context;
    frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
    frame.args = {0, nullptr, count - result_count, nullptr, addresses.data()};
    frame.rets = {0, nullptr, result_count, nullptr, &addresses[count - result_count]};
    frame.attrs = {0, nullptr, 2, types, nullptr, attributes};
    return handler(&frame) ? message.c_str() : nullptr;
}
