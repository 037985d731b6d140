// A message's layout comes from definition files, and the first message from a sample.
#include <eccodes.h>

#include "work.h"

void work(void) {
    codes_handle* message = codes_grib_handle_new_from_samples(NULL, "regular_ll_sfc_grib2");
    MUST(message && codes_set_long(message, "paramId", 167) == 0);
    size_t count, size = 100;
    MUST(codes_get_size(message, "values", &count) == 0);
    double *values = (double*)calloc(count, sizeof(double)), mean;
    for (size_t i = 0; i < count; i++) values[i] = 270 + i % 17;
    MUST(codes_set_double_array(message, "values", values, count) == 0);
    char name[100];
    MUST(!codes_get_string(message, "name", name, &size));
    MUST(!codes_get_double(message, "average", &mean));
    printf("%s: %zu values, mean %.4f\n", name, count, mean);
}
