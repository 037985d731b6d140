import io

import numpy
import turbojpeg
from PIL import Image
from samples import BLUE, check_flag, flag, is_near

codec = turbojpeg.TurboJPEG()
data = codec.encode(numpy.asarray(flag()), pixel_format=turbojpeg.TJPF_RGB)
check_flag(Image.open(io.BytesIO(data)))
assert is_near(codec.decode(data, turbojpeg.TJPF_RGB)[16, 48], BLUE)
