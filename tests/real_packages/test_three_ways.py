"""A package does under `run`, and in Python, what it does in a program against a conda prefix."""

import shlex
import shutil
import sys
import tomllib

import pytest
from steps import conda_prefix, digest, locked, output_of
from support.children import COMMAND
from table import CASES, HERE, SOURCES

pytestmark = pytest.mark.real_packages


def marked(case):
    # One worker takes all the ways of a case, so that none waits for another's install.
    marks = [pytest.mark.xdist_group(case.name), *[pytest.mark.ci_sample] * case.ci]
    return pytest.param(case, id=case.name, marks=marks)


@pytest.fixture(scope="module", params=[marked(case) for case in CASES.values()])
def case(request):
    return request.param


@pytest.fixture(scope="session")
def debian_python(kept):
    """Unlike most builds, it is not position-independent, and is linked to zlib and Expat."""
    project = tomllib.loads((HERE.parents[1] / "pyproject.toml").read_text())
    dependencies = project["project"]["dependencies"]
    venv = kept / f"debian-{digest(dependencies)}"
    with locked(kept / "debian.lock"):
        if not (venv / "ready").exists():
            output_of(["/usr/bin/python3", "-m", "venv", "--clear", venv])
            output_of([venv / "bin/python", "-m", "pip", "install", "--quiet", *dependencies])
            (venv / "ready").touch()
    return venv / "bin/python"


@pytest.fixture(scope="module")
def reference(case, kept):
    """What the program prints when extdeps has no part in it."""
    texts = [path.read_text() for path in (case.path, *sorted(SOURCES.glob("*.h")))]
    folder = kept / "references" / case.name
    saved = folder / f"result-{digest(case, build_command(case), texts)}.txt"
    if not saved.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        install = pip_install if case.wheel_folder else micromamba_create
        activate, root = install(case, folder / "prefix", kept)
        # What activating conda's own compilers would add.
        flags = [f"-I{root}/include", f"-L{root}/lib", f"-Wl,--disable-new-dtags,-rpath,{root}/lib"]
        search = f"{root}/lib/pkgconfig:{root}/share/pkgconfig"
        activate += ["env", f"PKG_CONFIG_PATH={search}", "MPICH_CC=gcc", "OMPI_CC=gcc"]
        result = build_and_run(case, activate, folder, kept, flags)
        assert len(result) >= 20, f"too little to compare: {result!r}"
        saved.write_text(result)
        shutil.rmtree(folder / "prefix")
    return saved.read_text()


@pytest.fixture
def under_run(case):
    return [*COMMAND, "run", *(f"--with={spec}" for spec in case.needs), "--"]


def test_under_run(case, reference, under_run, kept, tmp_path):
    assert build_and_run(case, under_run, tmp_path, kept) == reference


def test_in_python(case, reference, under_run, kept, tmp_path):
    assert from_python(sys.executable, case, under_run, tmp_path, kept) == reference


def test_in_debians_python(case, reference, debian_python, under_run, kept, tmp_path):
    assert from_python(debian_python, case, under_run, tmp_path, kept) == reference


def micromamba_create(case, prefix, kept):
    """The command that activates the new prefix, and the folder that has `include` and `lib`."""
    return conda_prefix(package_names(case), prefix, kept), prefix


def pip_install(case, prefix, kept):
    output_of([sys.executable, "-m", "pip", "install", "--target", prefix, *package_names(case)])
    root = prefix / case.wheel_folder
    # A wheel cannot hold the links by which -l finds a library.
    for library in sorted(root.glob("lib/*.so.*")):
        link = library.with_name(library.name.partition(".so.")[0] + ".so")
        if not link.exists():
            link.symlink_to(library.name)
    return [], root


def package_names(case):
    return [spec.partition(":")[2] for spec in case.needs]


def build_command(case, flags=()):
    compiler = case.compiler or ("g++" if case.path.suffix == ".cc" else "gcc")
    files = shlex.join([str(case.path), str(SOURCES / "main.c"), *flags])
    asking = f"pkg-config --cflags --libs {case.pkg_config}" if case.pkg_config else ""
    build = f"{compiler} {case.standard_flags} {files} $found {case.flags} -o program"
    return f"found=$({asking}) && {build}"


def build_and_run(case, wrapper, folder, kept, flags=()):
    variables = variables_for(case, folder, kept)
    # Without the machine's own .pc files, which could stand in for a missing one.
    building = ["env", "PKG_CONFIG_LIBDIR=", "sh", "-c", build_command(case, flags)]
    output_of([*wrapper, *building], env=variables, cwd=folder)
    return output_of([*wrapper, *case.launcher.split(), "./program"], env=variables, cwd=folder)


def from_python(python, case, under_run, folder, kept):
    launcher = [*under_run, *case.launcher.split()] if case.launcher else []
    command = [*launcher, python, HERE / "from_python.py", case.name]
    return output_of(command, env=variables_for(case, folder, kept), cwd=folder)


def variables_for(case, folder, kept):
    # No way may find its plugins or fonts in a cache that another wrote.
    return {"EXTDEPS_HOME": kept / "store", "XDG_CACHE_HOME": folder / "cache", **case.variables}
