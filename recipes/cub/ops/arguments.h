// What the constructors of the CUB ops share. It needs no nvcc.
#pragma once
#include "op.h"

namespace extdeps::cub_ops {

// An array as rows along its last axis. One of rank 0 is a row of one.
struct Rows {
    jittor::int64 count, width;
};
Rows rows_of(const jittor::Var* x);

// Makes `op` a CUDA op, and checks the array that it works on, the argument called `name`.
void accept_input(jittor::Op& op, const jittor::Var* x, const char* name);

void require_offsets(const jittor::Var* offsets, const jittor::Var* x);

// `dtype` must hold every index below `extent`, which is one of x's.
void require_index_dtype(const jittor::NanoString& dtype, jittor::int64 extent,
                         const jittor::Var* x, const char* name);
jittor::uint64 largest_value(const jittor::NanoString& integer_dtype);

// Defines Key, the unsigned type that holds the bits of an element of x.
void define_key_type(jittor::JK& key, const jittor::Var* x);

// "x has the shape [2, 3] (float32)".
Text describe(const char* name, const jittor::Var* array);

}  // namespace extdeps::cub_ops
