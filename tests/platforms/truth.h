// For the main job's binding. From C23 on, which GCC 15 takes by default, bool is a keyword.
#include <gsl/gsl_sf_bessel.h>
#include <stdbool.h>

typedef struct {
    bool is_positive;
    double value;
} signed_value;

static inline bool j0_has_sign(double x, bool positive, signed_value* result) {
    result->value = gsl_sf_bessel_J0(x);
    result->is_positive = result->value > 0;
    return result->is_positive == positive;
}
