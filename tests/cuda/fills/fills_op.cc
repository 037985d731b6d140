#include "fills_op.h"

#include "helper_cuda.h"
#include "ops/op_register.h"

namespace jittor {

static Var* bytes_on_gpu(Op& op, int count) {
    op.flags.set(NodeFlags::_cpu, 0);
    op.flags.set(NodeFlags::_cuda, 1);
    return op.create_output(count, ns_uint8);
}

AwareFillOp::AwareFillOp(int count, int value) : y(bytes_on_gpu(*this, count)), value(value) {}
NaiveFillOp::NaiveFillOp(int count, int value) : y(bytes_on_gpu(*this, count)), value(value) {}

void AwareFillOp::run() {
    checkCudaErrors(cudaMemsetAsync(y->mem_ptr, value, y->size, extdeps::current_stream()));
}

void NaiveFillOp::run() {
    checkCudaErrors(cudaMemset(y->mem_ptr, value, y->size));
    get_op_info("aware_fill").get_constructor<VarPtr, int, int>()(1, value);
}

StopOp::StopOp(Var* x) : x(x), y(create_output(x->shape, x->ns)) { flags.set(NodeFlags::_cuda); }

void StopOp::run() {
    checkCudaErrors(cudaMemcpyAsync(y->mem_ptr, x->mem_ptr, x->size, cudaMemcpyDefault,
                                    extdeps::current_stream()));
}

VarPtr StopOp::grad(Var*, Var* dout, Var*, int) {
    VarPtr result = get_op_info("stop").get_constructor<VarPtr, Var*>()(dout);
    checkCudaErrors(cudaMemset(result->mem_ptr, 0, result->size));
    return result;
}

WipeOp::WipeOp(Var* x, bool wipes_output)
    : x(x), y(create_output(nullptr, x->ns)), wipes_output(wipes_output) {
    flags.set(NodeFlags::_cpu, 0);
    flags.set(NodeFlags::_cuda, 1);
}

void WipeOp::run() {
    char* target = (wipes_output ? y : x)->ptr<char>();
    checkCudaErrors(cudaMemsetAsync(target, 0, x->size, extdeps::current_stream()));
}

}  // namespace jittor
