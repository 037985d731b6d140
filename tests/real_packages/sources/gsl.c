// It calls back, and its generators are global variables.
#include <gsl/gsl_integration.h>
#include <gsl/gsl_rng.h>
#include <gsl/gsl_sf_bessel.h>

#include "work.h"

static double bessel(double x, void* unused) { return gsl_sf_bessel_J0(x); }

void work(void) {
    gsl_function function = {bessel, NULL};
    double area, error;
    MUST(!gsl_integration_qags(&function, 0, 9, 0, 1e-9, 99, gsl_integration_workspace_alloc(99),
                               &area, &error));
    printf("area %.9f, random %lu\n", area, gsl_rng_get(gsl_rng_alloc(gsl_rng_ranlxd2)));
}
