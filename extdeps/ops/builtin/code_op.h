#pragma once
#include "extdeps/snippet.h"

namespace jittor {

/** Runs inline code. Its kernels are made from snippets, and not from its own source. */
struct CodeOp : Op {
    NanoString snippet;
    size_t input_count;
    extdeps::SmallVector<Var*, 8> vars;
    vector<const char*> data_names;
    vector<double> data_values;
    extdeps::SnippetData data;

    // @attrs(multiple_outputs)
    CodeOp(NanoString snippet, bool has_cpu, bool has_cuda, vector<Var*> inputs,
           vector<NanoVector> shapes, vector<NanoString> dtypes, vector<const char*> names = {},
           vector<double> data = {});
    const char* name() const override { return "code"; }
    VarPtr grad(Var* out, Var* dout, Var* v, int v_index) override;
    DECLARE_jit_run;
};

}  // namespace jittor
