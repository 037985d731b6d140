#include <cblas.h>

#include "work.h"

void work(void) {
    double a[6] = {1, 2, 3, 4, 5, 6}, product[4];
    cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, 2, 2, 3, 1, a, 3, a, 3, 0, product, 2);
    printf("%s: %g %g %g\n", openblas_get_config(), product[0], product[1], product[3]);
}
