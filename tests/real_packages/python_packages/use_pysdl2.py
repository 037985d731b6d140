import sdl2
import sdl2.ext
from PIL import Image
from samples import BLUE, RED, check_flag

sdl2.ext.init()
assert sdl2.SDL_GetCurrentVideoDriver() == b"x11"
window = sdl2.ext.Window("flag", (64, 32))
window.show()
sdl2.ext.fill(surface := window.get_surface(), BLUE)
sdl2.ext.fill(surface, RED, (0, 0, 32, 32))
window.refresh()
sdl2.SDL_SaveBMP(surface, b"flag.bmp")
check_flag(Image.open("flag.bmp"))
