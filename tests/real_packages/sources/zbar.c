#include <zbar.h>

#include "work.h"

void work(void) {
    // An EAN-8 code, with the quiet zones at its sides.
    const char* bars =
        "0000000000"
        "1010011001001001101111010100011010101001110101000010001001110010101"
        "0000000000";
    int width = strlen(bars) * 3;
    unsigned char* pixels = (unsigned char*)malloc(width * 20);
    for (int i = 0; i < width * 20; i++) pixels[i] = bars[i % width / 3] == '1' ? 0 : 255;
    zbar_image_t* image = zbar_image_create();
    zbar_image_set_format(image, zbar_fourcc('Y', '8', '0', '0'));
    zbar_image_set_size(image, width, 20);
    zbar_image_set_data(image, pixels, width * 20, NULL);
    MUST(zbar_scan_image(zbar_image_scanner_create(), image) == 1);
    const zbar_symbol_t* symbol = zbar_image_first_symbol(image);
    printf("%s code that reads %s\n", zbar_get_symbol_name(zbar_symbol_get_type(symbol)),
           zbar_symbol_get_data(symbol));
}
