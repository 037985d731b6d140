// libblas is a link to whichever implementation was chosen. NumPy has loaded another.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>

#include "work.h"

#ifdef __cplusplus
extern "C"
#endif
    void dgemm_(const char*, const char*, int*, int*, int*, double*, double*, int*, double*, int*,
                double*, double*, int*);

void work(void) {
    // Large enough for threads. The numbers are whole, so that their order does not matter.
    int n = 200;
    static double a[200 * 200], product[200 * 200];
    double one = 1, zero = 0;
    for (int i = 0; i < n * n; i++) a[i] = i % 13 + 1;
    dgemm_("N", "T", &n, &n, &n, &one, a, &n, a, &n, &zero, product, &n);
    MUST(product[0] > 0);
    Dl_info found;
    MUST(dladdr((void*)dgemm_, &found));
    print_digest(strrchr(realpath(found.dli_fname, NULL), '/') + 1, product, sizeof product);
}
