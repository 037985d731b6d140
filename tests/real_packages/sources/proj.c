// The systems are rows of its database.
#include <proj.h>

#include "work.h"

void work(void) {
    PJ* system = proj_create(NULL, "EPSG:2154");
    PJ* change = proj_create_crs_to_crs(NULL, "EPSG:4171", "EPSG:2154", NULL);
    MUST(system && change);
    PJ_COORD place = proj_trans(change, PJ_FWD, proj_coord(45.76, 4.84, 0, 0));
    printf("%s: %.3f %.3f\n", proj_get_name(system), place.xy.x, place.xy.y);
}
