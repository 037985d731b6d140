import pyvips
from PIL import Image
from samples import check_flag, flag

flag().save("flag.png")
for suffix in ("jpg", "webp", "tif"):
    pyvips.Image.new_from_file("flag.png").resize(2).write_to_file(f"large.{suffix}")
    check_flag(Image.open(f"large.{suffix}"), (128, 64))
assert pyvips.Image.text("Hello", dpi=200).max() == 255
