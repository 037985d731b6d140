#pragma once
#include <pthread.h>

#include "extdeps/small_vector.h"

namespace extdeps {

// Keeps up to `Capacity` plans, handles or the like, and drops the least recently used.
//
// A plan is out of the cache while it is in use, so it is never shared: two threads that want
// the same one each get their own. Keys are compared as bytes, so they must have no padding.
// Give a cache static storage. It frees nothing at exit, when a vendor's library may be gone.
template <class Key, class Plan, size_t Capacity>
class PlanCache {
    static_assert(std::has_unique_object_representations<Key>::value, "a key must not be padded");

    struct Entry {
        template <class... Arguments>
        explicit Entry(const Key& its_key, const Arguments&... arguments)
            : key(its_key), plan(arguments...) {}
        Key key;
        Plan plan;
    };

public:
    class Lease {
    public:
        Lease(PlanCache& cache, Entry* entry) : cache_(cache), entry_(entry) {}
        Lease(const Lease&) = delete;
        Lease& operator=(const Lease&) = delete;
        ~Lease() { cache_.put_back(entry_); }

        Plan& operator*() const { return entry_->plan; }
        Plan* operator->() const { return &entry_->plan; }

    private:
        PlanCache& cache_;
        Entry* entry_;
    };

    // The plan for `key`; on a miss, a new Plan(arguments...).
    template <class... Arguments>
    Lease lease(const Key& key, const Arguments&... arguments) {
        Entry* entry = take(key);
        return Lease(*this, entry ? entry : new Entry(key, arguments...));
    }

private:
    Entry* take(const Key& key) {
        Entry* found = nullptr;
        pthread_mutex_lock(&mutex_);
        for (size_t index = count_; index-- > 0 && !found;) {
            if (__builtin_memcmp(&entries_[index]->key, &key, sizeof key) == 0) {
                found = remove(index);
            }
        }
        pthread_mutex_unlock(&mutex_);
        return found;
    }

    void put_back(Entry* entry) {
        pthread_mutex_lock(&mutex_);
        Entry* evicted = count_ == Capacity ? remove(0) : nullptr;
        entries_[count_++] = entry;
        pthread_mutex_unlock(&mutex_);
        delete evicted;
    }

    Entry* remove(size_t index) {
        Entry* entry = entries_[index];
        __builtin_memmove(entries_ + index, entries_ + index + 1,
                          (--count_ - index) * sizeof entry);
        return entry;
    }

    pthread_mutex_t mutex_ = PTHREAD_MUTEX_INITIALIZER;
    Entry* entries_[Capacity] = {};  // the most recently used is last
    size_t count_ = 0;
};

}  // namespace extdeps
