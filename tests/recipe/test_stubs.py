"""A recipe's stubs, and build steps that all its variants share."""

import pytest
from support.children import run_cli
from support.libraries import header_text, shared_object, source_text, write_tree

import extdeps

PROVIDES = {"headers": ["demo.h"], "stubs": ["demo"]}
MAKE_STUB = 'mkdir -p lib/stubs; $CXX -shared demo.cc -Wl,-soname,libdemo.so.1 -o "$0"'
SMOKE = "#include <demo.h>\nint main() { return sizeof(demo_answer()) == sizeof(int) ? 0 : 1; }"


def test_a_stub_that_shared_steps_make_is_linked_and_never_loaded(recipes, tmp_path):
    files = {"include/demo.h": header_text(), "demo.cc": source_text()}
    variants = [recipes.variant(files=files, when={"cuda": "13"})]
    steps = [{"run": ["sh", "-ec", MAKE_STUB, "lib/stubs/libdemo.so"]}]
    recipes.write("demo", variants, SMOKE, provides=PROVIDES, build=steps)
    write_tree(tmp_path, {"main.cc": "#include <demo.h>\nint main() { return demo_answer(); }"})
    script = "g++ main.cc -ldemo -o main && ./main"
    env = {"EXTDEPS_CUDA": "13", "use_nvcc": "0"}
    result = run_cli("run", "--with", "demo", "--", "sh", "-c", script, cwd=tmp_path, env=env)
    assert "./main: error while loading shared libraries: libdemo.so.1" in result.stderr


def test_a_found_copy_must_have_the_stubs(recipes, tmp_path, monkeypatch):
    recipes.write("demo", [], SMOKE, provides=PROVIDES)
    root = write_tree(tmp_path / "copy", {"include/demo.h": header_text()})
    monkeypatch.setenv("EXTDEPS_DEMO_ROOT", str(root))
    with pytest.raises(extdeps.SettingsError, match=r"but not stubs/libdemo\.so"):
        extdeps.install("demo")
    write_tree(root, {"lib64/stubs/libdemo.so": shared_object(source_text(), "libdemo.so.1")})
    assert extdeps.load("demo").library.libraries == []
