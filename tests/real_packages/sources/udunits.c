// The units are in XML files.
#include <udunits2.h>

#include "work.h"

void work(void) {
    ut_system* units = ut_read_xml(NULL);
    MUST(units);
    cv_converter* converter = ut_get_converter(ut_parse(units, "furlong/fortnight", UT_ASCII),
                                               ut_parse(units, "mm/minute", UT_ASCII));
    MUST(converter);
    printf("3 furlongs a fortnight are %.9f mm a minute\n", cv_convert_double(converter, 3));
}
