"""Each change that we make to a package's libraries, and what would go wrong without it."""

import os
import subprocess
from pathlib import Path

import pytest
from support.archives import File, Symlink
from support.channel import PLACEHOLDER, package_files
from support.children import DEBIAN_PYTHON, run_cli, run_python
from support.libraries import header_text, shared_object, source_text, write_tree

import extdeps
from extdeps.platform import elf, elf_writing
from extdeps.platform.elf_editing import Changes, OriginalObject

RUN_PATH = "-Wl,-rpath,$ORIGIN"
OPENER = """
    #include <dlfcn.h>
    #include <stdio.h>
    extern "C" int demo_answer() {
        char name[64];
        volatile int version = 1;
        snprintf(name, sizeof name, "lib%s.so.%d", "z", version);
        void* part = dlopen(name, RTLD_NOW);
        void* function = part ? dlsym(part, "z_answer") : 0;
        if (!dlopen("libm.so.6", RTLD_NOW) || !dlopen(0, RTLD_NOW)) return 1;
        return function ? ((int (*)())function)() : 2;
    }
"""


def library(name, source, *flags, needs=()):
    """`needs` are the files of other libraries."""
    beside = tuple((Path(path).name, file.data) for path, file in needs if isinstance(file, File))
    links = [f"-l:{file}" for file, _ in beside]
    soname = f"lib{name}.so.1"
    data = shared_object(source, soname, *flags, "-L.", *links, "-lc", beside=beside)
    return {f"lib/{soname}": File(data, 0o755), f"lib/lib{name}.so": Symlink(soname)}


def status_under_run(spec, source, *names):
    Path("main.cc").write_text(source)
    build = f"g++ main.cc {' '.join(f'-l{name}' for name in names)} && ./a.out"
    result = run_cli("run", "--with", spec, "sh", "-c", build)
    assert "warning" not in result.stderr and "error" not in result.stderr, result.stderr
    return result.returncode


def answers(*versions, first="pass"):
    loads = f"[extdeps.load(f'conda:demo=={{v}}').library.cdll for v in {versions}]"
    return run_python(f"{first}; print([library.demo_answer() for library in {loads}])")


MAIN = "#include <demo.h>\nint main() { return demo_answer(); }"
HEADER = {"include/demo.h": header_text()}


@pytest.mark.parametrize("flags", [[], [RUN_PATH], [RUN_PATH, "-Wl,--disable-new-dtags,-z,now"]])
def test_a_library_opens_its_own_sibling_by_its_real_name(channel, flags):
    for version in (10, 20):
        part = library("z", source_text("z", version))
        channel.add("demo", str(version), HEADER | library("demo", OPENER, *flags) | part)
    system = "import ctypes; ctypes.CDLL('libz.so.1')"
    assert answers(10, 20) == answers(10, 20, first=system) == "[10, 20]"
    after = "extdeps.load('conda:demo').library.cdll.demo_answer(); import ctypes"
    assert run_python(f"{after}; print(hasattr(ctypes.CDLL('libz.so.1'), 'deflate'))") == "True"
    assert status_under_run("conda:demo==10", MAIN, "demo") == 10


def test_a_library_finds_its_own_file_name_among_those_that_are_loaded(channel):
    source = """
        #include <link.h>
        #include <string.h>
        static int is_me(dl_phdr_info* info, size_t, void*) {
            return strstr(info->dlpi_name, "/libbase.so.1") ? 7 : 0;
        }
        extern "C" int base_answer() { return dl_iterate_phdr(is_me, 0); }
    """
    channel.add("base", "5", base := library("base", source))
    channel.add("demo", files=package_files("demo", 0, base), depends=["base"])
    assert answers(1) == "[7]"
    assert status_under_run("conda:demo", MAIN, "demo") == 7


def test_a_program_is_left_as_it_is(channel, tmp_path):
    write_tree(tmp_path, files := package_files("demo") | {"main.cc": MAIN})
    command = ["g++", "main.cc", "-Iinclude", "-Llib", "-ldemo", "-Wl,-rpath,$ORIGIN/../lib"]
    subprocess.run(command, cwd=tmp_path, check=True)
    program = File((tmp_path / "a.out").read_bytes(), 0o755)
    channel.add("demo", files=files | {"bin/demo": program})
    [path] = extdeps.install("conda:demo").programs
    assert (Path(path).read_bytes(), subprocess.run(path).returncode) == (program.data, 42)


STATICS = {
    "in a function": "inline int& count() { static int value; return value; }",
    "with a value": "inline int value[9] = {START}; inline int& count() { return *value; }",
    "in a template": "template <class T> struct Of { static T value; }; "
    "template <class T> T Of<T>::value; inline int& count() { return Of<int>::value; }",
    "with a guard": "inline int& count() { static int* at = (int*)calloc(1, 4); return *at; }",
}


@pytest.mark.parametrize(
    ("kind", "is_needed", "style"),
    [
        ("in a function", True, "-fgnu-unique"),
        ("in a template", False, "-fno-gnu-unique"),
        ("with a value", False, "-fgnu-unique"),
        ("with a value", True, "-fno-gnu-unique"),
        ("with a guard", False, "-fgnu-unique"),
    ],
)
def test_a_static_is_one_within_a_prefix_and_apart_from_another_versions(
    channel, kind, is_needed, style
):
    for version in (1, 2):
        header = f"#include <stdlib.h>\n{STATICS[kind].replace('START', '-1')}\n"
        header += 'extern "C" int add(), demo_answer();\n'
        flags = style, RUN_PATH, "-fno-threadsafe-statics", "-Wl,--no-as-needed"
        other = library("other", f"{header}int add() {{ return count() += {version}; }}", *flags)
        source = f"{header}int demo_answer() {{ return count(); }}"
        demo = library("demo", source, *flags, needs=other.items() if is_needed else ())
        channel.add("demo", str(version), {"include/demo.h": header, **demo, **other})
    start = -1 if "START" in STATICS[kind] else 0
    program = """
        for spec in ("conda:demo==1", "conda:demo==2"):
            handles = extdeps.load(spec).library.load()
            handles["other"].add()
            if sys.argv[1] == "-fgnu-unique":
                code = {"cpu_header": "#include <demo.h>", "cpu_src": "@out(0) = count() += 10;"}
                extdeps.code([1], "int32", [], needs=[spec], **code)
            print(handles["demo"].demo_answer())
    """
    start += 10 if style == "-fgnu-unique" else 0
    assert run_python(program, style, warm=True).split() == [str(start + 1), str(start + 2)]
    main = "#include <demo.h>\nint main() { count() = 5; add(); return demo_answer(); }"
    assert status_under_run("conda:demo==2", main, "demo", "other") == 7


def test_a_guard_is_not_shared_without_its_variable(channel):
    source = """#include <stdlib.h>
        inline int* table() { static int values[SIZE] = {atoi("42")}; return values; }
        extern "C" int NAME() { return *table(); }"""
    files, flags = dict(HEADER), ["-fno-gnu-unique", "-fno-threadsafe-statics"]
    for size, name in enumerate(("demo", "demo64"), 1):
        files |= library(name, source, f"-DSIZE={size}", "-DNAME=demo_answer", *flags)
    channel.add("demo", files=files)
    handles = extdeps.install("conda:demo").load().values()
    assert [handle.demo_answer() for handle in handles] == [42, 42]


@pytest.mark.tools
def test_a_library_reads_the_live_environment_in_a_python_that_holds_it_itself(channel):
    source = """
        #include <string.h>
        extern char** environ;
        extern "C" int demo_answer() {
            int found = 0;
            for (char** line = environ; *line; line++) found += !strncmp(*line, "SECRET", 6);
            return found;
        }
        static int at_first = demo_answer();
        extern "C" int first_answer() { return at_first; }
    """
    channel.add("base", "5", base := library("base", source, "-Ddemo_answer=base_answer"))
    channel.add("demo", files=package_files("demo", 0, base), depends=["base"])
    program = """
        import os
        demo = extdeps.load("conda:demo").library.cdll
        print(demo.first_answer(), demo.demo_answer())
        del os.environ["SECRET"]
        print(demo.demo_answer())
        os.environ.update({f"SECRET{number}": "1" for number in range(100)})
        print(demo.demo_answer())
        code = "@out(0) = 0; for (char** at = environ; *at; at++) @out(0) += **at == '+';"
        count = lambda: extdeps.code([1], "int32", [], **inline, cpu_src=code)[0]
        inline = {"cpu_header": "#include <unistd.h>", "needs": ["conda:demo"]}
        print(count())
        os.environ.update({f"+{number}": "1" for number in range(1000)})
        print(count())
    """
    said = run_python(program, env={"SECRET": "1"}, python=DEBIAN_PYTHON)
    assert said.split() == ["1", "1", "0", "100", "0", "1000"]


@pytest.mark.tools
@pytest.mark.parametrize("name", ["libplugin.so.1", f"{PLACEHOLDER}/lib/libplugin.so.1"])
def test_a_plugin_is_isolated_too_and_reads_the_live_environment(channel, name):
    zlib = library("z", 'extern "C" long zlibCompileFlags() { return 40; }')
    source = 'extern "C" long zlibCompileFlags(); extern "C" char** environ;'
    source += source_text("plugin", "zlibCompileFlags() + (environ[0] ? 1 + !environ[1] : 0)")
    channel.add("plugin", "5", zlib | library("plugin", source, needs=zlib.items()))
    # The plugin has no run path to what it needs.
    call = f'((int (*)())dlsym(dlopen("{name}", RTLD_LAZY), "plugin_answer"))()'
    demo = library("demo", f"#include <dlfcn.h>\n{source_text('demo', call)}", RUN_PATH)
    prefixed = {"lib/libdemo.so.1": "binary"}
    channel.add("demo", files=HEADER | demo, depends=["plugin"], prefixed=prefixed)
    program = """
        import os
        demo = extdeps.load("conda:demo").library.cdll
        os.environ.update({f"MORE{number}": "1" for number in range(100)})
        os.environ.clear()
        os.environ["ONLY"] = "1"
        print(demo.demo_answer())
    """
    assert run_python(program, python=DEBIAN_PYTHON) == "42"
    assert status_under_run("conda:demo", MAIN, "demo") == 41


def test_changes_are_made_afresh_from_the_packages_own_bytes(tmp_path):
    (path := tmp_path / "lib.so").write_bytes(
        data := library("demo", OPENER)["lib/libdemo.so.1"].data
    )
    first = Changes({"libdemo.so.1": "one"}, ("more",), ("$ORIGIN/a",), {1: "other"})
    second = Changes({"libc.so.6": "two"})
    results = []
    for changes in (second, first, second, Changes()):
        OriginalObject(str(path)).apply(changes)
        results.append(path.read_bytes())
        checked = subprocess.run(["readelf", "-aW", path], capture_output=True, text=True)
        assert (checked.returncode, checked.stderr) == (0, "")
        assert all(f"[{name}]" in checked.stdout for name in changes.names.values())
    assert (results[2], results[3]) == (results[0], data)


@pytest.mark.tools
@pytest.mark.parametrize("kind", ["DLOPEN", "GETENV", "ENVIRON"])
@pytest.mark.parametrize("machine", elf_writing.DLOPEN_CODE)
def test_the_code_that_we_write_is_that_of_its_source(machine, kind, tmp_path):
    source, output = Path(elf.__file__).with_name("helpers.S"), tmp_path / "code.o"
    subprocess.run(
        ["clang", f"--target={machine}-linux-gnu", f"-D{kind}", "-c", source, "-o", output],
        check=True,
    )
    data = output.read_bytes()
    _, _, start, _, count = elf.HEADER.unpack_from(data)
    [code] = [item for item in elf.read_sections(data, start, count) if item.flags & 4]
    assert data[code.offset : code.offset + code.size] == vars(elf_writing)[f"{kind}_CODE"][machine]


def test_a_module_whose_library_has_gone_names_extdeps(channel, run, tmp_path):
    channel.add("demo")
    assert status_under_run("conda:demo", MAIN, "demo") == 42
    run("remove", "conda:demo")
    said = subprocess.run(os.path.abspath("a.out"), capture_output=True, text=True).stderr
    assert "libdemo.so.1~extdeps-" in said
