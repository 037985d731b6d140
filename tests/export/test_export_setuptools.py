import shutil
import sys
import tarfile

import pytest
from export_support import ODD_NAME, attempt, recorded_uses, shell
from support.children import finish, read_only, run_python, start
from support.compilers import Wrapper
from support.libraries import write_tree

MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "NAME"};
PyMODINIT_FUNC PyInit_NAME(void) { return PyModuleDef_Init(&definition); }
"""
ANSWER = '#include <demo.h>\n#include "offset.h"\n#include <extdeps/op_abi.h>\n'
ANSWER += 'extern "C" int answer() { return demo_answer() + OFFSET; }\n'
FILES = {"answer.cc": ANSWER, "include/offset.h": "#define OFFSET 1\n"}
SIMPLE = "Extension('fast', ['fast.c', 'answer.cc'], needs=['demo'], include_dirs=['include'])"


def project(folder, *extensions, files=FILES, modules=("fast",)):
    setup = (
        "import setuptools\nfrom extdeps.setuptools import Extension, build_ext\n"
        f"setuptools.setup(name='user', py_modules=[], ext_modules=[{', '.join(extensions)}], "
        "cmdclass={'build_ext': build_ext})"
    )
    sources = {f"{name}.c": MODULE.replace("NAME", name) for name in modules}
    return write_tree(folder, {"setup.py": setup, **sources, **files})


def try_build(folder, *arguments, **options):
    command = [sys.executable, "setup.py", "build_ext", "--inplace", *arguments]
    return finish(start(command, cwd=folder, **options))


def build(folder, *arguments, **options):
    """The sources that were compiled."""
    result = try_build(folder, *arguments, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return sorted(line[10:] for line in result.stdout.splitlines() if line[:10] == "Compiling ")


def call(folder, module="fast", expression="library.answer()"):
    code = f"import ctypes, {module} as m; library = ctypes.CDLL(m.__file__); print({expression})"
    return run_python(code, cwd=folder)


def test_only_what_changed_is_compiled_again_in_any_folder(recipes, store, tmp_path):
    first = project(tmp_path / "first", SIMPLE)
    assert build(first) == ["answer.cc", "fast.c"]
    assert call(first) == "43"
    assert recorded_uses(store) == [["demo"]]

    shutil.rmtree(first)
    second = project(tmp_path / ODD_NAME.replace("\\", ""), SIMPLE)
    assert build(second) == []
    write_tree(second, {"include/offset.h": "#define OFFSET 2\n"})
    assert build(second) == ["answer.cc"]
    assert call(second) == "44"
    assert build(second, env={"CFLAGS": "-O1"}) == ["fast.c"]


def test_the_usual_arguments_and_ours(recipes, work):
    files = {
        "old.c": "#if !defined(FOR_C) || defined(FOR_CXX) || defined(__cplusplus)\n#error\n#endif\n"
        "int new(void) { return 5; }\n",
        "rich.cc": """#include <omp.h>
            #if defined(NDEBUG) || defined(FOR_C) || !defined(BARE) || __cplusplus < 202002
            #error
            #endif
            extern "C" {
            int archived(), loose(), beside();
            int hidden() { return 0; }
            int answer() {
                int threads = 0;
            #pragma omp parallel num_threads(3)
            #pragma omp single
                threads = omp_get_num_threads();
                return threads + sizeof(TEXT) + FOR_CXX + archived() + loose() + beside();
            }
            }""",
        "exports.map": "{ global: PyInit_*; answer; local: *; };",
    }
    rich = """Extension('rich', ['rich.c', 'rich.cc', 'old.c'], openmp=True,
        define_macros=[('TEXT', '"a b,c"'), ('BARE', None)], undef_macros=['NDEBUG'],
        extra_compile_args={'cxx': ['-DFOR_CXX=10'], 'c': ['-DFOR_C'], 'nvcc': ['-unknown']},
        cxx_flags='-std=c++20', version_script='exports.map', extra_objects=['loose.o'],
        libraries=['archived', 'beside'], library_dirs=['lib'], py_limited_api=True,
        runtime_library_dirs=['$ORIGIN/lib'], extra_link_args=['-Wl,-Map=link.map'])"""
    plain = "setuptools.Extension('plain', ['plain.c'])"
    project(work, SIMPLE, rich, plain, files=FILES | files, modules=["fast", "rich", "plain"])
    shell("""mkdir lib
        make() { echo "int $1(void) { return $2; }" | gcc -fPIC -x c - $3 -o $4; }
        make loose 100 -c loose.o; make beside 1000 -shared lib/libbeside.so
        make archived 10000 -c a.o; ar rc lib/libarchived.a a.o""")
    build(work)
    assert call(work, "rich", "library.answer(), hasattr(library, 'hidden')") == "11119 False"
    assert (call(work), call(work, "plain", "m.__name__")) == ("43", "plain")
    assert (work / "link.map").exists() and list(work.glob("rich.abi3*.so"))

    assert finish(start([sys.executable, "setup.py", "sdist"])).returncode == 0
    with tarfile.open(next(work.glob("dist/*.tar.gz"))) as sdist:
        assert any(name.endswith("/exports.map") for name in sdist.getnames())


def test_sources_of_all_extensions_are_compiled_side_by_side(store, work, tmp_path):
    # Each compile waits for the others to start, so a serial build runs into its time limit.
    meeting = f'touch "{tmp_path}/met.$$"; until [ $(ls "{tmp_path}"/met.* | wc -l) -ge 3 ]'
    compiler = Wrapper(tmp_path / "g++", f"{meeting}; do sleep 0.02; done")
    extensions = "Extension('one', ['one.c', 'two.c'])", "Extension('three', ['three.c'])"
    project(work, *extensions, modules=["one", "two", "three"])
    env = {"CXX": compiler, "EXTDEPS_COMPILE_TIMEOUT": 60}
    assert build(work, "-j3", env=env) == ["one.c", "three.c", "two.c"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("['bad.cc']", "bad.cc:1:2: error: #error as planned"),
        ("['absent.cc']", "lacks its source"),
        ("['include/offset.h']", "of no known language"),
        ("['fast.c'], needs=['dmeo']", "Did you mean 'demo'?"),
        ("['fast.c'], extra_compile_args={'ncvv': []}", "Did you mean 'nvcc'?"),
        ("['fast.c'], nvcc_flags=['-rdc', 'true']", "device code is not linked"),
    ],
)
def test_a_failure_is_a_message_without_a_traceback(recipes, work, arguments, words):
    project(work, f"Extension('fast', {arguments})", files=FILES | {"bad.cc": "#error as planned"})
    result = try_build(work)
    assert result.returncode == 1
    assert words in result.stderr and "hint: " in result.stderr
    assert "Traceback" not in result.stderr and not list(work.rglob("*.so"))


def test_an_optional_extension_may_fail(recipes, work):
    project(work, "Extension('extra', ['fast.c'], needs=['absent'], optional=True)", SIMPLE)
    result = try_build(work)
    assert "the optional extension extra was not built" in result.stderr
    assert call(work) == "43"


def test_a_read_only_store_serves_the_libraries(recipes, store, work):
    shell("extdeps install demo")
    with read_only(store):
        build(project(work, SIMPLE), unprivileged=True)
    assert call(work) == "43"


def test_a_lock_file_beside_the_project_is_obeyed(recipes, store, work):
    recipes.write(variants=[recipes.variant(version=one) for one in ("2.0", "1.0")])
    pinning = {"pyproject.toml": '[tool.extdeps]\nlibraries = ["demo==1.0"]\n'}
    project(work, SIMPLE, files=FILES | pinning)
    assert attempt("extdeps lock").returncode == 0
    build(work)
    assert [path.name.split("-")[1] for path in store.glob("libraries-v2/*")] == ["1.0"]


def test_importing_it_imports_no_framework():
    code = "import extdeps.setuptools; print({'torch', 'numpy', 'click'} & set(sys.modules))"
    assert run_python(code) == "set()"
