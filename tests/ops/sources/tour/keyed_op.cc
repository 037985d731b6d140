#include "keyed_op.h"
#include "helper.h"
#ifdef JIT
#include "vendor.h"
#endif
namespace jittor {

static int64 seen_by_both() { return 42; }

#ifndef JIT
KeyedOp::KeyedOp(Var* x, int number, string operation) : x(x), number(number), operation(operation) {
    y = create_output(seen_by_both() - 31, ns_int64);
}

void KeyedOp::jit_prepare(JK& jk) {
    add_jit_define(jk, "T", x->dtype());
    add_jit_define(jk, "DECIMAL", number);
    add_jit_define(jk, "Flag", 'N');
    add_jit_define(jk, "WIDE", JK::hex(number));
    jk << "«OP:" << operation << "«HEX=" << JK::hex(number) << "«DIM=" << JK::hex1(x->shape.size());
}
#else
#ifndef JIT_cpu
#error "JIT_cpu is defined for a kernel on the CPU"
#endif
@define(TWICE, @{DIM * 2})
void KeyedOp::jit_run() {
    int64* out = y->ptr<int64>();
    @for(i, 0, DIM, index_t shape@i = x->shape[@i];)
    out[0] = sizeof(T);
    out[1] = DECIMAL + HEX + WIDE;
    out[2] = '@Flag';
    out[3] = 1 @for(i, DIM-1, -1, -1, * shape@i@@);
    out[4] = @if(@strcmp(@OP, add)==0, @(vendor_@OP(2, 3)), -1);
    out[5] = @is_def(T) * 10 + @is_def(missing);
    out[6] = @TWICE;
    out[7] = shape@{DIM-1};
    out[8] = sizeof("a@b.c // {");  // @nothing
    out[9] = seen_by_both();
    out[10] = next_ticket();
}
#endif

}
