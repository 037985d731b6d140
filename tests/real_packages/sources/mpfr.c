// Its header includes GMP's, and this code calls GMP too.
#include "work.h"

#include <mpfr.h>

void work(void) {
    mpz_t whole;
    mpz_init(whole);
    mpz_fac_ui(whole, 40);
    mpfr_t number;
    mpfr_init2(number, 256);
    mpfr_set_z(number, whole, MPFR_RNDN);
    mpfr_log(number, number, MPFR_RNDN);
    mpfr_printf("%s, %s: %.60Rf\n", mpfr_get_version(), gmp_version, number);
}
