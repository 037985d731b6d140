"""Which copy of a library a Python package gets, through each way in which it can ask."""

import os
import sqlite3
import sys
import zlib

import pytest
from support.archives import File, Symlink
from support.channel import PLACEHOLDER, package_files
from support.children import DEBIAN_PYTHON, run_cli, run_python
from support.environments import Environment, extension, library
from support.libraries import header_text, source_text, write_tree

import extdeps

OURS, MACHINES = 42, 7
DEMO = library("libdemo.so.1", source_text(answer=MACHINES))
CFFI = "import cffi; ffi = cffi.FFI(); ffi.cdef('int demo_answer();')"
DOORS = {
    "find_library": """
        import ctypes.util
        print(ctypes.CDLL(ctypes.util.find_library("demo") or "libdemo.so.1").demo_answer())""",
    "SONAME": "import ctypes; print(ctypes.cdll.LoadLibrary('libdemo.so.1').demo_answer())",
    "cffi": f"{CFFI}; print(ffi.dlopen('libdemo.so.1').demo_answer())",
    "cffi's generated module": """
        from generated import ffi
        print((demo := ffi.dlopen("libdemo.so.1")).demo_answer())""",
    "extension": "from user import native; print(native.answer())",
    "extension's own library": "from bundler import native; print(native.answer())",
    "library by path": """
        import ctypes, bundler
        print(ctypes.CDLL(bundler.__path__[0] + "/lib/libown.so.1").own_answer())""",
    "program": "import os; os.system('demo')",
}
EACH_IN_A_FORK = """
import os, sys, textwrap
for code in %r:
    if not (child := os.fork()):
        exec(textwrap.dedent(code))
        sys.stdout.flush()
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        sys.exit(f"{code} ended with {status}")
"""


def program(answer):
    return {"bin/demo": File(f"#!/bin/sh\necho {answer}\n".encode(), 0o755)}


def using(name, *needs):
    """A package whose `native.answer()` gives that of the library NAME."""
    return {"user/native.abi3.so": extension(f"{name}_answer()", header_text(name), needs=needs)}


def install_users(environment):
    own = library("libown.so.1", header_text() + source_text("own", "demo_answer()"), needs=[DEMO])
    native = extension("own_answer()", header_text("own"), "-Wl,-rpath,$ORIGIN/lib", needs=[own])
    files = {f"bundler/{path}": file for path, file in own.items()}
    environment.install("bundler", files | {"bundler/native.abi3.so": native})
    environment.install("user", using("demo", DEMO))
    environment.install_cffi()
    environment.run(
        f"{CFFI}; ffi.set_source('generated', None); ffi.compile({str(environment.site)!r})"
    )


@pytest.fixture
def environment(tmp_path, channel):
    return Environment(tmp_path / "venv")


@pytest.mark.parametrize("python", [sys.executable, DEBIAN_PYTHON])
def test_every_door_leads_to_the_projects_library(channel, tmp_path, python):
    install_users(environment := Environment(tmp_path / "venv", python))
    channel.add("demo", files=package_files("demo", OURS) | program(OURS))

    def answers():
        return {door: environment.start(code).stdout.strip() for door, code in DOORS.items()}

    assert answers() == dict.fromkeys(DOORS, "")
    environment.sync("conda:demo")
    assert answers() == dict.fromkeys(DOORS, str(OURS))
    write_tree(environment.machine, DEMO | program(MACHINES))
    assert answers() == dict.fromkeys(DOORS, str(OURS))
    environment.sync("--remove")
    assert answers() == dict.fromkeys(DOORS, str(MACHINES))


@pytest.mark.parametrize("way", ["run", "expose"])
def test_run_and_expose_open_the_same_doors(channel, environment, way):
    install_users(environment)
    channel.add("demo", files=package_files("demo", OURS) | program(OURS))
    script = EACH_IN_A_FORK % [*DOORS.values()]
    if way == "run":
        result = run_cli("-q", "run", "--with", "conda:demo", environment.python, "-c", script)
        assert result.stderr == ""
        output = result.stdout
    else:
        start = f"import ctypes.util, cffi; sys.path.append({str(environment.site)!r})\n"
        output = run_python(f"{start}extdeps.expose('conda:demo')\n{script}")
    assert output.split() == [str(OURS)] * len(DOORS)


def test_run_keeps_the_pythons_own_sitecustomize_and_comes_before_sync(channel, environment):
    for version, answer in (("1.0", 1), ("2.0", 2)):
        channel.add("demo", version, files=package_files("demo", answer) | program(answer))
    environment.sync("conda:demo==1.0")
    environment.install("own", {"sitecustomize.py": "MARK = 'own'"})
    code = "import sitecustomize; print(sitecustomize.MARK, flush=True)"
    code += f"; {DOORS['program']}; {DOORS['SONAME']}"
    result = run_cli("run", "--with", "conda:demo==2.0", environment.python, "-c", code)
    assert result.stdout.split() == ["own", "2", "2"]


def test_nothing_is_loaded_or_imported_until_it_is_asked_for(channel, environment):
    channel.add("demo", files=package_files("demo") | library("libz.so.1", source_text("z")))
    channel.add("app", depends=["demo"], version="3")
    modules = "import sys; print(*sorted(sys.modules))"
    before = environment.run(modules).split()
    environment.sync("conda:app")
    assert {*environment.run(modules).split()} - {*before} == {"_extdeps_sync"}
    environment.install(
        "user", {"user/native.abi3.so": extension("1", "", "-Wl,--no-as-needed", "-l:libz.so.1")}
    )
    code = "import ssl, zlib, ctypes, user.native; ctypes.CDLL('libz.so.1').zlibVersion"
    assert "/prefixes-" not in environment.run(f"{code}; print(open('/proc/self/maps').read())")


VERSIONS = 'extern "C" const char* sqlite3_libversion() { return "9.9"; }\n'
VERSIONS += 'extern "C" const char* zlibVersion() { return "9.9"; }\n'
PYTHONS_OWN = """
    import sqlite3, zlib
    assert sqlite3.connect(":memory:").execute("select 1").fetchall() == [(1,)]
    print(sqlite3.sqlite_version, zlib.ZLIB_RUNTIME_VERSION)
"""


@pytest.mark.parametrize("python", [sys.executable, DEBIAN_PYTHON])
@pytest.mark.parametrize(
    ("soname", "function"),
    [("libsqlite3.so.0", "sqlite3_libversion"), ("libz.so.1", "zlibVersion")],
)
def test_pythons_own_modules_keep_the_machines_copy(channel, tmp_path, python, soname, function):
    environment, files = Environment(tmp_path / "venv", python), library(soname, VERSIONS)
    channel.add("demo", files=files)
    native = extension(f"{function}()[0] - '0'", f'extern "C" char* {function}();', needs=[files])
    environment.install("user", {"user/native.abi3.so": native})
    alone = environment.run(PYTHONS_OWN)
    environment.sync("conda:demo")
    ask = "\n    from user import native; print(native.answer())\n"
    assert environment.run(ask + PYTHONS_OWN) == f"9\n{alone}"
    assert environment.run(PYTHONS_OWN + ask) == f"{alone}\n9"
    made_global = f"\n    import ctypes; ctypes.CDLL('{soname}', ctypes.RTLD_GLOBAL)\n"
    assert environment.run(made_global + PYTHONS_OWN) == alone


def test_a_plugin_that_is_made_global_does_not_reach_later_imports(channel, environment):
    source = f"""#include <dlfcn.h>
        char path[] = "{PLACEHOLDER}/lib/plugins/libplugin.so.1";
        extern "C" int demo_answer() {{ return dlopen(path, RTLD_NOW | RTLD_GLOBAL) != 0; }}"""
    clashing = library("libsqlite3.so.0", VERSIONS)
    host = library("libdemo.so.1", source, needs=[clashing])
    plugin = library("libplugin.so.1", "", "-Wl,-rpath,$ORIGIN/..", needs=[host])
    files = host | clashing | {"lib/plugins/libplugin.so.1": plugin["lib/libplugin.so.1"]}
    channel.add("demo", files=files, prefixed={"lib/libdemo.so.1": "binary"})
    environment.sync("conda:demo")
    expected = f"1\n{sqlite3.sqlite_version} {zlib.ZLIB_RUNTIME_VERSION}"
    assert environment.run(f"\n    {DOORS['SONAME']}{PYTHONS_OWN}") == expected
    loading = "\n    print(extdeps.load('conda:demo').library.cdll.demo_answer())"
    assert run_python(loading + PYTHONS_OWN) == expected


def stack(answer):
    """Two libraries that share state, as Pango and GObject do."""
    base = library("libbase.so.1", f'extern "C" {{ int state = {answer}; }}')
    middle = library(
        "libmiddle.so.1",
        'extern "C" int state; extern "C" int get() { return state; }',
        needs=[base],
    )
    source = 'extern "C" int get(); extern "C" int top_answer() { return get(); }'
    return base, middle, library("libtop.so.1", source, needs=[middle])


def sharing(*names):
    return f"""
        import ctypes
        opened = {{name: ctypes.CDLL(f"lib{{name}}.so.1") for name in {names}}}
        state = ctypes.c_int.in_dll(opened["base"], "state")
        first, state.value = state.value, 1000
        print(first, opened["top"].top_answer())"""


@pytest.mark.parametrize("order", [("base", "top"), ("top", "base")])
def test_what_a_package_opens_comes_from_one_prefix(channel, environment, order):
    base, middle, top = stack(OURS)
    channel.add("base", "2", files=base | middle)
    channel.add("top", files=top, depends=["base"])
    write_tree(environment.machine, stack(MACHINES)[0])
    environment.sync("conda:top")
    assert environment.run(sharing(*order)) == f"{OURS} 1000"


@pytest.mark.parametrize("order", [("base", "top"), ("top", "base")])
@pytest.mark.parametrize("listed", ["base", "other"])
def test_a_library_of_the_machine_shares_the_copy_that_its_package_has(
    channel, environment, order, listed
):
    channel.add("base", "2", files=stack(OURS)[0])
    channel.add("other", depends=["base"])
    for files in stack(MACHINES):
        write_tree(environment.machine, files)
    environment.sync(f"conda:{listed}")
    first = OURS if order[0] == "base" else MACHINES
    assert environment.run(sharing(*order)) == f"{first} 1000"


def test_two_prefixes_are_never_mixed_in_one_package(channel):
    for version in (1, 2):
        channel.add("base", str(version), files=stack(version)[0] | stack(version)[1])
    channel.add("top", "5", files=stack(1)[2], depends=["base 1"])
    start = "\n        extdeps.expose('conda:top'); extdeps.expose('conda:base==2')"
    assert run_python(start + sharing("top", "base")) == "1 1000"
    with pytest.raises(AssertionError, match=r"one copy of libbase\.so\.1.*in one `extdeps sync`"):
        run_python(start + sharing("base", "top"))


def test_a_packages_own_copy_stays(channel, environment):
    channel.add("demo")
    native = extension("demo_answer()", header_text(), "-Wl,-rpath,$ORIGIN/lib", needs=[DEMO])
    files = {f"bundler/{path}": file for path, file in DEMO.items()}
    environment.install("bundler", files | {"bundler/native.abi3.so": native})
    environment.install("user", using("demo", DEMO))
    environment.sync("conda:demo")
    for order in ("user.native, bundler.native", "bundler.native, user.native"):
        code = f"import {order}; print(user.native.answer(), bundler.native.answer())"
        assert environment.run(code) == f"{OURS} {MACHINES}"


def test_symbol_versions_are_those_of_the_projects_copy(channel, environment, tmp_path):
    def versioned(version, answer):
        (script := tmp_path / f"{version}.map").write_text(f"{version} {{ global: *; }};")
        return library("libdemo.so.1", source_text(answer=answer), f"-Wl,--version-script={script}")

    channel.add("demo", files=versioned("NEW", OURS))
    write_tree(environment.machine, versioned("OLD", MACHINES))
    environment.install("user", using("demo", versioned("NEW", OURS)))
    assert "version `NEW' not found" in environment.start(DOORS["extension"]).stderr
    environment.sync("conda:demo")
    assert environment.run(DOORS["extension"]) == str(OURS)


def test_a_vendors_driver_is_not_hidden(channel, environment):
    # This machine may have a real libGL.
    ours = library("libGLESv9.so.1", source_text("gl", OURS))
    toolkit = library(
        "libdemo.so.1", header_text("gl") + source_text("demo", "gl_answer()"), needs=[ours]
    )
    channel.add("libgl", files=ours)
    channel.add("demo", "2", files=toolkit, depends=["libgl"])
    environment.install("user", using("gl", ours))
    environment.sync("conda:libgl", "conda:demo")
    by_name = "import ctypes; print(ctypes.CDLL('libGLESv9.so').gl_answer())"
    ways = DOORS["extension"], DOORS["SONAME"], by_name
    assert [environment.run(code) for code in ways] == [str(OURS)] * 3
    vendors = library("libGLESv9.so.1", source_text("gl", MACHINES))
    write_tree(environment.machine, {"lib/libGLESv9.so.1": vendors["lib/libGLESv9.so.1"]})
    assert [environment.run(code) for code in ways] == [str(MACHINES)] * 3


def test_a_driver_keeps_the_machines_copies_of_what_it_needs(channel, environment):
    channel.add("demo")
    driver = library(
        "libGLX_acme.so.0", header_text() + source_text("acme", "demo_answer()"), needs=[DEMO]
    )
    loader = """#include <dlfcn.h>
        extern "C" int gl_answer() {
            return ((int (*)())dlsym(dlopen("libGLX_acme.so.0", RTLD_NOW), "acme_answer"))();
        }"""
    write_tree(environment.machine, DEMO | driver | library("libGL.so.1", loader))
    environment.install("user", using("demo", DEMO))
    environment.sync("conda:demo")
    code = f"{DOORS['extension']}; import ctypes; print(ctypes.CDLL('libGL.so.1').gl_answer())"
    assert environment.run(code).split() == [str(OURS), str(MACHINES)]


def test_only_a_prefixs_programs_and_libraries_get_its_variables(channel, environment):
    source = '#include <stdlib.h>\nextern "C" int demo_answer() { return atoi(getenv("DEMO_N")); }'
    script = File(b'#!/bin/sh\necho "$DEMO_N" "$1" "$(helper)"\n', 0o755)
    activation = {"etc/conda/activate.d/demo.sh": "export DEMO_N=5\n", "bin/demo": script}
    tools = {f"bin/{name}": File(b"#!/bin/sh\necho ours\n", 0o755) for name in ("helper", "uname")}
    channel.add("tools", "2", files=tools)
    channel.add("demo", files=library("libdemo.so.1", source) | activation, depends=["tools"])
    environment.sync("conda:demo")
    assert environment.run(DOORS["SONAME"]) == "5"
    shell = "demo 'a $b'; DEMO_N=6 demo c; uname; echo ${DEMO_N-unset} ${LD_LIBRARY_PATH##*/}"
    output = environment.run(f"import os; os.system({shell!r})")
    assert output.splitlines() == ["5 a $b ours", "6 c ours", "Linux", "unset lib"]


def test_a_script_gets_the_interpreter_of_its_own_prefix(channel, environment):
    channel.add("perl", "5", files={"bin/perl": File(b'#!/bin/sh\necho ours "$1"\n', 0o755)})
    script = File(b"#!/usr/bin/env perl -w\n", 0o755)
    channel.add("demo", files=package_files("demo") | {"bin/demo": script}, depends=["perl"])
    environment.sync("conda:demo")
    assert environment.run(DOORS["program"]) == "ours -w"
    assert run_cli("run", "--with", "conda:demo", "demo").stdout == "ours -w\n"


def test_what_only_shares_the_prefix_is_not_served(channel, environment):
    channel.add("demo")
    channel.add("other", "2")
    assert run_cli("install", "conda:demo", "conda:other").returncode == 0
    write_tree(environment.machine, DEMO)
    environment.sync("conda:other")
    assert environment.run(DOORS["SONAME"]) == str(MACHINES)


def test_find_library_gives_no_linker_script_and_not_another_copy_of_pythons(channel, environment):
    needed = library("libz.so.1", source_text("z")) | {"lib/libgcc_s.so": "GROUP(libgcc_s.so.1)"}
    channel.add("z", "2", files=needed | {"lib/libz.so.1.9": Symlink("libz.so.1")})
    channel.add("demo", depends=["z"])
    code = """
        import ctypes.util, pickle
        print(*map(pickle.loads(pickle.dumps(ctypes.util.find_library)), ["gcc_s", "z"]))"""
    environment.sync("conda:demo")
    assert environment.run(code) == "libgcc_s.so.1 libz.so.1"


def test_a_variable_that_says_where_a_program_lives_is_set_for_python(channel, environment):
    script = "export DEMO_HOME=$CONDA_PREFIX/lib/demo\nexport DEMO_DATA=$CONDA_PREFIX/lib\n"
    files = {"lib/demo/bin/demo": program(1)["bin/demo"], "etc/conda/activate.d/demo.sh": script}
    files |= package_files("demo") | {"bin/demo": Symlink("../lib/demo/bin/demo")}
    channel.add("demo", files=files)
    environment.sync("conda:demo")
    code = "import os; print(os.environ['DEMO_HOME'][-14:], 'DEMO_DATA' in os.environ)"
    expected = "/root/lib/demo False"
    assert environment.run(code) == run_python(f"extdeps.expose('conda:demo'); {code}") == expected


def test_a_module_that_was_built_under_run_works_after_the_store_has_moved(
    channel, environment, store, monkeypatch
):
    channel.add("demo")
    path = extdeps.install("conda:demo").libraries[0]
    native = extension("demo_answer()", header_text(), path, f"-Wl,-rpath,{os.path.dirname(path)}")
    environment.install("user", {"user/native.abi3.so": native})
    monkeypatch.setenv("EXTDEPS_HOME", str(store.rename(store.with_name("moved"))))
    assert "cannot open shared object" in environment.start(DOORS["extension"]).stderr
    environment.sync("conda:demo")
    assert environment.run(DOORS["extension"]) == str(OURS)
