// Its header is in a folder that only the .pc file names.
#include <cairo.h>

#include "work.h"

void work(void) {
    cairo_surface_t* drawn = cairo_image_surface_create(CAIRO_FORMAT_ARGB32, 32, 32);
    cairo_t* pen = cairo_create(drawn);
    cairo_set_source_rgb(pen, 0.2, 0.6, 0.9);
    cairo_arc(pen, 16, 16, 11, 0, 5);
    cairo_stroke(pen);
    MUST(cairo_surface_write_to_png(drawn, "arc.png") == CAIRO_STATUS_SUCCESS);
    cairo_surface_t* found = cairo_image_surface_create_from_png("arc.png");
    MUST(cairo_surface_status(found) == CAIRO_STATUS_SUCCESS);
    print_digest(cairo_version_string(), cairo_image_surface_get_data(found), 32 * 32 * 4);
}
