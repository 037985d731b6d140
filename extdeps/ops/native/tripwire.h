// Memory that tells whether anything has touched it, without a signal handler.
#pragma once
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "extdeps/message.h"

namespace extdeps {

// Mappings of one empty file, which gets a block as soon as any of them is read or written.
class Tripwire {
public:
    Tripwire() : file_(memfd_create("extdeps", MFD_CLOEXEC)) {
        if (file_ < 0) fail(EXTDEPS_OP_FAILED, "cannot make a file in memory");
    }
    Tripwire(const Tripwire&) = delete;
    ~Tripwire() {
        for (const Mapping& mapping : mappings_) munmap(mapping.pages, mapping.bytes);
        close(file_);
    }

    void* map(size_t bytes) {
        void* pages = try_to_map(bytes);
        if (!pages) fail(EXTDEPS_OUT_OF_MEMORY, "cannot map memory to watch an array");
        return pages;
    }

    // For an array of unknown size: 64 GiB, or as much as the process's limits allow.
    void* map_most() {
        for (size_t bytes = size_t{1} << 36; bytes > 4096; bytes /= 4) {
            if (void* pages = try_to_map(bytes)) return pages;
        }
        return map(4096);
    }

    bool was_touched() const {
        struct stat status;
        return fstat(file_, &status) != 0 || status.st_blocks > 0;
    }

protected:
    int file_;

private:
    struct Mapping {
        void* pages;
        size_t bytes;
    };

    void* try_to_map(size_t bytes) {
        rlimit limit;  // growing a file past it would end the process
        if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) return nullptr;
        if (lseek(file_, 0, SEEK_END) < off_t(bytes) && ftruncate(file_, bytes) != 0)
            return nullptr;
        mappings_.reserve(mappings_.size() + 1);
        void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
        if (pages == MAP_FAILED) return nullptr;
        mappings_.push_back({pages, bytes});
        return pages;
    }

    SmallVector<Mapping, 16> mappings_;
};

// Room for one object, which tells whether it was written to, even with the values that it had.
//
// A private mapping shows its file's changes only until a write makes the kernel copy the page.
class WatchedObject : Tripwire {
public:
    void* allocate(size_t bytes) {
        bytes_ = bytes;
        return data_ = static_cast<char*>(map(bytes));
    }

    void start_watching() {
        mmap(data_, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, file_, 0);
    }

    bool was_written() {
        volatile char *shared = static_cast<char*>(map(bytes_)), *seen = data_;
        bool is_copied = false;
        for (size_t at = 0, page = sysconf(_SC_PAGESIZE); at < bytes_; at += page) {
            char kept = shared[at], other = ~seen[at];
            shared[at] = other;
            is_copied |= seen[at] != other;
            shared[at] = kept;
        }
        return is_copied;
    }

private:
    char* data_ = nullptr;
    size_t bytes_ = 0;
};

}  // namespace extdeps
