import numpy
import openslide
import tifffile
from samples import check_flag, flag

tifffile.imwrite("slide.tif", numpy.asarray(flag()), tile=(16, 16), compression="zlib")
with openslide.OpenSlide("slide.tif") as slide:
    assert slide.properties["openslide.vendor"] == "generic-tiff"
    check_flag(slide.read_region((16, 0), 0, (32, 32)), (32, 32))
