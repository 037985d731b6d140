"""What this Python lacks is of the same minor version of CUDA as the wheels that it has."""

import json

import pytest
from support.children import run_cli
from support.libraries import detection, library_files, write_tree

RUNTIME_WHEEL = {"nvidia_cuda_runtime_cu12-12.6.77.dist-info/METADATA": ""}


@pytest.fixture
def site(recipes, tmp_path):
    """With the runtime's wheel for 12.6. The recipe demo has 12.8 first, and then 12.6."""
    versions = ("12.8.1", "12.6.1")
    variants = [recipes.variant("demo", version, when={"cuda": "12"}) for version in versions]
    recipes.write("demo", variants, follows_cuda=True, detect=detection(variables=["DEMO_HOME"]))
    return write_tree(tmp_path / "site", RUNTIME_WHEEL)


def installed(site, *arguments, cwd=None, **env):
    result = run_cli("install", *arguments, "--json", env={"PYTHONPATH": site, **env}, cwd=cwd)
    assert result.returncode == 0, result.stderr
    (report,) = json.loads(result.stdout)
    return report["version"], report["origin"]


@pytest.mark.parametrize(
    ("arguments", "env", "version"),
    [
        (["demo"], {}, "12.6.1"),
        (["demo"], {"EXTDEPS_CUDA": "12"}, "12.6.1"),
        (["demo"], {"EXTDEPS_CUDA": "12.8"}, "12.8.1"),
        (["demo==12.8"], {}, "12.8.1"),
        (["demo>=12.7"], {}, "12.8.1"),
        (["demo", "--source", "download"], {}, "12.8.1"),
    ],
)
def test_the_wheels_decide_unless_something_else_does(site, arguments, env, version):
    assert installed(site, *arguments, **env) == (version, "download")


def test_the_machines_copy_of_another_minor_serves_only_as_a_last_resort(site, tmp_path):
    home = write_tree(tmp_path / "toolkit", library_files("demo", "12.4.1"))
    assert installed(site, "demo", "--offline", DEMO_HOME=home) == ("12.4.1", "system")
    assert installed(site, "demo", "--source", "system", DEMO_HOME=home) == ("12.4.1", "system")
    assert installed(site, "demo", DEMO_HOME=home) == ("12.6.1", "download")
    assert installed(site, "demo", EXTDEPS_DEMO_ROOT=home) == ("12.4.1", "override")


def test_a_minor_that_the_recipe_lacks_gives_way(site, tmp_path):
    wheel = {"nvidia_cuda_runtime_cu12-12.1.105.dist-info/METADATA": ""}
    assert installed(write_tree(tmp_path / "older", wheel), "demo")[0] == "12.8.1"


def test_a_wheel_of_a_later_minor_is_used_without_a_warning(site, recipes):
    for name, version, needs in [("cuda", "12.6.77", []), ("demo", "12.9.1", ["cuda"])]:
        pins = {"package": f"{name}==12.6.1", "file": f"{name}.whl", "root": name}
        variant = recipes.variant(name, "12.6.1", pins=pins, when={"cuda": "12"})
        recipes.write(name, [variant], follows_cuda=True, detect=detection(name), needs=needs)
        files = library_files(name, version, lib=f"{name}/lib", include=f"{name}/include")
        write_tree(site, {**files, f"{name}-{version}.dist-info/METADATA": ""})
    result = run_cli("install", "demo", env={"PYTHONPATH": site})
    assert "demo 12.9.1 is ready (python)" in result.stderr and "mixed" not in result.stderr


def test_a_lock_file_comes_before_the_wheels(site, tmp_path):
    table = '[tool.extdeps]\nlibraries = ["demo"]\ncuda = ["12"]'
    project = write_tree(tmp_path / "project", {"pyproject.toml": table})
    assert run_cli("lock", cwd=project, env={"PYTHONPATH": site}).returncode == 0
    assert installed(site, cwd=project)[0] == "12.8.1"
