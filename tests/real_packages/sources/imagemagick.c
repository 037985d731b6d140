// It has coders for each format and configuration files, and its .pc file has -D flags.
#include <MagickWand/MagickWand.h>

#include "work.h"

void work(void) {
    MagickWandGenesis();
    MagickWand* wand = NewMagickWand();
    MagickSetSize(wand, 40, 30);
    MUST(MagickReadImage(wand, "gradient:tomato-navy"));
    MUST(MagickResizeImage(wand, 20, 15, LanczosFilter));
    // This map is in thresholds.xml.
    MUST(MagickOrderedDitherImage(wand, "o4x4,4"));
    MUST(MagickWriteImage(wand, "small.tiff"));
    ClearMagickWand(wand);
    MUST(MagickReadImage(wand, "small.tiff"));
    unsigned char pixels[20 * 15 * 3];
    MUST(MagickExportImagePixels(wand, 0, 0, 20, 15, "RGB", CharPixel, pixels));
    printf("depth %d, HDRI %d\n", MAGICKCORE_QUANTUM_DEPTH, MAGICKCORE_HDRI_ENABLE);
    print_digest("pixels", pixels, sizeof pixels);
    DestroyMagickWand(wand);
    MagickWandTerminus();
}
