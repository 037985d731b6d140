import glfw
from OpenGL import GL, GLU

# This comes first, since it needs no window, and so fails for PyOpenGL's own reasons.
same = [[float(row == column) for column in range(4)] for row in range(4)]
assert GLU.gluProject(0, 0, 0, same, same, (0, 0, 64, 32)) == (32, 16, 0.5)

assert glfw.init()
glfw.make_context_current(glfw.create_window(64, 32, "flag", None, None))
GL.glClearColor(0, 0, 1, 1)
GL.glClear(GL.GL_COLOR_BUFFER_BIT)
GLU.gluOrtho2D(0, 64, 0, 32)
GL.glColor3f(1, 0, 0)
GL.glRectf(0, 0, 32, 32)
pixels = [GL.glReadPixels(x, 16, 1, 1, GL.GL_RGB, GL.GL_UNSIGNED_BYTE) for x in (16, 48)]
assert pixels == [b"\xff\0\0", b"\0\0\xff"], pixels
