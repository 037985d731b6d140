// Its types are global variables, and this code calls two of its libraries.
#include <hdf5.h>
#include <hdf5_hl.h>

#include "work.h"

void work(void) {
    int numbers[1000], found[1000];
    for (int i = 0; i < 1000; i++) numbers[i] = i * i % 37;
    hsize_t size = 1000;
    hid_t file = H5Fcreate("table.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t options = H5Pcreate(H5P_DATASET_CREATE);
    MUST(H5Pset_chunk(options, 1, &size) >= 0 && H5Pset_deflate(options, 6) >= 0);
    hid_t set = H5Dcreate2(file, "squares", H5T_STD_I16BE, H5Screate_simple(1, &size, NULL),
                           H5P_DEFAULT, options, H5P_DEFAULT);
    MUST(H5Dwrite(set, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, numbers) >= 0);
    MUST(H5LTread_dataset_int(file, "squares", found) >= 0);
    printf("stored in %d bytes\n", (int)H5Dget_storage_size(set));
    print_digest("squares", found, sizeof found);
    H5Dclose(set);
    H5Fclose(file);
}
