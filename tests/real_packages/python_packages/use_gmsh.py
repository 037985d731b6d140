import gmsh

gmsh.initialize()
gmsh.model.occ.addBox(0, 0, 0, 1, 2, 3)
gmsh.model.occ.synchronize()
gmsh.model.mesh.generate(3)
tetrahedra, _ = gmsh.model.mesh.getElementsByType(4)
assert len(tetrahedra) > 20
assert abs(sum(gmsh.model.mesh.getElementQualities(tetrahedra, "volume")) - 6) < 1e-9
gmsh.finalize()
