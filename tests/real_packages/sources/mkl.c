// mkl_rt opens its threading layer, and kernels for this processor, by name.
#include <mkl.h>

#include "work.h"

void work(void) {
    double a[9] = {4, 1, 2, 1, 5, 3, 2, 3, 9}, values[3], errors[3];
    MUST(LAPACKE_dsyev(LAPACK_ROW_MAJOR, 'N', 'U', 3, a, 3, values) == 0);
    vdLn(3, values, errors);
    MKLVersion version;
    mkl_get_version(&version);
    printf("%d: logarithms %.9f %.9f %.9f\n", version.MajorVersion, errors[0], errors[1],
           errors[2]);
}
