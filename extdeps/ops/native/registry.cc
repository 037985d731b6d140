// The library's ops, and one op's calls of another.
#include <string.h>

#include "call.h"
#include "ops/op_register.h"

namespace extdeps {
namespace {

constexpr int max_call_depth = 100;

const Definition& choose_overload(const char* name, const ExtdepsValue* values, int count) {
    int first = find_definition(name);
    if (first < 0) {
        fail_with(EXTDEPS_OP_FAILED, "it calls the op '", name,
                  "', which is not in its library; compile the two together");
    }
    Text problem;
    for (bool exactly : {true, false}) {
        for (const Definition* definition : definitions()) {
            if (strcmp(definition->info.name, name) != 0) continue;
            problem = Text();
            if (accepts(definition->info, values, count, exactly, problem)) return *definition;
        }
    }
    fail_with(EXTDEPS_OP_FAILED, "it calls ", name, " wrongly: ", problem);
}

}  // namespace

Definitions& definitions() {
    // Never destroyed: a thread may still be calling ops while the process exits.
    static Definitions& all = *new Definitions;
    return all;
}

Registration::Registration(const Definition& definition) { definitions().push_back(&definition); }

int find_definition(const char* name) {
    for (size_t index = 0; index < definitions().size(); index++) {
        if (strcmp(definitions()[index]->info.name, name) == 0) return index;
    }
    return -1;
}

ExtdepsValue tensor_value(jittor::Var* var) {
    ExtdepsValue value = {};
    value.kind = var ? EXTDEPS_VALUE_TENSOR : EXTDEPS_VALUE_NONE;
    if (var) value.as.tensor = &static_cast<Slot*>(var)->describe()->tensor;
    return value;
}

ExtdepsValue* new_values(size_t count) {
    return static_cast<ExtdepsValue*>(current_call().keep(count * sizeof(ExtdepsValue)));
}

Outputs call_op(const char* name, const ExtdepsValue* values, int count) {
    ExtdepsCall& caller = current_call();
    if (caller.stage == Stage::creating) {
        fail_with(EXTDEPS_OP_FAILED, "it calls ", name,
                  " before its inputs hold data; call other ops from run() or grad()");
    }
    if (caller.depth == max_call_depth) {
        fail_with(EXTDEPS_OP_FAILED, "ops call each other more than ", max_call_depth, " deep");
    }
    const Definition& definition = choose_overload(name, values, count);
    caller.nested.reserve(caller.nested.size() + 1);
    ExtdepsCall* call = new ExtdepsCall(definition, caller.info.device, &caller.host);
    caller.nested.push_back(call);
    call->depth = caller.depth + 1;
    call->construct(values, count);
    if (call->info.device.type != caller.info.device.type) {
        fail_with(EXTDEPS_OP_FAILED, "it runs on the CPU and calls ", name, ", which needs CUDA");
    }
    if (caller.trace) {
        caller.trace->add_call(*call, values, count);
    } else {
        for (Slot* output : call->outputs) {
            if (output->info.forwarded_input >= 0) continue;
            output->bind(caller.allocate(output->size), output->size);
        }
        call->run(caller.stream);
        caller.add_effects_of(*call);
    }
    Outputs outputs;
    for (Slot* output : call->outputs) outputs.push_back(output);
    return outputs;
}

}  // namespace extdeps
