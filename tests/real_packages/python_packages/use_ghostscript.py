from pathlib import Path

import ghostscript
from PIL import Image
from samples import check_flag

Path("flag.ps").write_text(
    "1 0 0 setrgbcolor 0 0 32 32 rectfill 0 0 1 setrgbcolor 32 0 32 32 rectfill showpage"
)
ghostscript.Ghostscript(
    "gs", "-q", "-sDEVICE=png16m", "-g64x32", "-o", "flag.png", "flag.ps"
).exit()
check_flag(Image.open("flag.png"))
