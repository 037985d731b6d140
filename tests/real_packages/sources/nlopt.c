#include <nlopt.h>

#include "work.h"

static double valley(unsigned count, const double* x, double* slope, void* unused) {
    return (x[0] - 2) * (x[0] - 2) + 30 * (x[1] - x[0] * x[0]) * (x[1] - x[0] * x[0]) + x[1];
}

void work(void) {
    nlopt_opt search = nlopt_create(NLOPT_LN_BOBYQA, 2);
    nlopt_set_min_objective(search, valley, NULL);
    nlopt_set_xtol_rel(search, 1e-9);
    double x[2] = {-1, 1}, least;
    MUST(nlopt_optimize(search, x, &least) > 0);
    printf("%.5f at %.4f %.4f\n", least, x[0], x[1]);
}
