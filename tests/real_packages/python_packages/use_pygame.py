import array
import os

import pygame
from samples import RATE, RED, pitch, write_tone

os.environ["SDL_AUDIODRIVER"] = "dummy"
write_tone("tone.wav")
pygame.mixer.init(RATE // 2, channels=1)
heard = array.array("h", pygame.mixer.Sound("tone.wav").get_raw())
assert abs(pitch(heard, RATE // 2) - 440) < 5

screen = pygame.display.set_mode((64, 32))
assert pygame.display.get_driver() == "x11"
screen.fill("red")
pygame.display.flip()
assert screen.get_at((1, 1))[:3] == RED
