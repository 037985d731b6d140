"""The pickles and exported torch programs that a release saved still load, and give the same."""

import ast
import shutil

import pytest
from support import demo_ops
from support.libraries import Recipes
from support.releases import Release

pytestmark = [pytest.mark.packaging, pytest.mark.torch]

RELEASES = ["b303ad3"]
# As the manual has it, the process that loads a program first loads the same ops.
OPS = """
import pickle, sys, torch, extdeps
mkl, demo = extdeps.load("mkl"), extdeps.load("demo")
own = extdeps.compile_custom_ops(sys.argv[1])  # its kernel includes a header beside it

def squared(x):
    loop = "for (int i = 0; i < in0->num; i++) "
    return extdeps.code(
        x.shape, x.dtype, [x],
        cpu_src=loop + "out_p[i] = in0_p[i] * in0_p[i];",
        cpu_grad_src=[loop + "out_p[i] = 2 * in0_p[i] * dout_p[i];"],
    )

squared(torch.ones(2, 2))
"""
SAVE = """
def into(x):
    z = torch.zeros(2, 2)
    mkl.matmul(x, x, out=z)
    return z + 1

FORWARDS = {
    "shipped": lambda x: mkl.matmul(x, x),
    "recipe": lambda x: demo.add(x),
    "own": lambda x: own.scale(x, 3.0),
    "inline": squared,
    "out": into,
    "dynamic": lambda x: squared(own.scale(mkl.matmul(x, torch.ones(2, 2)))),
}
for name, forward in FORWARDS.items():
    module = type("Model", (torch.nn.Module,), {"forward": lambda self, x: forward(x)})()
    shapes = ({0: torch.export.Dim("rows", max=1000)},) if name == "dynamic" else None
    program = torch.export.export(module, (torch.ones(2, 2),), dynamic_shapes=shapes)
    assert "extdeps" in str(program.graph)
    torch.export.save(program, f"{name}.pt2")
with open("ops.pickle", "wb") as file:
    pickle.dump([mkl, mkl.matmul, demo.add, own, own.scale, extdeps.code], file)
"""
RUN_PROGRAMS = """
results = {}
for name in ("shipped", "recipe", "own", "inline", "out", "dynamic"):
    x = torch.tensor([[1.0, 2], [3, 4], [5, 6]][: 3 if name == "dynamic" else 2])
    y = torch.export.load(f"{name}.pt2").module()(x.requires_grad_(name not in ("recipe", "out")))
    results[name] = y.tolist()
    if x.requires_grad:
        results[f"{name}'"] = torch.autograd.grad(y.sum(), x)[0].tolist()
print(results)
"""
RESULTS = {
    "shipped": [[7, 10], [15, 22]],
    "shipped'": [[7, 11], [9, 13]],
    "recipe": [[43, 44], [45, 46]],
    "own": [[3, 6], [9, 12]],
    "own'": [[3, 3], [3, 3]],
    "inline": [[1, 4], [9, 16]],
    "inline'": [[2, 4], [6, 8]],
    "out": [[8, 11], [16, 23]],
    "dynamic": [[36, 36], [196, 196], [484, 484]],
    "dynamic'": [[48, 48], [112, 112], [176, 176]],
}
RUN_PICKLES = """
import pickle, numpy
mkl, matmul, add, own, scale, code = pickle.load(open("ops.pickle", "rb"))
x = numpy.array([[2]], "f4")
results = mkl.matmul(x, x), matmul(x, x), add(x), own.scale(x, 3), scale(x, 5)
print([y.item() for y in (*results, code((1,), "int32", cpu_src="@out(0) = 7;"))])
"""


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    made = Release(request.param, tmp_path_factory)
    recipes = Recipes(made.folder / "recipes")
    recipes.write(files=demo_ops.FILES)
    made.settings["EXTDEPS_RECIPES"] = recipes.folder
    own = shutil.copytree(made.source / "tests/api/ops", made.folder / "own")
    printed = made.run("-c", OPS + SAVE + RUN_PROGRAMS, own, **made.old)
    assert ast.literal_eval(printed) == RESULTS
    shutil.rmtree(own)
    shutil.rmtree(recipes.archives)
    made.settings["EXTDEPS_OFFLINE"] = 1
    return made


def test_its_exported_programs(release):
    printed = release.run("-c", OPS + RUN_PROGRAMS, release.source / "tests/api/ops")
    assert ast.literal_eval(printed) == RESULTS


def test_its_pickles(release):
    assert ast.literal_eval(release.run("-c", RUN_PICKLES)) == [4, 4, 44, 6, 10, 7]
