// cublas_v2.h uses this to choose between host and device code.
#include <nv/target>

int main() {
    int status = 1;
    NV_IF_TARGET(NV_IS_HOST, (status = 0;), (status = 2;))
    return status;
}
