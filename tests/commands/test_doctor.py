import json
import re

from support.children import run_cli
from support.drivers import stub_driver
from support.libraries import Recipes, detection, library_files, write_tree

# Keeps a toolkit that this machine may have from being tried, which takes seconds.
NO_NVCC = {"EXTDEPS_CUDA": "12", "nvcc_path": None, "CUDA_HOME": None}


def doctor(**env):
    result = run_cli("doctor", "--json", env={**NO_NVCC, **env})
    return result.returncode, json.loads(result.stdout)


def test_it_reports_the_driver_and_leaves_the_store_alone(store, tmp_path):
    status, report = doctor(**stub_driver(tmp_path / "driver", 12080, gpus=(80, 90)))
    assert (status, report["problems"]) == (0, [])
    assert "version" in report["compiler"]["version"]
    assert report["driver"] == {"cuda": "12.8"}
    assert report["gpus"] == [{"name": "Stub GPU", "capability": number} for number in (80, 90)]
    assert report["cuda"]["archs"] == ["80", "90"]
    assert not store.exists()


def test_it_shows_every_copy_and_which_wins(store, tmp_path):
    recipes = Recipes(tmp_path / "recipes")
    recipes.write(detect=detection(min_version="1.0"))
    old = write_tree(tmp_path / "old", library_files(version="0.9"))
    first = write_tree(tmp_path / "first", library_files(version="1.1"))
    second = write_tree(tmp_path / "second", library_files(version="1.2"))
    env = {"EXTDEPS_RECIPES": recipes.folder, "CMAKE_PREFIX_PATH": f"{old}:{first}:{second}"}

    (demo,) = (one for one in doctor(**env)[1]["libraries"] if one["name"] == "demo")
    states = [(copy["place"].split()[0], copy["usable"], copy["chosen"]) for copy in demo["copies"]]
    assert states[:3] == [
        (str(old), False, False),
        (str(first), True, True),
        (str(second), True, False),
    ]
    assert "too old" in demo["copies"][0]["reason"]
    text = run_cli("doctor", "--all", env={**NO_NVCC, **env}).stdout
    assert f"* {first} (CMAKE_PREFIX_PATH): version 1.1, not installed yet" in text


def test_each_problem_has_a_remedy(store, tmp_path):
    driver = stub_driver(tmp_path / "stubs", status=34)
    status, report = doctor(CXX="no-such-compiler", EXTDEPS_MKL_ROOT=tmp_path, **driver)
    remedies = {problem["problem"]: problem["remedy"] for problem in report["problems"]}
    assert status == 1
    for cause, remedy in (
        ("no-such-compiler", "apt install g++"),
        ("the toolkit's stub", "driver"),
        ("cannot use the mkl", "EXTDEPS_MKL_ROOT"),
    ):
        assert any(cause in problem and remedy in text for problem, text in remedies.items())


def test_it_leads_with_problems_and_then_what_is_installed(store, tmp_path):
    recipes = Recipes(tmp_path / "recipes")
    recipes.write(detect=detection())
    recipes.write("other")
    env = {**NO_NVCC, "EXTDEPS_RECIPES": recipes.folder, **stub_driver(tmp_path / "s", status=34)}
    rival = {"CMAKE_PREFIX_PATH": write_tree(tmp_path / "sdk", library_files(version="1.1"))}
    before = run_cli("doctor", env=env | rival).stdout
    assert before.startswith("warning: CUDA ops") and "Nothing is installed." in before
    assert re.search(r"not installed:\n.*demo", before)

    assert run_cli("install", "demo", "other", env=env).returncode == 0
    text = run_cli("doctor", env=env | rival).stdout
    assert re.search(r"Installed:\n.*\n  demo +1\.0 .*\n  other +1\.0 ", text)
    assert "demo: " in text and "(CMAKE_PREFIX_PATH): version 1.1, not installed yet" in text
    assert "other: " not in text and "cutlass" not in text
