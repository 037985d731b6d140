#pragma once
#include <stddef.h>
#include <type_traits>

namespace extdeps {

// A vector of plain data that stays off the heap while it is short, and off <vector> always.
template <class Item, size_t InlineCount>
class SmallVector {
    static_assert(std::is_trivially_copyable<Item>::value, "items are moved by memcpy");

public:
    SmallVector() {}
    SmallVector(const SmallVector& other) { append(other.items_, other.size_); }
    SmallVector& operator=(const SmallVector& other) {
        if (this != &other) {
            size_ = 0;
            append(other.items_, other.size_);
        }
        return *this;
    }
    ~SmallVector() { free_heap(); }

    size_t size() const { return size_; }
    Item* begin() { return items_; }
    Item* end() { return items_ + size_; }
    const Item* begin() const { return items_; }
    const Item* end() const { return items_ + size_; }
    Item& operator[](size_t index) { return items_[index]; }
    const Item& operator[](size_t index) const { return items_[index]; }

    void reserve(size_t count) {
        if (count > capacity_) grow(count);
    }
    // New items are left unset.
    void resize(size_t count) {
        reserve(count);
        size_ = count;
    }
    void push_back(Item item) {
        reserve(size_ + 1);
        items_[size_++] = item;
    }
    void append(const Item* items, size_t count) {
        reserve(size_ + count);
        __builtin_memcpy(items_ + size_, items, count * sizeof(Item));
        size_ += count;
    }

private:
    __attribute__((noinline)) void grow(size_t count) {
        size_t capacity = count > 2 * capacity_ ? count : 2 * capacity_;
        Item* items = static_cast<Item*>(::operator new(capacity * sizeof(Item)));
        __builtin_memcpy(items, items_, size_ * sizeof(Item));
        free_heap();
        items_ = items;
        capacity_ = capacity;
    }
    void free_heap() {
        if (items_ != inline_items_) ::operator delete(items_);
    }

    Item* items_ = inline_items_;
    size_t size_ = 0;
    size_t capacity_ = InlineCount;
    Item inline_items_[InlineCount];
};

}  // namespace extdeps
