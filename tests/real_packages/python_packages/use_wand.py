import wand.image
from PIL import Image
from samples import check_flag, flag

flag().rotate(180).save("turned.png")
with wand.image.Image(filename="turned.png") as image:
    image.flop()
    image.resize(128, 64)
    image.save(filename="flag.jpg")
check_flag(Image.open("flag.jpg"), (128, 64))
