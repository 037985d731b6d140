// What a kernel made from inline code tells ops/effects.py and the op runtime.
#pragma once

extern "C" void extdeps_is_inline_code() {}
#ifdef EXTDEPS_CONST_INPUTS
extern "C" void extdeps_only_reads_inputs() {}
#pragma GCC diagnostic error "-Wcast-qual"
#define EXTDEPS_INPUT const
#endif
