import ctypes

import glfw

assert glfw.init()
glfw.make_context_current(window := glfw.create_window(64, 32, "window", None, None))
assert glfw.get_framebuffer_size(window) == (64, 32)
GL_VIEWPORT, viewport = 0x0BA2, (ctypes.c_int * 4)()
ask = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_void_p)(glfw.get_proc_address("glGetIntegerv"))
ask(GL_VIEWPORT, viewport)
assert viewport[:] == [0, 0, 64, 32]
