// It writes through HDF5, and needs curl and much else.
#include <netcdf.h>

#include "work.h"

void work(void) {
    int file, axis, variable;
    float heights[100];
    double found[100];
    for (int i = 0; i < 100; i++) heights[i] = i / 7.f;
    MUST(!nc_create("sea.nc", NC_NETCDF4, &file) && !nc_def_dim(file, "x", 100, &axis));
    MUST(!nc_def_var(file, "height", NC_FLOAT, 1, &axis, &variable));
    MUST(!nc_def_var_deflate(file, variable, 1, 1, 5));
    MUST(!nc_def_var_quantize(file, variable, NC_QUANTIZE_BITROUND, 6));
    MUST(!nc_put_var_float(file, variable, heights) && !nc_close(file));
    MUST(!nc_open("sea.nc", NC_NOWRITE, &file) && !nc_get_var_double(file, variable, found));
    print_digest("heights", found, sizeof found);
    nc_close(file);
}
