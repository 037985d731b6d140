#pragma once
#include "op.h"
namespace jittor {

// Most of these answer with text, as an array of bytes.

/** Describes its arguments.

    The second paragraph. */
struct ScalarsOp : Op {
    ScalarsOp(int8 tiny=-1, uint16 small = 2,   // a comment, with a comma
              int /* between */ plain
                  = 1 + 2, int64 wide = -4, uint64 huge = 5, uint natural = 6, index_t index = 7,
              bool flag = true, float single = 0.5f, double real = 1e-3, const string& words = "a, b",
              NanoVector shape = {2, 3}, NanoString dtype=ns_float32);
    const char* name() const override { return "scalars"; }
    void run() override;
    string text;
    Var* y;
};

struct ListsOp : Op {
    ListsOp(vector<Var*>&& arrays, const vector<int>& numbers = {}, vector<string> words = {"w"},
            vector<NanoVector> shapes = {}, vector<NanoString> dtypes = {},
            vector<double> reals = {}, optional<Var*> bias = nullopt,
            std::optional<int> limit = std::nullopt, optional<vector<int64>> axes = nullopt);
    const char* name() const override { return "lists"; }
    void run() override;
    string text;
    Var* y;
};

struct PickOp : Op {
    /** Takes an array. */
    PickOp(Var* x);
    /** Takes an integer. */
    PickOp(int64 count);
    PickOp(double real);
    PickOp(NanoVector shape, NanoString dtype = ns_int32);
    const char* name() const override { return "pick"; }
    void run() override;
    string text;
    Var* y;
};

struct DescribeOp : Op {
    DescribeOp(Var* x, NanoString other);
    const char* name() const override { return "describe"; }
    void run() override;
    string text;
    Var* y;
};

struct ValuesOp : Op {
    ValuesOp();
    const char* name() const override { return "values"; }
    void run() override {}
};

}
