#include "code_op.h"

namespace jittor {

CodeOp::CodeOp(NanoString snippet, bool has_cpu, bool has_cuda, vector<Var*> inputs,
               vector<NanoVector> shapes, vector<NanoString> dtypes, vector<const char*> names,
               vector<double> values)
    : snippet(snippet),
      input_count(inputs.size()),
      data_names(move(names)),
      data_values(move(values)) {
    EXTDEPS_REQUIRE(shapes.size() == dtypes.size())
        << "there are " << shapes.size() << " shapes and " << dtypes.size() << " dtypes";
    EXTDEPS_REQUIRE(has_cuda || extdeps::current_device().type == EXTDEPS_CPU)
        << "its arrays are on a GPU, and it has no cuda_src";
    flags.set(NodeFlags::_cpu, has_cpu);
    flags.set(NodeFlags::_cuda, has_cuda);
    for (Var* input : inputs) vars.push_back(input);
    for (size_t index = 0; index < shapes.size(); index++) {
        vars.push_back(create_output(shapes[index], dtypes[index]));
    }
    data.names = data_names.data();
    data.values = data_values.data();
    data.size = data_names.size() < data_values.size() ? data_names.size() : data_values.size();
    extdeps::gradient_ignores_outputs();
}

// Gives «snippet:ID«inputs:float32/2,int32/1,«outputs:float32/2,
void CodeOp::jit_prepare(JK& key) {
    key << "«snippet:" << snippet << "«inputs:";
    for (size_t index = 0; index <= vars.size(); index++) {
        if (index == input_count) key << "«outputs:";
        if (index < vars.size()) key << vars[index]->ns << '/' << vars[index]->shape.size() << ',';
    }
}

// Code that has gradient sources is differentiated by further snippets, and never comes here.
VarPtr CodeOp::grad(Var*, Var*, Var*, int) {
    bool is_cuda = extdeps::current_device().type == EXTDEPS_CUDA;
    EXTDEPS_REQUIRE(false) << "it has no gradient; give it " << (is_cuda ? "cuda" : "cpu")
                           << "_grad_src, or detach its inputs";
    return nullptr;
}

}  // namespace jittor

namespace extdeps {

static jittor::CodeOp& code_op(void* op) {
    return *static_cast<jittor::CodeOp*>(static_cast<jittor::Op*>(op));
}

jittor::Var* const* snippet_vars(void* op) { return code_op(op).vars.begin(); }
const SnippetData& snippet_data(void* op) { return code_op(op).data; }

static size_t position(const SnippetData& data, const char* name) {
    size_t index = 0;
    while (index < data.size && __builtin_strcmp(data.names[index], name) != 0) index++;
    return index;
}

size_t SnippetData::count(const char* name) const { return position(*this, name) < size; }

double SnippetData::operator[](const char* name) const {
    size_t index = position(*this, name);
    EXTDEPS_REQUIRE(index < size) << "data has no key '" << name << "'";
    return index < size ? values[index] : 0;
}

}  // namespace extdeps
