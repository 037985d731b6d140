#pragma once
#include "extdeps/context.h"
#include "extdeps/plan_cache.h"

namespace extdeps::onednn {

// Temporary memory that is kept between calls, since fresh pages cost as much as a reorder.
class Workspace {
public:
    explicit Workspace(size_t bytes);
    Workspace(const Workspace&) = delete;
    ~Workspace();

    char* data() const { return buffer_->data; }

private:
    struct Buffer {
        ~Buffer() { resize(0); }
        void resize(size_t bytes);
        size_t resident_bytes() const;

        char* data = nullptr;
        size_t size = 0;
        size_t counted = 0;  // its resident bytes when they were last counted
    };
    static constexpr size_t kept_buffers = 4;
    static constexpr size_t largest_kept = size_t{64} << 20;
    using Pool = PlanCache<char, Buffer, kept_buffers>;

    static Pool pool_;
    Pool::Lease buffer_;
    size_t bytes_;
};

}  // namespace extdeps::onednn
