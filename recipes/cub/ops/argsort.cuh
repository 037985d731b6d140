// Sorts the whole array by value, then again by row: the sort is stable, so rows stay sorted.
// CUB's segmented sort would give a long row to one block, and would write where offsets say.
#pragma once
#include <cub/device/device_radix_sort.cuh>

#include "arguments.h"
#include "elements.cuh"
#include "storage.h"

namespace extdeps::cub_ops {

template <class Key>
struct KeyByValue {
    EXTDEPS_ANYWHERE void operator()(int position) const {
        Key key = x.key(position);
        keys[position] = descending ? x.last - key : key;
        sources[position] = position;
    }

    Elements<Key> x;
    bool descending;
    Key* keys;
    int* sources;
};

// Numbers the rows, in order. What lies before the first offset is a row too, as is what lies
// after the last.
struct RowNumber {
    EXTDEPS_ANYWHERE unsigned operator()(int position) const {
        if (!offsets) return position / width;
        unsigned low = 0, high = largest();
        while (low < high) {
            unsigned middle = low + (high - low) / 2;
            if (offsets[middle] <= position) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        return low;
    }

    EXTDEPS_ANYWHERE unsigned largest() const { return offsets ? rows + 1 : rows - 1; }

    const int* offsets;
    unsigned rows;
    int width;
};

template <class Key>
struct KeyByRow {
    EXTDEPS_ANYWHERE void operator()(int position) const {
        keys[position] = row_number(sources[position]);
    }

    RowNumber row_number;
    Key* keys;
    const int* sources;
};

struct GatherSorted {
    EXTDEPS_ANYWHERE void operator()(int position) const {
        int source = sources[position];
        sorted_values.set(position, x.get(source));
        // Flipping the sign bit and taking it away again extends it to 64 bits.
        sorted_indexes.set(position, indexes.data ? (indexes.get(source) ^ index_sign) - index_sign
                                                  : source % width);
    }

    Bits x, indexes, sorted_indexes, sorted_values;
    uint64_t index_sign;
    int width;
    const int* sources;
};

// x is not empty; indexes and offsets may be null.
template <class Key>
void argsort(jittor::Var* x, jittor::Var* indexes, jittor::Var* offsets, bool descending,
             jittor::Var* sorted_indexes, jittor::Var* sorted_values) {
    int count = x->num, width = rows_of(x).width;
    Scratch keys0(count * sizeof(Key)), keys1(count * sizeof(Key));
    Scratch sources0(count * sizeof(int)), sources1(count * sizeof(int));
    cub::DoubleBuffer<Key> keys(keys0.get<Key>(), keys1.get<Key>());
    cub::DoubleBuffer<int> sources(sources0.get<int>(), sources1.get<int>());
    auto sort_by_low_bits = [&](int bits) {
        run_with_storage([&](void* storage, size_t& bytes) {
            return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, sources, count, 0, bits,
                                                   current_stream());
        });
    };

    for_each(count,
             KeyByValue<Key>{Elements<Key>(x), descending, keys.Current(), sources.Current()});
    sort_by_low_bits(8 * x->dsize());
    RowNumber row_number = {offsets ? offsets->ptr<int>() : nullptr, unsigned(count / width),
                            width};
    if (row_number.largest() > 0) {
        for_each(count, KeyByRow<Key>{row_number, keys.Current(), sources.Current()});
        sort_by_low_bits(32 - __builtin_clz(row_number.largest()));
    }
    for_each(count, GatherSorted{Bits(x), Bits(indexes), Bits(sorted_indexes), Bits(sorted_values),
                                 indexes ? sign_bit(indexes->ns) : 0, width, sources.Current()});
}

}  // namespace extdeps::cub_ops
