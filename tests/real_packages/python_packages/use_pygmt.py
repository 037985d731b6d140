import pygmt

points = [[x, y, x + 2 * y] for x in range(0, 5, 2) for y in range(0, 5, 2)]
grid = pygmt.surface(points, region=[0, 4, 0, 4], spacing=1)
assert abs(grid.sel(x=1, y=3) - 7) < 0.01
