import glymur
import numpy
from PIL import Image
from samples import check_flag, flag

glymur.Jp2k("flag.jp2", data=numpy.asarray(flag()), numres=3)
check_flag(Image.open("flag.jp2"))
check_flag(Image.fromarray(glymur.Jp2k("flag.jp2")[::2, ::2]), (32, 16))
