#pragma once
// The key's macro T would wreck this.
template <class T>
T vendor_add(T a, T b) { return a + b; }
