// The TIFF module is a plugin, listed in a cache that a post-link script writes.
#include <gdk-pixbuf/gdk-pixbuf.h>

#include "work.h"

void work(void) {
    GdkPixbuf* made = gdk_pixbuf_new(GDK_COLORSPACE_RGB, TRUE, 8, 16, 16);
    for (int i = 0; i < 16 * 16 * 4; i++) gdk_pixbuf_get_pixels(made)[i] = i % 4 == 3 ? 255 : i / 4;
    GdkPixbuf* scaled = gdk_pixbuf_scale_simple(made, 24, 10, GDK_INTERP_BILINEAR);
    MUST(gdk_pixbuf_save(scaled, "ramp.tiff", "tiff", NULL, NULL));
    GdkPixbuf* found = gdk_pixbuf_new_from_file("ramp.tiff", NULL);
    MUST(found);
    print_digest("pixels", gdk_pixbuf_read_pixels(found), gdk_pixbuf_get_byte_length(found));
}
