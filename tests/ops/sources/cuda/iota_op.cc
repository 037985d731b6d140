#include "helper_cuda.h"
#include "iota_op.h"

void launch_iota(int* values, int count, cudaStream_t stream);

namespace jittor {

IotaOp::IotaOp(int count) {
    flags.set(NodeFlags::_cpu, 0);
    flags.set(NodeFlags::_cuda, 1);
    y = create_output(count, ns_int32);
}

void IotaOp::run() { launch_iota(y->ptr<int>(), y->num, extdeps::current_stream()); }

}
