#include "var.h"
#include "axpy_op.h"
#ifdef JIT_cuda
#include <cuda_runtime.h>
#include "executor.h"
#include "helper_cuda.h"
#endif
namespace jittor {
#ifndef JIT
AxpyOp::AxpyOp(double a, Var* x, Var* y, bool on_cpu) : x(x), y(y), a(a) {
    flags.set(NodeFlags::_cpu, on_cpu);
    flags.set(NodeFlags::_cuda, 1);
    z = create_output(x->shape, x->dtype());
}
void AxpyOp::jit_prepare(JK& jk) { jk << "«T:" << x->dtype(); }
#else
#ifdef JIT_cuda
__global__ static void kernel(index_t n, T a, const T* x, const T* y, T* z) {
    for (index_t i = threadIdx.x; i < n; i += blockDim.x) z[i] = a * x[i] + y[i];
}
void AxpyOp::jit_run() {
    size_t allocation;
    T* staged = (T*)exe.temp_allocator->alloc(z->size, allocation);
    kernel<<<1, 64>>>(z->num, a, x->ptr<T>(), y->ptr<T>(), staged);
    checkCudaErrors(cudaMemcpy(z->mem_ptr, staged, z->size, cudaMemcpyDeviceToDevice));
    exe.temp_allocator->free(staged, z->size, allocation);
}
#else
void AxpyOp::jit_run() {
    for (index_t i = 0; i < z->num; i++) z->ptr<T>()[i] = a * x->ptr<T>()[i] + y->ptr<T>()[i];
}
#endif
#endif
}
