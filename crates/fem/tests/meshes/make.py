"""Writes the meshes in this folder with Gmsh itself (`pip install gmsh`)."""

import gmsh

gmsh.initialize()
gmsh.option.setNumber("General.Terminal", 0)
model, mesh = gmsh.model, gmsh.model.mesh


def save(name, version=4.1, **options):
    for key, value in {"MshFileVersion": version, "Binary": 0, **options}.items():
        gmsh.option.setNumber(f"Mesh.{key}", value)
    gmsh.write(f"{name}.msh")


def generate(dimension, nodes):
    for _, curve in model.getEntities(1):
        mesh.setTransfiniteCurve(curve, nodes)
    mesh.setTransfiniteAutomatic(recombine=False)
    mesh.generate(dimension)


# Two unit squares, with groups that overlap, and nodes numbered downwards in large steps.
model.occ.fragment(*([(2, model.occ.addRectangle(x, 0, 0, 1, 1))] for x in (0, 1)))
model.occ.synchronize()
left = [tag for _, tag in model.getEntitiesInBoundingBox(-0.1, -0.1, -0.1, 0.1, 1.1, 0.1, 1)]
model.addPhysicalGroup(1, left, name="hot wall")
model.addPhysicalGroup(1, left, tag=7)
model.addPhysicalGroup(2, [1], name="béton armé")
model.addPhysicalGroup(2, [1, 2], name="whole")
gmsh.option.setNumber("Mesh.MeshSizeMin", 0.5)
generate(2, 3)
tags = mesh.getNodes()[0]
mesh.renumberNodes(tags, [2_000_000 - 1009 * int(tag) for tag in tags])
for version in (2.2, 4.1):
    for binary in (0, 1):
        kind = ["text", "binary"][binary]
        save(f"squares-{version}-{kind}", version, Binary=binary, SaveParametric=1)
gmsh.option.setNumber("Mesh.SaveParametric", 0)
mesh.partition(2)
save("partitioned-2.2", 2.2)
save("partitioned-4.1")

# A quarter of a cylinder, in cells of order three with no inner nodes.
gmsh.clear()
model.occ.addCylinder(0, 0, 0, 0, 0, 1, 1, angle=1.5707963267948966)
model.occ.synchronize()
model.addPhysicalGroup(3, [1])
gmsh.option.setNumber("Mesh.SecondOrderIncomplete", 1)
gmsh.option.setNumber("Mesh.MeshSizeMin", 2)
for _, curve in model.getEntities(1):
    mesh.setTransfiniteCurve(curve, 2)
mesh.generate(3)
mesh.setOrder(3)
save("wedge", Binary=1)
