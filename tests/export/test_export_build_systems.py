"""Builds with the real pkg-config, make and CMake."""

import pytest
from export_support import ODD_NAME, ODD_TEXT, OUTPUT, attempt, greet, shell, write_upper
from support.children import read_only
from support.libraries import write_tree

pytestmark = pytest.mark.tools

PROJECT = """cmake_minimum_required(VERSION 3.18)
project(user CXX)
find_package(extdeps REQUIRED COMPONENTS {name} OPTIONAL_COMPONENTS absent)
message(STATUS "found ${{extdeps_{name}_VERSION}} ${{extdeps_absent_FOUND}}")
add_executable(main main.cc)
target_link_libraries(main PRIVATE extdeps::{name})
install(TARGETS main)
"""
MAKEFILE = "main: main.cc\n\tg++ main.cc $(shell pkg-config --cflags --libs extdeps-{name}) -o $@\n"
BUILDS = {
    "pkg-config": "make -s >&2; ./main",
    # The second build reads the dependencies that the first one wrote.
    "cmake": """{ cmake -B out; cmake --build out; cmake --build out
        cmake --install out --prefix installed; } >&2; installed/bin/main""",
}


@pytest.fixture(params=BUILDS)
def build(request, work):
    def run(name="demo", **options):
        texts = {"CMakeLists.txt": PROJECT, "Makefile": MAKEFILE}
        write_tree(work, {file: text.format(name=name) for file, text in texts.items()})
        script = f'lines=$(extdeps env {name}); eval "$lines"; {BUILDS[request.param]}'
        return shell(script, **options)

    return run


@pytest.mark.parametrize("name", ["a,b", "a b"])
def test_a_library_brings_what_it_needs(recipes, build, tmp_path, name):
    write_upper(recipes)
    assert build("upper", env={"EXTDEPS_HOME": tmp_path / name}) == OUTPUT


def test_a_recipes_linker_flags_keep_their_spaces(recipes, build, tmp_path):
    ldflags = ["-Wl,-O1", f"-Wl,-Map={tmp_path}/link map"]
    recipes.write(provides={"headers": ["demo.h"], "libraries": ["demo"], "ldflags": ldflags})
    assert build() == OUTPUT
    assert (tmp_path / "link map").exists()


@pytest.mark.parametrize(
    ("name", "text"), [(ODD_NAME, ODD_TEXT), ("it's #1 {a} é", 'say "it\'s" #1 {a} @b@ ')]
)
def test_paths_and_recipe_text_stay_text(recipes, build, tmp_path, name, text):
    greet(recipes, text)
    assert build(env={"EXTDEPS_HOME": tmp_path / name}) == OUTPUT + text
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize("cache_is_writable", [True, False])
def test_a_moved_read_only_store(recipes, build, store, tmp_path, cache_is_writable):
    shell("extdeps env demo")
    moved = store.rename(tmp_path / "moved")
    env = {"EXTDEPS_HOME": moved, "TMPDIR": tmp_path}
    env["XDG_CACHE_HOME"] = tmp_path / "cache" if cache_is_writable else moved
    with read_only(moved):
        assert build(env=env, unprivileged=True) == OUTPUT


def test_pkg_config_knows_versions_and_needs(recipes, store):
    write_upper(recipes)
    shown = shell("""eval "$(extdeps env upper)"
        for option in modversion print-requires variable=prefix validate
        do pkg-config --$option extdeps-upper; done""")
    (root,) = store.glob("libraries-v2/upper-*/root")
    assert shown.splitlines() == ["2.5", "extdeps-demo = 1.0", str(root)]


def test_cmake_names_a_missing_component_and_finds_it_once_exported(recipes, work):
    recipes.write("other")
    write_tree(work, {"CMakeLists.txt": PROJECT.format(name="demo")})
    result = attempt('eval "$(extdeps env other)"; cmake -B out')
    assert result.returncode != 0
    assert "The library demo is not exported" in result.stderr
    assert "extdeps env demo" in " ".join(result.stderr.split())

    both = 'eval "$(extdeps env demo)"; eval "$(extdeps env other)"'
    shown = shell(f"{both}; cmake -B out; cmake --build out; out/main")
    assert "found 1.0 FALSE" in shown and shown.endswith(OUTPUT)


def test_cmake_refuses_two_copies_of_one_library(recipes, work):
    write_upper(recipes)
    recipes.write(variants=[recipes.variant(version=one) for one in ("2.0", "1.0")])
    project = "project(user NONE)\nfind_package(extdeps REQUIRED COMPONENTS demo upper)\n"
    write_tree(work, {"CMakeLists.txt": project})
    result = attempt('eval "$(extdeps env upper)"; eval "$(extdeps env demo==1.0)"; cmake -B out')
    assert result.returncode != 0 and "Two copies of demo are exported" in result.stderr


def test_a_path_that_cmakes_makefiles_lose_is_pointed_out(recipes, tmp_path):
    result = attempt("extdeps env demo", env={"EXTDEPS_HOME": tmp_path / "a;b"})
    assert result.returncode == 0 and "CMake's makefiles cannot hold the ';'" in result.stderr


def test_onednn_through_both(work):
    source = "#include <dnnl.h>\nint main() { return dnnl_version()->major - DNNL_VERSION_MAJOR; }"
    texts = {"CMakeLists.txt": PROJECT, "Makefile": MAKEFILE}
    write_tree(work, {file: text.format(name="mkl") for file, text in texts.items()})
    write_tree(work, {"main.cc": source})
    script = "; ".join(['eval "$(extdeps env mkl)"', *BUILDS.values(), "echo both ran"])
    assert shell(script) == "both ran\n"
