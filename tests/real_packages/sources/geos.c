// The C library wraps a C++ one, and catches what that throws.
#include <geos_c.h>

#include "work.h"

static void show(const char* message, void* unused) { puts(message); }

void work(void) {
    GEOSContextHandle_t geos = GEOS_init_r();
    GEOSContext_setErrorMessageHandler_r(geos, show, NULL);
    GEOSWKTReader* reader = GEOSWKTReader_create_r(geos);
    MUST(!GEOSWKTReader_read_r(geos, reader, "POLYGON(("));
    GEOSGeometry* line = GEOSWKTReader_read_r(geos, reader, "LINESTRING(0 0, 4 3, 9 0)");
    double area;
    MUST(GEOSArea_r(geos, GEOSBuffer_r(geos, line, 1.5, 8), &area));
    printf("area %.9f\n", area);
}
