// The wheel carries its own Fortran runtime, and NumPy has loaded a build with like names.
#include <cblas.h>
#include <lapacke.h>

#include "work.h"

void work(void) {
    double a[9] = {4, 1, 2, 1, 5, 3, 2, 3, 9}, values[3];
    MUST(scipy_LAPACKE_dsyev(LAPACK_ROW_MAJOR, 'N', 'U', 3, a, 3, values) == 0);
    printf("%s: %.9f %.9f %.9f\n", scipy_openblas_get_config(), values[0], values[1], values[2]);
}
