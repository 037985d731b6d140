"""What `build --dest` writes, in the hands of a package's users."""

import json
import os
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from support import demo_ops
from support.children import finish, run_cli, run_python, start
from support.libraries import Recipes, shared_object, source_text, write_tree

import extdeps

pytestmark = pytest.mark.packaging

PACKAGE = """
import pathlib, numpy, extdeps
here = pathlib.Path(__file__).parent
extdeps.add_base_store(here / "built")
lock = here / "extdeps.lock"

def load_ops():
    return extdeps.compile_custom_ops([here / "ops"], needs=["demo"], lock=lock)

def answers(dtype="i4"):
    ops = load_ops()
    inline = extdeps.code([1], dtype, [], cpu_header="#include <demo.h>", needs=["demo"], lock=lock,
                          cpu_src="@out(0) = demo_answer(); // " + __name__)
    bound = extdeps.bind("demo", lock=lock)
    return [int(ops.demo_add(numpy.zeros(1, dtype))[0]), int(inline[0]), bound.demo_answer()]
"""
HEADER = '#ifdef __cplusplus\nextern "C"\n#endif\nint demo_answer(void);\n'
FLAGGED = "@out(0) = 1;\n#ifdef TWO\n@out(0) = 2;\n#endif\n"
BARE = {"PATH": "/nowhere", "EXTDEPS_OFFLINE": 1}


def variant(recipes, version):
    library = shared_object(source_text(answer=version), f"libdemo.so.{version}")
    files = {"include/demo.h": HEADER, f"lib/libdemo.so.{version}": library}
    return recipes.variant(version=f"{version}.0", files=files)


def release_in(folder):
    """A copy of extdeps, which has the demo recipe among its own."""
    shutil.copytree(Path(extdeps.__file__).parent, folder / "extdeps")
    shutil.copytree(Path(extdeps.__file__).parents[1] / "recipes", folder / "recipes")
    return folder


def python(code, *folders, **settings):
    path = os.pathsep.join(map(str, folders))
    return finish(start([sys.executable, "-P", "-c", code], {"PYTHONPATH": path, **settings}))


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """`site` has the packages `one` and `two`, which pin those versions of one of our recipes."""
    folder = tmp_path_factory.mktemp("published")
    release, recipes = release_in(folder / "release"), Recipes(folder / "recipes")
    recipe = recipes.write(variants=[variant(recipes, 1), variant(recipes, 2)])
    shutil.copytree(recipe, release / "recipes/demo")
    for name, spec in (("one", "demo"), ("two", "demo==2.0")):
        files = {f"{name}/{path}": text for path, text in demo_ops.FILES.items()}
        source = f"{name}/ops/demo_add_op.cc"
        files[source] = files[source].replace("<demo.h>", '"../include/above.h"')
        files[f"{name}/include/above.h"] = "#include <demo.h>"
        table = f'[tool.extdeps]\nlibraries = ["{spec}"]\nplatforms = ["{os.uname().machine}"]\n'
        project = write_tree(
            folder / name, files | {f"{name}/__init__.py": PACKAGE, "pyproject.toml": table}
        )
        steps = f"""python -P -m extdeps lock && cp extdeps.lock {name}
            EXTDEPS_RECORD=kernels.json python -c 'import {name}; {name}.answers()'
            python -P -m extdeps build kernels.json --dest {name}/built"""
        settings = {"EXTDEPS_HOME": folder / "store", "PYTHONPATH": release}
        settings["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        built = finish(start(["sh", "-ec", steps], settings, cwd=project))
        assert built.returncode == 0, built.stderr
        # As a wheel does, it loses the files' modes and times.
        shutil.copytree(project / name, folder / "site" / name, copy_function=shutil.copyfile)
    return folder


def test_it_holds_no_library_no_link_and_no_path_of_this_machine(published):
    paths = [*(published / "one/one/built").rglob("*")]
    assert not any(path.is_symlink() or path.name.startswith(("libdemo.", ".")) for path in paths)
    assert not any(path.name.endswith((".so", ".o")) for path in paths)
    compiled = (path for path in paths if path.is_file() and "recipes-v1" not in path.parts)
    for content in (path.read_bytes() for path in compiled):
        assert os.fsencode(published) not in content and b"/usr/" not in content


USE_BOTH = "import one, two; print(one.answers(), two.answers(), one.answers())"
BOTH = "[1, 1, 1] [2, 2, 2] [1, 1, 1]\n"


@pytest.mark.parametrize("has_compiler", [False, True])
def test_two_packages_with_different_pins_compile_nothing(published, store, compiler, has_compiler):
    settings = {} if has_compiler else {**BARE, "CXX": None, "LDFLAGS": "-L/elsewhere"}
    result = python(USE_BOTH, published / "release", published / "site", **settings)
    assert (result.stdout, result.stderr) == (BOTH, "")
    assert compiler.calls == [] and not (store / "builds-v1").exists()
    receipts = [json.loads(path.read_text()) for path in store.glob("libraries-v2/*/receipt.json")]
    assert [receipt["smoke"]["result"] for receipt in receipts] == ["ran", "ran"]


def test_an_unpickled_op_needs_no_compiler_though_its_package_is_not_imported(published):
    folders = published / "release", published / "site"
    dump = "import one, pickle; print(pickle.dumps(one.load_ops().demo_add))"
    code = f"import pickle, numpy; op = pickle.loads({python(dump, *folders).stdout})"
    code += "; print(op(numpy.ones(1, 'i4')))"
    assert python(code, *folders, **BARE).stdout == "[2]\n"


def test_a_header_that_has_come_to_hide_another_is_not_passed_over(published, tmp_path):
    site = shutil.copytree(published / "site", tmp_path / "site")
    write_tree(site, {"one/ops/op.h": "#error ours"})
    result = python("import one; one.answers()", published / "release", site, **BARE)
    assert "one/ops/op.h has appeared" in result.stderr


def test_a_kernel_that_was_not_recorded_is_compiled(published, store):
    result = python(
        "import one; print(one.answers('f8'))", published / "release", published / "site"
    )
    assert result.stdout == "[1, 1, 1]\n", result.stderr
    assert sorted(path.name.partition("-")[0] for path in store.glob("builds-v1/*")) == [
        "code",
        "demo_add",
    ]


@pytest.fixture
def later_release(published, tmp_path):
    """Its C++ differs, and its recipe has only another version."""
    release, recipes = release_in(tmp_path / "later"), Recipes(tmp_path / "later-recipes")
    shutil.copytree(recipes.write(variants=[variant(recipes, 3)]), release / "recipes/demo")
    for name in ("__init__.py", "include/op.h", "ops/builtin/code_op.cc"):
        with open(release / "extdeps" / name, "a") as file:
            file.write("\n\n")
    return release


def test_they_outlive_our_releases(published, later_release, store, compiler):
    for settings in ({**BARE, "CXX": None}, {}):
        result = python(USE_BOTH, later_release, published / "site", **settings)
        assert (result.stdout, result.stderr) == (BOTH, "")
    assert compiler.calls == []


def test_a_new_kernel_is_never_added_to_another_releases_ops(published, later_release):
    def attempt():
        return python("import one; print(one.answers('f8'))", later_release, published / "site")

    for _ in ("inline code", "the op"):
        assert "Start the program again" in attempt().stderr
    assert attempt().stdout == "[1, 1, 1]\n"


def test_a_lock_file_alone_keeps_its_version_when_our_default_moves(published, tmp_path):
    release, recipes = release_in(tmp_path / "later"), Recipes(tmp_path / "later-recipes")
    first = tomllib.loads((published / "recipes/demo/recipe.toml").read_text())["variant"][0]
    first["links"] = [{"path": "lib/new", "target": "include"}]
    shutil.copytree(recipes.write(variants=[variant(recipes, 3), first]), release / "recipes/demo")
    lock = shutil.copy(published / "one/extdeps.lock", tmp_path)
    neighbour = shutil.copytree(published / "site/two/built", tmp_path / "another")
    (neighbour / "recipes-v1/demo/recipe.toml").write_text("it is not for this lock file")
    code = f"import extdeps; print(extdeps.load('demo', lock={lock!r}).library.version)"
    result = python(code, release)
    assert result.stdout == "1.0\n", result.stderr


def test_what_other_machines_could_not_use_is_refused(recipes, tmp_path, store):
    recipes.write()
    folder = write_tree(tmp_path, demo_ops.FILES) / "ops"
    build = "build", folder, "--needs", "demo", "--dest"
    assert "is a store that is in use" in run_cli(*build, store).stderr
    assert "glibc 2.28 and later" in run_cli(*build, tmp_path / "out", "--glibc", "2.17").stderr
    assert run_cli("build", folder, "--glibc", "2.28").returncode == 2
    result = run_cli(*build, tmp_path / "out", "--extra-flags", "-I/opt/mine")
    assert "it is built with -I/opt/mine" in result.stderr and not (tmp_path / "out").exists()


def test_flags_that_it_was_built_with_do_not_reach_the_maintainers_own_runs(tmp_path):
    code = f"print(extdeps.code([1], 'int32', cpu_src={FLAGGED!r})[0])"
    record = tmp_path / "kernels.json"
    assert run_python(code, env={"EXTDEPS_RECORD": record}) == "1"
    building = {"EXTDEPS_HOME": tmp_path / "maintainer", "CXXFLAGS": "-DTWO"}
    assert run_cli("build", record, "--dest", tmp_path / "built", env=building).returncode == 0
    assert (
        run_python(
            code,
            env={"EXTDEPS_BASE_STORES": tmp_path / "maintainer", "EXTDEPS_HOME": tmp_path / "0"},
        )
        == "1"
    )
    assert (
        run_python(
            code, env={"EXTDEPS_BASE_STORES": tmp_path / "built", "EXTDEPS_HOME": tmp_path / "1"}
        )
        == "2"
    )


@pytest.mark.torch
def test_the_handler_for_jax_comes_along_if_it_was_used(tmp_path):
    code = """
        import jax
        double = lambda x: extdeps.code(x.shape, x.dtype, [x], cpu_src="@out(0) = 2 * @in0(0);")
        print(jax.jit(double)(jax.numpy.ones(1)))"""
    record, built = tmp_path / "kernels.json", tmp_path / "built"
    assert run_python(code, env={"EXTDEPS_RECORD": record}) == "[2.]"
    assert run_cli("build", record, "--dest", built).returncode == 0
    users = {"EXTDEPS_HOME": tmp_path / "users", "EXTDEPS_BASE_STORES": built, **BARE}
    assert run_python(code, env=users) == "[2.]"


CUDA_CODE = """
    import numpy
    from extdeps.build.loading import open_kernel
    from extdeps.runtime import provider
    built, build = [], provider.OpBuilder.kernel
    provider.OpBuilder.kernel = lambda *a: built.append((a[2], *build(*a))) or built[-1][1:]
    header = "#include <assert.h>\\n__global__ void fill(float* out) { assert(out); *out = 1; }"
    extdeps.code([1], "float32", [], cpu_src="@out(0) = 1;", cuda_header=header,
                 cuda_src="fill<<<1, 1>>>(out0_p);", lock=sys.argv[1])
    op_library, _, kernel = next(item for item in built if item[2].manifest.cuda_archs)
    print(kernel.manifest.cuda_archs, bool(open_kernel(kernel, op_library).extdeps_kernel))"""


@pytest.mark.cuda
def test_cuda_kernels_come_for_the_architectures_that_are_named(tmp_path, store):
    table = f'libraries = ["cuda", "nvcc"]\ncuda = ["13"]\nplatforms = ["{os.uname().machine}"]'
    project = write_tree(tmp_path / "project", {"pyproject.toml": f"[tool.extdeps]\n{table}"})
    settings = {"EXTDEPS_COMPILE_ALL": 1, "EXTDEPS_CUDA_ARCHS": "80;90", "EXTDEPS_RECORD": "k.json"}
    for words in (["lock"], ["install"]):
        assert run_cli(*words, cwd=project).returncode == 0
    assert run_python(CUDA_CODE, project, env=settings, cwd=project) == "('80', '90') True"
    result = run_cli("build", "k.json", "--dest", "built", env=settings, cwd=project)
    assert result.returncode == 0, result.stderr
    assert not any(os.fsencode(tmp_path) in path.read_bytes() for path in project.rglob("*.code"))
    shutil.rmtree(store / "builds-v1")
    users = {"EXTDEPS_COMPILE_ALL": 1, "EXTDEPS_BASE_STORES": project / "built", **BARE}
    assert run_python(CUDA_CODE, project / "built", env=users) == "('80', '90') True"
