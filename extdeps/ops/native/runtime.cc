// The op runtime, linked into every op library. One translation unit compiles faster than eight.
#define EXTDEPS_LIGHT
#include "api.cc"
#include "arguments.cc"
#include "call.cc"
#include "failures.cc"
#include "kernels.cc"
#include "registry.cc"
#include "values.cc"
#include "var.cc"
