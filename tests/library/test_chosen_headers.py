"""The chosen copy is the one that is compiled against, whatever else the compiler could find."""

import shlex
import subprocess
from pathlib import Path

import pytest
from support.children import run_cli, run_python
from support.libraries import detection, library_files, write_tree

import extdeps
from extdeps.cuda.driver import driver

MAIN = """#include <demo.h>
#include <demo_more.h>
#include <demo/part.h>
"""
SMOKE = f"{MAIN}int main() {{ return RELEASE + MORE + PART + demo_answer() != 8; }}"


def demo_files(release):
    return library_files(version=f"{release}.0", answer=release) | {
        "include/demo.h": f"""#define DEMO_VERSION "{release}.0"
            #include "beside.h"
            #ifdef __cplusplus
            extern "C"
            #endif
            int demo_answer(void);""",
        "include/beside.h": f"#define RELEASE {release}",
        "include/demo_more.h": f"#define MORE {release}",
        "include/demo/part.h": f"#define PART {release}",
    }


@pytest.fixture(params=["found", "download"])
def demo(request, recipes, tmp_path, monkeypatch):
    """Release 2 is chosen and in the compiler's system folders, with release 1 ahead of it."""
    old, new = (write_tree(tmp_path / f"v{number}", demo_files(number)) for number in (1, 2))
    variants = [recipes.variant(version="2.0", files=demo_files(2))]
    recipes.write(
        variants=variants if request.param == "download" else [],
        smoke=SMOKE,
        detect=detection(min_version="2"),
        other_headers=["demo_*.h", "demo/*"],
    )
    monkeypatch.setenv("CPATH", str(old / "include"))
    monkeypatch.setenv("LIBRARY_PATH", str(old / "lib"))
    chosen = (
        new / "include" if request.param == "found" else extdeps.install("demo").include_dirs[0]
    )
    for variable in ("CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"):
        monkeypatch.setenv(variable, f"{old}/include:{chosen}")
    return extdeps.install("demo")


def test_bindings_and_exported_flags(demo, tmp_path):
    assert run_python("c = extdeps.bind('demo'); print(c.RELEASE, c.demo_answer())") == "2 2"
    write_tree(tmp_path, {"main.c": SMOKE})
    printed = shlex.split(run_cli("flags", "demo").stdout)
    for compiler, flags in ("g++", printed), ("gcc", [*demo.cflags, *demo.ldflags]):
        subprocess.run([compiler, "main.c", *flags, "-o", "main"], cwd=tmp_path, check=True)
        assert subprocess.run(tmp_path / "main").returncode == 0


@pytest.mark.slow
def test_inline_code(demo):
    source = "@out() = RELEASE + MORE + PART + demo_answer();"
    call = f"extdeps.code((), 'int32', cpu_header={MAIN!r}, cpu_src={source!r}, needs=['demo'])"
    assert run_python(f"print({call})") == "8"


def test_another_librarys_folder_may_hold_a_second_copy(recipes, tmp_path, monkeypatch):
    old_headers = {name: text for name, text in demo_files(1).items() if name.endswith(".h")}
    both = write_tree(tmp_path / "both", old_headers | library_files("upper"))
    monkeypatch.setenv("EXTDEPS_UPPER_ROOT", str(both))
    monkeypatch.setenv("EXTDEPS_DEMO_ROOT", str(write_tree(tmp_path / "v2", demo_files(2))))
    recipes.write(variants=[], smoke=SMOKE, other_headers=["demo_*.h", "demo/*"])
    recipes.write("upper", variants=[], smoke=SMOKE, needs=["demo"])
    assert extdeps.install("upper").smoke == "ran"


def test_a_copy_in_the_compilers_own_folders(recipes, tmp_path, monkeypatch):
    """The C library is the one that every machine with a compiler has there."""
    old = {"ucontext.h": "#error old", "netinet/tcp.h": "#error old", "netdb.h": "#define KEPT 0"}
    monkeypatch.setenv("CPATH", str(write_tree(tmp_path / "old", old)))
    monkeypatch.setenv("EXTDEPS_DEMO_ROOT", "/usr")
    smoke = "".join(f"#include <{name}>\n" for name in old) + "int main() { return KEPT; }"
    provides = {"headers": ["ucontext.h", "netinet/in.h"]}
    recipes.write(variants=[], smoke=smoke, provides=provides)
    assert extdeps.install("demo").smoke == "ran"


def compiles_for_cuda(header, **options):
    try:
        extdeps.code([1], "int32", cuda_header=header, cuda_src=";", **options)
    except extdeps.DeviceError:
        return driver().version is None  # a kernel is compiled and loaded before this is raised
    return True


@pytest.mark.cuda
def test_nvcc_reads_neither_an_old_cub_nor_its_toolkits_libraries(recipes, tmp_path, monkeypatch):
    monkeypatch.setenv("EXTDEPS_CUDA_ARCHS", "80")
    old = {
        "cub/cub.cuh": "#error old",
        "cub/version.cuh": "#define CUB_VERSION 101000",
        "thrust/version.h": "#error old",
    }
    monkeypatch.setenv("CPATH", str(write_tree(tmp_path / "old", old)))
    header = """#include <cub/version.cuh>
        #include <thrust/version.h>
        static_assert(CUB_VERSION >= 200000 && CUB_VERSION == THRUST_VERSION);"""
    assert compiles_for_cuda(header)

    # Every toolkit has this header, and here a download has another copy of it.
    name = "cuda_occupancy.h"
    assert any(Path(folder, name).exists() for folder in extdeps.install("nvcc").include_dirs)
    variant = recipes.variant(files={f"include/{name}": "#define CHOSEN 1"})
    recipes.write(variants=[variant], smoke="int main() {}", provides={"headers": [name]})
    header = f"#include <{name}>\nstatic_assert(CHOSEN);"
    assert compiles_for_cuda(header, needs=["demo"])
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", extdeps.install("demo").include_dirs[0])
    assert compiles_for_cuda(header, needs=["demo"])
