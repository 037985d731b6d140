// Finding the kernel for a key, and remembering it.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "call.h"

namespace extdeps {
namespace {

// Entries are only ever added, at the head of a chain, so readers need no lock.
struct KnownKernel {
    const char* op_name;
    int32_t device_type;
    Text key;
    Kernel kernel;
    KnownKernel* next;
};

constexpr size_t chain_count = 256;
KnownKernel* chains[chain_count];

// Every call takes this, so it goes a word at a time.
KnownKernel** chain_for(const char* key, size_t length) {
    uint64_t hash = length, word;
    auto mix = [&](uint64_t bits) { hash = (hash ^ hash >> 32 ^ bits) * 0x9e3779b97f4a7c15; };
    size_t at = 0;
    for (; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, key + at, sizeof word);
        mix(word);
    }
    for (word = 0; at < length; at++) word = word << 8 | static_cast<unsigned char>(key[at]);
    mix(word);
    return &chains[(hash >> 32) % chain_count];
}

// 64-bit FNV-1a. ops/targets.py computes the same, to name a kernel's file.
uint64_t hash_key(const char* key) {
    uint64_t hash = 0xcbf29ce484222325;
    for (; *key; key++) hash = (hash ^ static_cast<unsigned char>(*key)) * 0x100000001b3;
    return hash;
}

// Taken at load, while a relative path still means what it did to dlopen.
Text own_folder() {
    Dl_info library;
    char* path = dladdr(chains, &library) ? realpath(library.dli_fname, nullptr) : nullptr;
    Text folder;
    if (path) folder.append(path, strrchr(path, '/') - path);
    free(path);
    return folder;
}
const Text library_folder = own_folder();

// An op library lies in builds-v1/KEY/BUILD, and links to its kernels in kernels-v1/BUILD.
Text kernel_path(const ExtdepsCall& call) {
    Text path = library_folder;
    path << "/../../../kernels-v1" << strrchr(library_folder.c_str(), '/') << '/'
         << call.info.op->name << (call.info.device.type == EXTDEPS_CUDA ? "_cuda_" : "_cpu_");
    path.append_integer(hash_key(call.info.key), 16);
    return path << ".so";
}

ExtdepsKernel load_from_store(const ExtdepsCall& call, Text& problem) {
    // The link is resolved first, since $ORIGIN is taken from the path that is opened.
    char* path = realpath(kernel_path(call).c_str(), nullptr);
    if (!path) {
        problem << "; build it into the store with `extdeps build`";
        return nullptr;
    }
    void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    free(path);
    void* kernel = library ? dlsym(library, "extdeps_kernel") : nullptr;
    if (!kernel) problem << ": " << dlerror();
    return reinterpret_cast<ExtdepsKernel>(kernel);
}

}  // namespace

Kernel kernel_for(const ExtdepsCall& call) {
    const ExtdepsCallInfo& info = call.info;
    KnownKernel** chain = chain_for(info.key, strlen(info.key));
    KnownKernel* head = __atomic_load_n(chain, __ATOMIC_ACQUIRE);
    for (KnownKernel* known = head; known; known = known->next) {
        bool is_same_op = known->op_name == info.op->name || !strcmp(known->op_name, info.op->name);
        if (known->device_type == info.device.type && is_same_op &&
            strcmp(known->key.c_str(), info.key) == 0) {
            return known->kernel;
        }
    }
    Text problem;
    ExtdepsKernel kernel = call.host.find_kernel ? call.host.find_kernel(call.host.context, &call)
                                                 : load_from_store(call, problem);
    if (!kernel) {
        fail_with(EXTDEPS_KERNEL_NOT_COMPILED, "no kernel is compiled for ", info.op->name,
                  " with the key '", info.key, "'", problem);
    }
    Kernel found = {
        kernel, effects_of_binary(reinterpret_cast<void*>(kernel), "extdeps_kernel_is_capturable")};
    auto* known = new KnownKernel{info.op->name, info.device.type, Text(info.key), found, head};
    while (!__atomic_compare_exchange_n(chain, &known->next, known, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED)) {
    }
    return found;
}

}  // namespace extdeps
