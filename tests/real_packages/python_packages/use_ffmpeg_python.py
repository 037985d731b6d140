import ffmpeg
from samples import BLUE, is_near

ffmpeg.input("color=blue:size=64x32:duration=1", f="lavfi").output("blue.webm").run(quiet=True)
[stream] = ffmpeg.probe("blue.webm")["streams"]
assert (stream["codec_name"], stream["width"]) == ("vp9", 64)
pixels, _ = ffmpeg.input("blue.webm").output("-", f="rawvideo", pix_fmt="rgb24").run(quiet=True)
assert len(pixels) == 25 * 64 * 32 * 3
assert is_near(pixels, BLUE)
