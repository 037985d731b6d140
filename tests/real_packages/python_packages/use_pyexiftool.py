import exiftool
from PIL import ExifTags, Image
from samples import flag

flag().save("flag.jpg")
with exiftool.ExifToolHelper() as tool:
    tool.set_tags("flag.jpg", {"Artist": "Ada"})
    assert tool.get_metadata("flag.jpg")[0]["File:ImageWidth"] == 64
assert Image.open("flag.jpg").getexif()[ExifTags.Base.Artist] == "Ada"
