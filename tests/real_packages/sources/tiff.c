#include <tiffio.h>

#include "work.h"

void work(void) {
    unsigned char pixels[32 * 32];
    for (int i = 0; i < 32 * 32; i++) pixels[i] = i * i % 200;
    int codecs[] = {COMPRESSION_JPEG, COMPRESSION_ZSTD, COMPRESSION_ADOBE_DEFLATE};
    for (int i = 0; i < 3; i++) {
        TIFF* file = TIFFOpen("grey.tiff", "w");
        TIFFSetField(file, TIFFTAG_IMAGEWIDTH, 32);
        TIFFSetField(file, TIFFTAG_IMAGELENGTH, 32);
        TIFFSetField(file, TIFFTAG_BITSPERSAMPLE, 8);
        TIFFSetField(file, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK);
        TIFFSetField(file, TIFFTAG_COMPRESSION, codecs[i]);
        MUST(TIFFWriteEncodedStrip(file, 0, pixels, sizeof pixels) > 0);
        TIFFClose(file);
        unsigned char packed[4096];
        file = TIFFOpen("grey.tiff", "r");
        tmsize_t size = TIFFReadRawStrip(file, 0, packed, sizeof packed);
        MUST(size > 0);
        print_digest(TIFFFindCODEC(codecs[i])->name, packed, size);
        TIFFClose(file);
    }
}
