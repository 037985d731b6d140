"""The argument mapping: our real ops against host stand-ins. No GPU runs any of this.

For each standins/NAME.cc, a child process runs ops/test_NAME_ops.py, and standins/NAME_checks.py
if there is one: tests that only make sense on stand-ins.
"""

import sys

import pytest
from support import children, standins

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def workbench(tmp_path_factory):
    return standins.Workbench(tmp_path_factory.mktemp("standins"))


def files_of(name):
    checks = standins.SOURCES.glob(f"{name}_checks.py")
    return [standins.SOURCES.with_name("ops") / f"test_{name}_ops.py", *checks]


@pytest.mark.parametrize("name", standins.LIBRARIES)
def test_ops_pass_on_standins(workbench, name):
    assert workbench.run_tests(name, files_of(name), "not torch") > 0


@pytest.mark.torch
@pytest.mark.parametrize(
    "name",
    [name for name in standins.LIBRARIES if "mark.torch" in files_of(name)[0].read_text()],
)
def test_ops_pass_on_standins_with_torch_tensors(workbench, name):
    assert workbench.run_tests(name, files_of(name), "torch") > 0


def answers(name, settings):
    command = [sys.executable, standins.SOURCES.with_name("library_answers.py"), name]
    result = children.finish(children.start(command, settings))
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_the_standins_answer_as_the_real_libraries_do_without_a_gpu(workbench, tmp_path):
    real, imitated = {}, {}
    for name in ("curand", "cudnn"):
        real[name] = answers(name, {})
        imitated[name] = answers(name, {"EXTDEPS_HOME": tmp_path, **workbench.roots(name)})
    assert imitated["curand"] == real["curand"]
    # A stand-in may keep to the documents, where the real one takes more.
    refused = {line for line in real["cudnn"] if line.endswith("refused")}
    assert len(refused) > 40 and refused <= set(imitated["cudnn"])


@pytest.mark.parametrize("checks", ["cudart_checks.py", "fence_checks.py"])
def test_the_runtime_standin_and_users_ops_on_it(workbench, checks):
    assert workbench.run_tests("cuda", [standins.SOURCES / checks], "not torch") > 0


def test_inline_code_on_standins(workbench):
    files = [standins.SOURCES.with_name("ops") / "test_inline_cuda.py"]
    files.append(standins.SOURCES / "inline_checks.py")
    assert workbench.run_tests("cublas", files, "not torch", with_nvcc=True) > 0


@pytest.mark.torch
def test_the_handler_for_jax_on_standins(workbench):
    assert workbench.run_tests("cublas", [standins.SOURCES / "xla_checks.py"], "torch") > 0
