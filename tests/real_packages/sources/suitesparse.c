// Several libraries, which use BLAS and OpenMP.
#include <suitesparse/umfpack.h>

#include "work.h"

void work(void) {
    int starts[] = {0, 2, 5, 7}, rows[] = {0, 1, 0, 1, 2, 1, 2};
    double values[] = {4, 1, 2, 5, 1, 3, 7}, right[] = {1, 2, 3}, x[3];
    void *symbolic, *numeric;
    MUST(!umfpack_di_symbolic(3, 3, starts, rows, values, &symbolic, NULL, NULL));
    MUST(!umfpack_di_numeric(starts, rows, values, symbolic, &numeric, NULL, NULL));
    MUST(!umfpack_di_solve(UMFPACK_A, starts, rows, values, x, right, numeric, NULL, NULL));
    printf("x is %.9f %.9f %.9f\n", x[0], x[1], x[2]);
}
