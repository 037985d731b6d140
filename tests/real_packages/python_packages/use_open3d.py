import open3d

box = open3d.geometry.TriangleMesh.create_box(1, 2, 3)
hull, _ = box.sample_points_uniformly(20000).compute_convex_hull()
assert 5.9 < hull.get_volume() <= 6.001
