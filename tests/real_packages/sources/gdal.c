// The JPEG 2000 driver is a plugin in a package of its own, and the CRS comes from PROJ's data.
#include <cpl_conv.h>
#include <gdal.h>
#include <gdal_alg.h>
#include <ogr_srs_api.h>

#include "work.h"

void work(void) {
    GDALAllRegister();
    GDALDatasetH made = GDALCreate(GDALGetDriverByName("MEM"), "", 64, 64, 1, GDT_Byte, NULL);
    unsigned char pixels[64 * 64];
    for (int i = 0; i < 64 * 64; i++) pixels[i] = i % 64 * 2 + i / 64;
    MUST(GDALRasterIO(GDALGetRasterBand(made, 1), GF_Write, 0, 0, 64, 64, pixels, 64, 64, GDT_Byte,
                      0, 0) == CE_None);
    OGRSpatialReferenceH crs = OSRNewSpatialReference(NULL);
    MUST(OSRImportFromEPSG(crs, 32631) == OGRERR_NONE);
    double place[6] = {500000, 10, 0, 4000000, 0, -10};
    GDALSetSpatialRef(made, crs);
    GDALSetGeoTransform(made, place);
    GDALDriverH driver = GDALGetDriverByName("JP2OpenJPEG");
    MUST(driver);
    GDALDatasetH copy = GDALCreateCopy(driver, "map.jp2", made, 0, NULL, NULL, NULL);
    MUST(copy);
    GDALClose(copy);
    GDALDatasetH found = GDALOpen("map.jp2", GA_ReadOnly);
    MUST(found && CPLFindFile("gdal", "gdalvrt.xsd"));
    printf("%s, %s, checksum %d\n", GDALGetDriverLongName(GDALGetDatasetDriver(found)),
           OSRGetName(GDALGetSpatialRef(found)),
           GDALChecksumImage(GDALGetRasterBand(found, 1), 0, 0, 64, 64));
    GDALClose(found);
}
