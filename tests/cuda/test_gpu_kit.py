"""The GPU kit, rehearsed offline in a new environment, on stand-ins. No GPU runs any of this."""

import os
import platform
import re
import subprocess
import sys
import venv
from importlib import metadata

import pytest
import test_cub_kernels
from packaging.requirements import Requirement
from support import standins
from support.children import finish, start, wait_until
from support.libraries import shared_object, write_tree

pytestmark = [pytest.mark.cuda, pytest.mark.torch, pytest.mark.tools]

OFFLINE = ("unshare", "--map-root-user", "--net")


@pytest.fixture(scope="module")
def kit(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("kit") / "gpu-kit"
    target = ["--python", "{}.{}".format(*sys.version_info), "--arch", platform.machine()]
    build = [sys.executable, pytestconfig.rootpath / "gpu_kit/build.py", *target, "--dest", folder]
    subprocess.run(build, check=True)
    return folder


def link_package(name, site):
    package = metadata.distribution(name)
    for top in {file.parts[0] for file in package.files} - {"..", *os.listdir(site)}:
        (site / top).symlink_to(package.locate_file(top))
    for need in map(Requirement, package.requires or ()):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            link_package(need.name, site)


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """One that has NumPy and torch, and neither pip, pytest nor extdeps."""
    folder = tmp_path_factory.mktemp("target")
    venv.create(folder, symlinks=True)
    for name in ("numpy", "torch"):
        link_package(name, *folder.glob("lib/*/site-packages"))
    return folder / "bin/python"


@pytest.fixture(scope="module")
def workbench(tmp_path_factory):
    return standins.Workbench(tmp_path_factory.mktemp("standins"))


@pytest.fixture
def start_kit(kit, python, tmp_path):
    """Its home, its temporary folder and its current folder are all `tmp_path`."""

    def begin(*arguments, env=()):
        environ = {"PATH": os.environ["PATH"], "HOME": tmp_path, "TMPDIR": tmp_path, **dict(env)}
        settings = [f"{name}={value}" for name, value in environ.items()]
        command = [*OFFLINE, "env", "-i", *settings, python, kit / "run", *arguments]
        return start(command, cwd=tmp_path)

    return begin


def rehearse(start_kit, workbench, tmp_path, half, names):
    env = {standins.SWITCH: 1}
    for name in names:
        env |= workbench.roots(name)
    result = finish(start_kit(*half, "--rehearse", "--only", *names, env=env))
    assert result.returncode == 0, result.stdout + result.stderr
    assert os.listdir(tmp_path) == ["gpu-report.txt"]
    report = (tmp_path / "gpu-report.txt").read_text()
    assert result.stdout.startswith(report) and "nothing ran on a GPU" in report
    return report


def test_a_whole_run(start_kit, workbench, tmp_path):
    report = rehearse(start_kit, workbench, tmp_path, [], ["cublas"])
    steps = ["doctor", "build cublas", "smoke cublas", "tests", "bench cublas"]
    assert re.findall(r"^== (.*): ok", report, re.MULTILINE) == steps
    assert re.fullmatch(r"\d+ passed in .*", report.splitlines()[-1])
    assert "matmul, like for like: geometric mean" in report


def test_the_benchmarks_alone(start_kit, workbench, tmp_path):
    report = rehearse(start_kit, workbench, tmp_path, ["bench"], ["cudnn", "cutt"])
    assert report.endswith("No test ran.\n")
    for rows in ("conv, both by default", "conv, both tuned", "transpose, short rows"):
        assert f"{rows}: geometric mean" in report


class TestWithHostLoopsForCub:
    cub = vars(test_cub_kernels.TestWithHostLoopsForCub)["cub"]

    def test_its_benchmarks_agree_with_torch(self, cub, monkeypatch, pytestconfig):
        monkeypatch.syspath_prepend(pytestconfig.rootpath / "benchmarks")
        import gpu_ops

        first, *others = gpu_ops.CONTESTS["cub"](cub, gpu_ops.small_on_the_cpu)
        assert all(gpu_ops.measure(contest) for contest in (first, *others))
        with pytest.raises(RuntimeError, match="differs from torch's"):
            gpu_ops.measure(first._replace(ours=lambda: -first.ours()))


def test_it_brings_what_torchs_wheels_lack(kit):
    names = " ".join(os.listdir(kit / "mirror"))
    parts = ("cutt", "cuda_crt", "cuda_cccl", "nvml", "profiler_api", "cuobjdump", "nvdisasm")
    assert all(part in names for part in parts)


def test_with_no_gpu_it_says_so(start_kit, tmp_path):
    result = finish(start_kit(env={"CUDA_VISIBLE_DEVICES": ""}))
    assert result.returncode == 1 and "There is no GPU" in result.stderr
    assert not os.listdir(tmp_path)


def test_a_run_that_is_stopped_leaves_its_report(start_kit, tmp_path):
    child, report = start_kit("--rehearse"), tmp_path / "gpu-report.txt"
    wait_until(lambda: report.exists() and "== doctor" in report.read_text())
    child.terminate()
    assert finish(child).returncode == 1
    assert "tests: NOT RUN" in report.read_text() and os.listdir(tmp_path) == [report.name]


FAULTY_TESTS = """
import os, pytest
@pytest.mark.parametrize("case", [1, 2])
def test_wide(case): assert "FAULT" not in os.environ
def test_fault(): os.environ["FAULT"] = "1"; raise RuntimeError("an illegal address")
"""
FAULTY_DRIVER = """
#include <stdlib.h>
extern "C" int cuCtxSynchronize() { return getenv("FAULT") ? 700 : 0; }
"""


def test_the_broadest_come_first_and_a_fault_spoils_no_other(tmp_path):
    files = {"test_a.py": FAULTY_TESTS, "test_b.py": "def test_other(): pass"}
    write_tree(tmp_path, files | {"libcuda.so.1": shared_object(FAULTY_DRIVER, "libcuda.so.1")})
    command = [sys.executable, "-m", "pytest", "-v", "-n1", "-p", "gpu_kit.pytest_plugin"]
    env = {"LD_LIBRARY_PATH": tmp_path, "PYTEST_XDIST_WORKER": None, "PYTEST_ADDOPTS": None}
    said = finish(start(command, env, cwd=tmp_path)).stdout
    ends = re.findall(r"\] (PASSED|FAILED) \S+::test_(\S+)", said)
    assert list(dict.fromkeys(ends)) == [
        ("PASSED", "wide[1]"),
        ("PASSED", "other"),
        ("FAILED", "fault"),
        ("PASSED", "wide[2]"),
    ]
    assert said.index("RuntimeError: an illegal address") < said.index("test_wide[2]")
