// A reduction of (key, position) pairs. CUB's own ArgMin and ArgMax have no rule for NaN.
#pragma once
#include <cub/device/device_segmented_reduce.cuh>

#include "arguments.h"
#include "elements.cuh"
#include "storage.h"

namespace extdeps::cub_ops {

// The least key wins, and then the least position.
template <class Key>
struct Candidate {
    // No element has this position, so any beats it.
    EXTDEPS_ANYWHERE static Candidate none() { return {~Key{0}, INT32_MAX}; }

    Key key;
    int position;
};

struct Winner {
    template <class Key>
    EXTDEPS_ANYWHERE Candidate<Key> operator()(const Candidate<Key>& a,
                                               const Candidate<Key>& b) const {
        return a.key < b.key || (a.key == b.key && a.position < b.position) ? a : b;
    }
};

template <class Key>
struct CandidateAt {
    EXTDEPS_ANYWHERE Candidate<Key> operator()(int position) const {
        Key key = x.key(position);
        return {is_maximum || x.is_key_of_nan(key) ? x.last - key : key, position};
    }

    Elements<Key> x;
    bool is_maximum;
};

// Cuts each row into equal parts, since CUB gives a segment to one block.
struct Parts {
    // Offsets are clamped, so that no value of theirs leads outside x.
    EXTDEPS_ANYWHERE int row_start(int row) const {
        if (!offsets) return row * width;
        return offsets[row] < 0 ? 0 : offsets[row] > count ? count : offsets[row];
    }

    // Where a part begins, or ends. In 64 bits, since CUB adds a tile's size to it.
    EXTDEPS_ANYWHERE int64_t edge(int part, bool is_end) const {
        int row = part / per_row, start = row_start(row);
        int64_t length = row_start(row + 1) - start;
        return length <= 0 ? start : start + length * (part % per_row + is_end) / per_row;
    }

    const int* offsets;
    int count, width, per_row;
};

struct PartEdge {
    EXTDEPS_ANYWHERE int64_t operator()(int part) const { return parts.edge(part, is_end); }

    Parts parts;
    bool is_end;
};

// A thread ends a row: from its parts' winners, or without those, from its elements.
template <class Key>
struct FinishRow {
    EXTDEPS_ANYWHERE void operator()(int row) const {
        int start = parts.row_start(row);
        Candidate<Key> best = Candidate<Key>::none();
        for (int step = 0; step < (winners ? parts.per_row : parts.width); step++) {
            best = Winner()(
                best, winners ? winners[row * parts.per_row + step] : candidate_at(start + step));
        }
        bool is_empty = best.position == Candidate<Key>::none().position;
        index[row] = is_empty ? -1 : best.position - start;
        value.set(row, is_empty ? 0 : candidate_at.x.get(best.position));
    }

    CandidateAt<Key> candidate_at;
    Parts parts;
    const Candidate<Key>* winners;
    int* index;
    Bits value;
};

// Enough parts to fill a GPU, but none so short that its block has little to do.
inline int parts_per_row(int rows, int width) {
    constexpr int shortest_part = 8192, most_per_row = 256, most_in_all = 1024;
    int parts = 1;
    while (parts < most_per_row && rows * parts < most_in_all && width / parts >= 2 * shortest_part)
        parts *= 2;
    return parts;
}

// x is not empty; offsets may be null.
template <class Key>
void arg_reduce(jittor::Var* x, jittor::Var* offsets, bool is_maximum, jittor::Var* index,
                jittor::Var* value) {
    constexpr int widest_for_one_thread = 32;
    int rows = index->num, width = rows_of(x).width;
    Parts parts = {offsets ? offsets->ptr<int>() : nullptr, int(x->num), width,
                   parts_per_row(rows, width)};
    CandidateAt<Key> candidate_at = {Elements<Key>(x), is_maximum};
    FinishRow<Key> finish = {candidate_at, parts, nullptr, index->ptr<int>(), Bits(value)};
    if (!offsets && width <= widest_for_one_thread) return for_each(rows, finish);

    int part_count = rows * parts.per_row;
    Scratch winners(part_count * sizeof(Candidate<Key>));
    run_with_storage([&](void* storage, size_t& bytes) {
        return cub::DeviceSegmentedReduce::Reduce(
            storage, bytes, computed(candidate_at), winners.get<Candidate<Key>>(), part_count,
            computed(PartEdge{parts, false}), computed(PartEdge{parts, true}), Winner(),
            Candidate<Key>::none(), current_stream());
    });
    finish.winners = winners.get<Candidate<Key>>();
    for_each(rows, finish);
}

}  // namespace extdeps::cub_ops
