// The op runtime, linked into every op library. One translation unit compiles faster than many.
#define EXTDEPS_LIGHT
#include "api.cc"
#include "arguments.cc"
#include "call.cc"
#include "effects.cc"
#include "failures.cc"
#include "gradient_trace.cc"
#include "kernels.cc"
#include "late_failures.cc"
#include "registry.cc"
#include "values.cc"
#include "var.cc"
