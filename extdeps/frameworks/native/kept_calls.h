// Calls that have run, kept so that their gradients can use the very op objects.
//
// XLA tells nobody when it frees a ticket, and a gradient may be taken many times or never. So a
// call is dropped once it has lain unused for many steps of training, and the others take much
// room.
#pragma once
#include <stdint.h>
#include <unistd.h>

#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

template <class Call>
class KeptCalls {
public:
    // `bytes` stands for what the op object may hold. Returns the ticket.
    uint32_t keep(std::shared_ptr<Call> call, size_t bytes) {
        std::list<Entry> dropped;  // destroyed after the lock is released
        std::lock_guard lock(mutex_);
        step_ += is_differentiating_;
        is_differentiating_ = false;
        while (!entries_.empty() && is_too_old(entries_.front())) {
            bytes_ -= entries_.front().bytes;
            by_ticket_.erase(entries_.front().ticket);
            dropped.splice(dropped.end(), entries_, entries_.begin());
        }
        Entry entry = {std::move(call), ++last_ticket_, step_, bytes + call_bytes};
        bytes_ += entry.bytes;
        by_ticket_[last_ticket_] = entries_.insert(entries_.end(), std::move(entry));
        return last_ticket_;
    }

    // Null if it was dropped.
    std::shared_ptr<Call> find(uint32_t ticket) {
        std::lock_guard lock(mutex_);
        is_differentiating_ = true;
        auto found = by_ticket_.find(ticket);
        if (found == by_ticket_.end()) return nullptr;
        entries_.splice(entries_.end(), entries_, found->second);
        found->second->step = step_;
        return found->second->call;
    }

private:
    struct Entry {
        std::shared_ptr<Call> call;
        uint32_t ticket;
        uint64_t step;
        size_t bytes;
    };

    static constexpr size_t call_bytes = 8 << 10, small_enough = 64 << 20, recent_steps = 8;

    bool is_too_old(const Entry& entry) const {
        static const size_t most = sysconf(_SC_PHYS_PAGES) / 4 * sysconf(_SC_PAGESIZE);
        return bytes_ > (step_ - entry.step < recent_steps ? most : small_enough);
    }

    std::mutex mutex_;
    std::list<Entry> entries_;  // the least recently used is first
    std::unordered_map<uint32_t, typename std::list<Entry>::iterator> by_ticket_;
    uint32_t last_ticket_ = 0;
    uint64_t step_ = 0;  // how often a run has followed a gradient
    bool is_differentiating_ = false;
    size_t bytes_ = 0;
};
