// The SVG loader is a plugin from another package, listed in a cache that a script writes.
#include <gdk-pixbuf/gdk-pixbuf.h>

#include "work.h"

void work(void) {
    write_file("disc.svg",
               "<svg xmlns='http://www.w3.org/2000/svg' width='32' height='24'>"
               "<circle cx='12' cy='12' r='9' fill='teal'/></svg>");
    GError* error = NULL;
    GdkPixbuf* image = gdk_pixbuf_new_from_file("disc.svg", &error);
    if (error) fprintf(stderr, "%s\n", error->message);
    MUST(image);
    print_digest("pixels", gdk_pixbuf_read_pixels(image), gdk_pixbuf_get_byte_length(image));
}
