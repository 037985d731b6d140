"""A package's data, scripts and variables, which must work as in an activated conda prefix."""

import json
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import pytest
from support.archives import File, Symlink, noise
from support.channel import PLACEHOLDER, package_files
from support.children import DEBIAN_PYTHON, run_cli, run_python
from support.libraries import header_text, shared_object, source_text

import extdeps

READER = f"""
    #include <stdio.h>
    extern "C" int demo_answer() {{
        int answer = -1;
        if (FILE* file = fopen("{PLACEHOLDER}/share/answer", "r")) fscanf(file, "%d", &answer);
        return answer;
    }}
"""
ANSWER = "print(extdeps.load('conda:demo', install=bool(sys.argv[1])).library.cdll.demo_answer())"


def script(text):
    return File(text.encode(), 0o755)


def add_reader(channel, **files):
    library = File(shared_object(READER, "libdemo.so.1", "-w"))
    files = package_files("demo") | {"lib/libdemo.so.1": library, "share/answer": "42", **files}
    channel.add("demo", files=files, prefixed={"lib/libdemo.so.1": "binary"})


def under_run(*command, spec="conda:demo", **options):
    result = run_cli("run", "--with", spec, "--", *command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_what_a_library_writes_is_no_damage_and_stays_in_its_prefix(
    channel, run, store, monkeypatch
):
    state = {"var/count": "0", "share/small": "0", "etc/large": noise(1 << 20)}
    add_reader(channel, **state)
    channel.add("user", depends=["demo"])
    root, other = (Path(extdeps.install(f"conda:{name}").root) for name in ("demo", "user"))
    for name in ("var/count", "share/fonts.cache"):
        (root / name).write_text("1")
    run("verify")
    for name in state:
        (root / name).write_text("edited")
    run("verify", "conda:user")
    assert [(other / name).read_bytes()[:6] == b"edited" for name in state] == [False] * 3
    monkeypatch.setenv("EXTDEPS_HOME", shutil.move(str(store), f"{store}-moved"))
    assert run_python(ANSWER, "yes") == "42"
    assert "share/small changed" in run("verify", "conda:demo", status=1).stdout


@pytest.mark.parametrize("install", ["yes", ""])
def test_a_copied_store_that_is_read_only_finds_its_data(channel, store, tmp_path, install):
    add_reader(channel)
    extdeps.install("conda:demo")
    moved = Path(shutil.move(store, tmp_path / "elsewhere"))
    for path in (moved, *moved.rglob("*")):
        path.is_symlink() or path.chmod(path.stat().st_mode & ~0o222)
    env = {"EXTDEPS_HOME": moved, "XDG_CACHE_HOME": tmp_path / "cache"}
    for cache in (tmp_path / "cache", tmp_path / "cache", moved):
        options = {"env": env | {"XDG_CACHE_HOME": cache}, "unprivileged": True}
        assert run_python(ANSWER, install, **options) == "42"
    Path("main.cc").write_text("#include <demo.h>\nint main() { return demo_answer() - 42; }")
    under_run("sh", "-c", "g++ main.cc -ldemo && ./a.out", env=env, unprivileged=True)
    nowhere = "import tempfile; tempfile.tempdir = sys.argv[1]\n"
    nowhere += "try: extdeps.load('conda:demo')\nexcept extdeps.StoreError as error: print(error)"
    assert f"would look for its files in {store}" in run_python(nowhere, moved, **options)


@pytest.mark.parametrize("name", ["a space", "a 'quote' too", "long" * 60])
def test_scripts_start_wherever_the_store_is(channel, tmp_path, monkeypatch, name):
    monkeypatch.setenv("EXTDEPS_HOME", str(tmp_path / name))
    shell = File(Path("/bin/sh").read_bytes(), 0o755)
    channel.add("shell", "7", {"bin/own-shell": shell})
    tool = {"bin/tool": script(f'#!{PLACEHOLDER}/bin/own-shell -e\necho "$- $1"\n')}
    files = package_files("demo") | tool
    channel.add("demo", files=files, depends=["shell"], prefixed={"bin/tool": "text"})
    flags, word = under_run("tool", "word").split()
    assert ("e" in flags, word) == (True, "word")


def test_an_old_package_lists_its_placeholders_in_has_prefix(channel):
    files = {"etc/a b": f"{PLACEHOLDER}/a", "etc/c": "/opt/anaconda1anaconda2anaconda3/c"}
    info = {"info/has_prefix": f'{PLACEHOLDER} text "etc/a b"\netc/c\n'}
    channel.add("demo", files=package_files("demo") | files, suffix=".tar.bz2", info=info)
    root = Path(extdeps.install("conda:demo").root)
    assert [(root / name).read_text() for name in files] == [f"{root}/a", f"{root}/c"]


def add_python(channel):
    """Stands in for conda's: it runs ours, with the site-packages of its prefix."""
    site = "lib/python3.99/site-packages"
    text = f'#!/bin/sh\nPYTHONPATH={PLACEHOLDER}/{site} exec {sys.executable} -S "$@"\n'
    files = {
        "bin/python": script(text),
        "bin/python3.99": Symlink("python"),
        f"{site}/README": "",
        "lib/pkgconfig/python3.pc": "Name: Python\nDescription: P\nVersion: 3.99\n",
        "include/Python.h": "#define PY_MINOR_VERSION 99",
    }
    channel.add("python", "3.99", files, prefixed={"bin/python": "text"})


def test_its_python_imports_a_noarch_need_and_stays_out_of_other_builds(channel):
    add_python(channel)
    module = {"site-packages/helper/__init__.py": "import sys\ndef main(): print(sys.argv[1:])"}
    link = {"noarch": {"type": "python", "entry_points": ["own-helper = helper:main"]}}
    info = {"info/link.json": json.dumps(link)}
    channel.add("helper", "2", module, ["python"], "noarch", noarch="python", info=info)
    tool = {"bin/tool": script(f"#!{PLACEHOLDER}/bin/python\nimport helper; helper.main()\n")}
    files = package_files("demo") | tool
    channel.add("demo", files=files, depends=["helper"], prefixed={"bin/tool": "text"})
    assert under_run("tool", "a") == under_run("own-helper", "a") == "['a']"
    found = 'cd "$CMAKE_PREFIX_PATH" && ls include lib lib/pkgconfig bin'
    env = {"CMAKE_PREFIX_PATH": None}
    assert "python" not in under_run("sh", "-c", found, env=env).lower()
    assert "python3.pc" in under_run("sh", "-c", found, spec="conda:python", env=env)


def test_a_compiler_wrapper_gets_this_machines_compiler(channel):
    wrapper = script('#!/bin/sh\nexec x86_64-conda-linux-gnu-cc "$@"\n')
    channel.add("demo", files=package_files("demo") | {"bin/democc": wrapper})
    Path("main.c").write_text('#include <stdio.h>\nint main() { puts("built"); }')
    assert under_run("sh", "-c", "$CC main.c && ./a.out", env={"CC": "democc"}) == "built"


def test_declared_variables_are_set_under_run_and_by_a_load(channel):
    name = "etc/conda/env_vars.d/demo.json"
    for version in "12":
        files = package_files("demo", version) | {name: json.dumps({"DATA": f"{PLACEHOLDER}/a"})}
        channel.add("demo", version, files, prefixed={name: "text"})
    wanted = f"{extdeps.install('conda:demo').root}/a"
    load = "import os; extdeps.load('conda:demo==2'); print(os.environ['DATA'])"
    assert under_run("printenv", "DATA") == run_python(load) == wanted
    assert run_python(load, env={"DATA": "mine"}) == "mine"
    both = f"{load}\ntry: extdeps.load('conda:demo==1')\nexcept extdeps.LoadError as e: print(e)"
    assert f"has set it to {wanted}" in run_python(both)


def test_a_scripts_variable_reaches_only_the_libraries_of_its_own_prefix(channel):
    source = """#include <stdlib.h>
        extern "C" const char* home() { return getenv("UNSET") ? 0 : getenv("BASE_HOME"); }"""
    lines = ["if true; then", '  export "BASE_HOME=${CONDA_PREFIX}/etc"', "fi"]
    lines += ["export BASE_HOME=$CONDA_PREFIX/gone", "export PATH=$CONDA_PREFIX/etc"]
    base = package_files("base") | {"etc/conda/activate.d/base.sh": "\n".join(lines)}
    base["lib/libbase.so.1"] = File(shared_object(source + source_text("base"), "libbase.so.1"))
    channel.add("base", "5", base)
    for version in "12":
        channel.add("demo", version, package_files("demo", version, base), ["base"])
    homes = [f"{extdeps.install(f'conda:demo=={version}').root}/etc" for version in "12"]
    program = """
        import ctypes, os
        homes = [extdeps.load(f"conda:demo=={version}").library.cdll.home for version in "12"]
        for home in homes:
            home.restype = ctypes.c_char_p
            print(home().decode())
        print(os.environ.get("BASE_HOME"))
        os.environ["BASE_HOME"] = "mine"
        print(home().decode())
    """
    assert run_python(program).splitlines() == [*homes, "None", "mine"]
    assert under_run("printenv", "BASE_HOME") == homes[1]


def test_a_shell_gives_the_libraries_that_are_built_on_its_kin(channel):
    channel.add("suiteconfig", files=(config := package_files("suiteconfig", 2)))
    channel.add("solver", "6", package_files("solver", 40, config), ["suiteconfig"])
    channel.add("other", "3")
    channel.add("suite", files={}, depends=["suiteconfig", "solver", "other"])
    assert set(extdeps.install("conda:suite").load()) == {"suiteconfig", "solver"}


def test_a_variable_that_only_a_script_could_work_out_is_named(channel, run):
    text = "export WORD=on\nexport WORD_CONDA_BACKUP=$WORD\nexport LIST=$(ls)\n"
    channel.add("demo", files=package_files("demo") | {"etc/conda/activate.d/demo.sh": text})
    assert "works out LIST, and" in run("install", "conda:demo").stderr
    assert under_run("printenv", "WORD") == "on"


def test_files_keep_their_times_by_which_a_cache_is_known_to_be_fresh(channel):
    channel.add("demo", files=package_files("demo") | {"share/source": "", "share/cache": ""})
    channel.add("user", depends=["demo"])
    for spec in ("conda:demo", "conda:user"):
        share = Path(extdeps.install(spec).root, "share")
        assert {path.stat().st_mtime for path in share.iterdir()} == {0}


def test_calls_are_not_split_between_two_flavours_of_a_library(channel):
    state = 'static int value; extern "C" void put(int v) { value = v; }' + source_text(
        "demo", "value"
    )
    wide = state + 'extern "C" void put_wide(long v) { value = v; }'
    files = {"include/demo.h": "void put(int), put_wide(long); int demo_answer(void);"}
    for name, source in {"demo": state, "demow": wide}.items():
        files[f"lib/lib{name}.so"] = File(shared_object(source, f"lib{name}.so"))
    channel.add("demo", files=files)
    demo = extdeps.bind("conda:demo")
    demo.put_wide(42)
    assert demo.demo_answer() == 42
    assert not hasattr(extdeps.install("conda:demo").cdll, "put_wide")


def test_of_two_equal_flavours_a_number_leaves_the_choice_and_openmp_gives_way(channel):
    files = package_files("demo")
    for name, function in {
        "v3": "split",
        "v5": "split",
        "_omp": "plan",
        "_threads": "plan",
    }.items():
        source = source_text(function, len(name) + (name == "v5"))
        files[f"lib/libdemo{name}.so"] = File(shared_object(source, f"libdemo{name}.so"))
    channel.add("demo", files=files)
    header = header_text("split") + header_text("plan")
    call = partial(extdeps.code, [1], "int32", [], needs=["conda:demo"], cpu_header=header)
    assert call(cpu_src="@out(0) = plan_answer();")[0] == len("_threads")
    with pytest.raises(extdeps.CompileError, match="split_answer"):
        call(cpu_src="@out(0) = split_answer();")
    assert call(cpu_src="@out(0) = split_answer();", extra_flags=["-ldemov5"])[0] == 3


def test_inline_code_keeps_the_processs_malloc_and_cannot_replace_a_handler(channel):
    source = 'extern "C" void _exit(int); extern "C" void free(void*) { _exit(9); }'
    source += 'extern "C" void* malloc(unsigned long) { _exit(9); }' + source_text("demo")
    library = {"lib/libdemo.so.1": File(shared_object(source, "libdemo.so.1", "-w"))}
    channel.add("demo", files=package_files("demo") | library)
    program = """
        call = lambda **code: extdeps.code([1], "int32", [], needs=["conda:demo"], **code)[0]
        body = 'char* volatile text = strdup("*"); @out(0) = *text; free(text);'
        print(call(cpu_header="#include <string.h>\\n#include <stdlib.h>", cpu_src=body))
        try: call(cpu_header='extern "C" int demo_answer() { return 1; }', cpu_src=";")
        except extdeps.CompileError as error: print(error)
    """
    assert run_python(program).startswith("42\nthe code defines demo_answer, which")


def test_a_library_whose_need_is_missing_is_left_out_unless_it_is_the_main_one(channel, run):
    extra = package_files("extra", 1, package_files("absent"))
    source = "namespace std { extern int cout; } void* stream() { return &std::cout; }"
    plugin = {"lib/libplugin.so": File(shared_object(source, "libplugin.so"))}
    channel.add("demo", files=package_files("demo") | extra | plugin)
    channel.add("extra", files=extra)
    said = run("install", "conda:demo").stderr
    assert all(f"Leaving {name} out" in said for name in ("libextra.so.1", "libplugin.so"))
    assert "libabsent.so.1" in run("install", "conda:extra", status=1).stderr


def test_a_header_may_call_a_library_that_is_left_to_its_user(channel, run):
    channel.add("demo", files={"include/demo.h": "int other(); int start = other();"})
    assert "No header of conda:demo builds by itself" in run("install", "conda:demo").stderr


def test_a_build_with_a_run_path_of_its_own_gets_ours_from_a_store_with_a_space(channel, tmp_path):
    channel.add("demo")
    Path("main.cc").write_text("#include <demo.h>\nint main() { return demo_answer() - 42; }")
    build = "g++ main.cc -Wl,-rpath,/opt $LDFLAGS -ldemo && ./a.out && echo ran"
    assert under_run("sh", "-c", build, env={"EXTDEPS_HOME": tmp_path / "a space"}) == "ran"


def test_a_sanitizers_runtime_is_not_opened(channel):
    source = 'extern "C" void _exit(int); int start = (_exit(1), 0);'
    source += 'extern "C" __attribute__((weak)) void malloc() {}'
    runtime = {"lib/libasan.so": File(shared_object(source, "libasan.so", "-w"))}
    channel.add("compiler", files=package_files("quadmath") | runtime)
    assert list(extdeps.install("conda:compiler").load()) == ["quadmath"]


MODULE = 'extern "C" long zlibCompileFlags(); extern "C" long ask() { return zlibCompileFlags(); }'


@pytest.mark.tools
@pytest.mark.parametrize("flags", ["-lz", "$(pkg-config --libs z)", "$LDFLAGS -l:libz.so.1"])
def test_a_module_calls_the_library_that_it_was_built_against(channel, flags):
    """Debian's python3 is linked with the machine's zlib, which has these two functions too."""
    source = 'extern "C" long crc32() { return 42; }'
    source += 'extern "C" long zlibCompileFlags() { return crc32(); }' + source_text("z")
    files = {"lib/libz.so.1": File(shared_object(source, "libz.so.1"))}
    files |= {"lib/libz.so": Symlink("libz.so.1"), "include/z.h": header_text("z")}
    channel.add("z", files=files)
    Path("module.cc").write_text(MODULE)
    build = f"g++ -shared -fPIC module.cc {flags} -o one.so && cp one.so two.so"
    under_run("sh", "-c", build, spec="conda:z")
    program = "import ctypes; print([ctypes.CDLL(f'./{n}.so').ask() for n in ('one', 'two')])"
    assert os.popen(f'{DEBIAN_PYTHON} -c "{program}"').read() == "[42, 42]\n"


@pytest.mark.tools
def test_so_it_does_for_a_function_whose_address_python_takes(channel):
    """The program then has an entry of its own for it, outside the machine's Expat."""
    source = 'extern "C" long XML_Parse() { return 42; }' + source_text("expat")
    files = {"lib/libexpat.so.1": File(shared_object(source, "libexpat.so.1"))}
    files |= {"lib/libexpat.so": Symlink("libexpat.so.1"), "include/expat.h": header_text("expat")}
    channel.add("expat", files=files)
    Path("module.cc").write_text(MODULE.replace("zlibCompileFlags", "XML_Parse"))
    under_run("sh", "-c", "g++ -shared -fPIC module.cc -lexpat -o one.so", spec="conda:expat")
    program = "import ctypes; print(ctypes.CDLL('./one.so').ask())"
    assert os.popen(f'{DEBIAN_PYTHON} -c "{program}"').read() == "42\n"
