#include <fitsio.h>

#include "work.h"

void work(void) {
    fitsfile* file;
    int status = 0;
    long shape[2] = {20, 20};
    short pixels[400], part[25];
    for (int i = 0; i < 400; i++) pixels[i] = i * i % 101;
    fits_create_file(&file, "sky.fits[compress GZIP]", &status);
    fits_create_img(file, SHORT_IMG, 2, shape, &status);
    fits_write_img(file, TSHORT, 1, 400, pixels, &status);
    fits_close_file(file, &status);
    fits_open_image(&file, "sky.fits[1][3:7,11:15]", READONLY, &status);
    fits_read_img(file, TSHORT, 1, 25, NULL, part, NULL, &status);
    MUST(status == 0);
    print_hex("part", part, sizeof part);
}
