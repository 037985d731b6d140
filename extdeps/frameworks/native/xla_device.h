// The device that XLA runs a custom call on: its stream, its memory, and copies there.
#pragma once
#include <stdlib.h>
#include <string.h>

#include <map>
#include <stdexcept>
#include <string>

#include "extdeps/op_abi.h"
#include "xla/ffi/api/c_api.h"

inline void require(bool holds, const std::string& otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
}

// The functions that xla_handler.py names, in its order.
struct Cuda {
    int (*set_device)(int);
    int (*copy)(void* target, const void* source, size_t bytes, int direction, void* stream);
    int (*fill)(void* target, int value, size_t bytes, void* stream);
    int (*wait)(void* stream);
    int (*is_capturing)(void* stream, int* status);

    enum Direction { to_device = 1, to_host = 2, on_device = 3 };
};

class XlaDevice {
public:
    XlaDevice(const XLA_FFI_CallFrame& frame, int32_t type)
        : device{type, 0}, xla_(*frame.api), context_(frame.ctx) {}
    XlaDevice(const XlaDevice&) = delete;
    ~XlaDevice() {
        while (!blocks_.empty()) release(blocks_.begin()->first);
    }

    void enter(const Cuda& cuda) {
        if (device.type != EXTDEPS_CUDA) return;
        require(cuda.set_device, "it was traced for the CPU, and its arrays are on a GPU");
        cuda_ = cuda;
        XLA_FFI_Stream_Get_Args its_stream = {XLA_FFI_Stream_Get_Args_STRUCT_SIZE, nullptr,
                                              context_, nullptr};
        XLA_FFI_DeviceOrdinal_Get_Args ordinal = {XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE,
                                                  nullptr, context_, 0};
        require(succeeded(xla_.XLA_FFI_Stream_Get(&its_stream)) &&
                    succeeded(xla_.XLA_FFI_DeviceOrdinal_Get(&ordinal)),
                "XLA does not say which GPU and stream to use");
        stream = its_stream.stream;
        device.id = ordinal.device_ordinal;
        check(cuda_.set_device(device.id));
    }

    void copy(void* target, const void* source, size_t bytes,
              Cuda::Direction direction = Cuda::on_device) const {
        if (bytes == 0) return;
        if (device.type == EXTDEPS_CPU) return void(memcpy(target, source, bytes));
        check(cuda_.copy(target, source, bytes, direction, stream));
    }

    void fill(void* target, int byte, size_t bytes) const {
        if (bytes == 0) return;
        if (device.type == EXTDEPS_CPU) return void(memset(target, byte, bytes));
        check(cuda_.fill(target, byte, bytes, stream));
    }

    // Copies to the host and waits, unless that would spoil a graph's capture.
    bool read(void* target, const void* source, size_t bytes) const {
        int is_capturing = 0;
        if (device.type == EXTDEPS_CUDA) check(cuda_.is_capturing(stream, &is_capturing));
        if (is_capturing) return false;
        copy(target, source, bytes, Cuda::to_host);
        if (device.type == EXTDEPS_CUDA) check(cuda_.wait(stream));
        return true;
    }

    // On a GPU it is XLA's memory, which is ordered on the stream of the call. Null if none is
    // left.
    void* allocate(size_t bytes) {
        // XLA refuses to align to more than 16 bytes, and an op may count on 256.
        constexpr size_t alignment = 256, alignment_of_xla = 16;
        if (bytes > SIZE_MAX - alignment) return nullptr;
        Block block = {nullptr, bytes + alignment - alignment_of_xla};
        if (device.type == EXTDEPS_CPU) {
            block.start = malloc(block.bytes);
        } else {
            XLA_FFI_DeviceMemory_Allocate_Args request = {
                XLA_FFI_DeviceMemory_Allocate_Args_STRUCT_SIZE,
                nullptr,
                context_,
                block.bytes,
                alignment_of_xla,
                nullptr};
            if (succeeded(xla_.XLA_FFI_DeviceMemory_Allocate(&request))) block.start = request.data;
        }
        if (!block.start) return nullptr;
        uintptr_t address = (reinterpret_cast<uintptr_t>(block.start) + alignment - 1) & -alignment;
        return blocks_.emplace(reinterpret_cast<void*>(address), block).first->first;
    }

    // Does nothing for memory of an earlier custom call, which was taken back at its end.
    void release(void* data) {
        auto found = blocks_.find(data);
        if (found == blocks_.end()) return;
        Block block = found->second;
        blocks_.erase(found);
        if (device.type == EXTDEPS_CPU) return free(block.start);
        XLA_FFI_DeviceMemory_Free_Args request = {XLA_FFI_DeviceMemory_Free_Args_STRUCT_SIZE,
                                                  nullptr, context_, block.bytes, block.start};
        succeeded(xla_.XLA_FFI_DeviceMemory_Free(&request));
    }

    ExtdepsDevice device;
    void* stream = nullptr;

private:
    struct Block {
        void* start;
        size_t bytes;
    };

    bool succeeded(XLA_FFI_Error* error) const {
        XLA_FFI_Error_Destroy_Args ending = {XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr,
                                             error};
        if (error) xla_.XLA_FFI_Error_Destroy(&ending);
        return !error;
    }

    static void check(int status) {
        if (status != 0)
            throw std::runtime_error("CUDA failed with error " + std::to_string(status));
    }

    const XLA_FFI_Api& xla_;
    XLA_FFI_ExecutionContext* context_;
    Cuda cuda_ = {};
    std::map<void*, Block> blocks_;
};
