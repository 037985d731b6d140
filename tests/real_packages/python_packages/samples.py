"""Inputs and checks that several cases share."""

import array
import math
import wave
from itertools import pairwise

RATE = 48000
RED, BLUE = (255, 0, 0), (0, 0, 255)


def tone(hertz=440):
    """One second of 16-bit samples."""
    return array.array(
        "h", (int(12000 * math.sin(math.tau * hertz * i / RATE)) for i in range(RATE))
    )


def write_tone(path):
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(tone())


def pitch(samples, rate=RATE):
    """In hertz. The ends are left out, since codecs pad them."""
    middle = samples[len(samples) // 4 : -len(samples) // 4]
    return sum(a < 0 <= b for a, b in pairwise(middle)) * rate / len(middle)


def flag():
    """A picture of 64 by 32 pixels: red on the left, and blue on the right."""
    from PIL import Image

    image = Image.new("RGB", (64, 32), BLUE)
    image.paste(RED, (0, 0, 32, 32))
    return image


def is_near(colour, wanted):
    return all(abs(int(a) - b) < 12 for a, b in zip(colour[:3], wanted, strict=True))


def check_flag(image, size=(64, 32)):
    assert image.size == size, image.size
    left, right = (image.convert("RGB").getpixel((size[0] * i // 4, size[1] // 2)) for i in (1, 3))
    assert is_near(left, RED) and is_near(right, BLUE), (left, right)
