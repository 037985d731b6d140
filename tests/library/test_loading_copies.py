"""Which file a process really loads. Each case needs a process of its own."""

import textwrap

import pytest
from support.children import run_python
from support.libraries import (
    detection,
    header_text,
    library_files,
    shared_object,
    source_text,
    write_tree,
)

import extdeps

LOAD = """
    import ctypes, os
    for word in sys.argv[1:]:
        try:
            if word.startswith("/"):
                ctypes.CDLL(word)
            else:
                library = extdeps.load(word).library
                print(library.origin, library.cdll.demo_answer())
        except extdeps.LoadError as error:
            print(error)
"""


@pytest.fixture
def other(tmp_path):
    """Another libdemo.so.1."""
    return write_tree(tmp_path / "other", library_files(version="0.9", answer=7)) / "lib"


def test_ld_library_path_does_not_replace_the_chosen_copy(recipes, other):
    recipes.write(smoke="#include <demo.h>\nint main() { return demo_answer() != 42; }")
    assert run_python(LOAD, "demo", env={"LD_LIBRARY_PATH": other}) == "download 42"


def test_a_copy_in_use_is_taken_if_it_fits_and_else_both_are_named(recipes, other):
    recipes.write(detect=detection())
    stored = extdeps.install("demo").libraries[0]
    fitting, conflict = run_python(LOAD, other / "libdemo.so", "demo", "demo==1.0").split("\n", 1)
    assert fitting == "system 7"
    assert f"cannot load {stored}" in conflict
    assert f"already holds another libdemo.so.1, {other}/libdemo.so" in conflict


def test_two_versions_with_one_soname_are_refused_and_the_first_lives_on(recipes):
    old = recipes.variant(version="0.9", files=library_files(answer=7))
    recipes.write(variants=[recipes.variant(), old])
    first, refusal, _, again = run_python(LOAD, "demo==0.9", "demo==1.0", "demo==0.9").split("\n")
    assert first == again == "download 7"
    assert "demo-1.0-" in refusal and "demo-0.9-" in refusal


def test_a_sibling_that_is_opened_late_is_the_chosen_one(recipes, tmp_path):
    opens_late = """
        #include <dlfcn.h>
        extern "C" int demo_answer() {
            return ((int (*)())dlsym(dlopen("libpart.so.1", RTLD_NOW), "part_answer"))();
        }
    """
    files = {
        **library_files("part", answer=42),
        "include/demo.h": header_text(),
        "lib/libdemo.so.1": shared_object(opens_late, "libdemo.so.1", "-ldl", "-lc"),
    }
    provides = {"headers": ["demo.h"], "libraries": ["demo"], "companions": ["part", "absent"]}
    recipes.write(variants=[recipes.variant(files=files)], provides=provides)
    decoy = write_tree(tmp_path / "decoy", library_files("part", answer=0))
    assert run_python(LOAD, "demo", env={"LD_LIBRARY_PATH": decoy / "lib"}) == "download 42"


@pytest.mark.parametrize(
    ("version", "remedy"), [("GLIBCXX_3.4.99", "libstdcxx-ng"), ("BASE_2", "too old")]
)
def test_an_older_runtime_in_the_process_is_named(version, remedy, recipes, tmp_path):
    """A process must have only one libomp, so that gets no private name."""

    def runtime(node):
        script = (("map", f"{node} {{ base_answer; }};"),)
        flag = "-Wl,--version-script=map"
        return shared_object(source_text("base"), "libomp.so", flag, beside=script)

    source = 'extern "C" int base_answer(); extern "C" int demo_answer() { return base_answer(); }'
    new = (("libomp.so", runtime(version)),)
    files = {
        "include/demo.h": header_text(),
        "lib/libomp.so": runtime(version),
        "lib/libdemo.so": shared_object(
            source, "libdemo.so", "libomp.so", "-Wl,-rpath,$ORIGIN", beside=new
        ),
    }
    recipes.write(variants=[recipes.variant(files=files)])
    old = write_tree(tmp_path, {"libomp.so": runtime("OLD")}) / "libomp.so"
    message = run_python(LOAD, old, "demo")
    assert f"{old}: version `{version}' not found" in message
    assert "lib/libdemo.so" in message and remedy in message
    assert run_python(LOAD, "demo") == "download 42"


def test_a_warm_load_of_a_found_copy_is_light(recipes, other, monkeypatch):
    recipes.write(detect=detection())
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(other.parent))
    extdeps.install("demo")
    code = """
        extdeps.load("demo")
        print({"click", "rich", "requests", "subprocess", "rattler", "numpy"} & set(sys.modules))
    """
    assert run_python(code) == "set()"


def test_a_found_copy_gets_the_same_entry_from_a_process_that_has_it_loaded(recipes, tmp_path):
    """It comes with its own libz, and the system has another."""
    bundled = shared_object('extern "C" int zlibCompileFlags() { return 42; }', "libz.so.1")
    source = 'extern "C" int zlibCompileFlags();' + source_text("demo", "zlibCompileFlags()")
    flags = "-L.", "-lz", "-Wl,-rpath,$ORIGIN"
    data = shared_object(source, "libdemo.so.1", *flags, beside=(("libz.so", bundled),))
    files = {**library_files(), "lib/libdemo.so.1": data, "lib/libz.so.1": bundled}
    env = {"EXTDEPS_DEMO_ROOT": (prefix := write_tree(tmp_path / "prefix", files))}
    recipes.write()
    program = "import zlib\n" + textwrap.dedent(LOAD)
    run_python(program, prefix / "lib/libdemo.so.1", "demo", env=env)
    assert run_python(program, "demo", env=env) == "override 42"
