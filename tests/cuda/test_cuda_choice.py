"""Choosing the CUDA major and the GPU architectures. Nothing here needs NVIDIA's libraries."""

import json

import pytest
from support.children import run_cli, run_python
from support.drivers import stub_driver
from support.libraries import shared_object, write_tree

import extdeps
from extdeps.cuda.archs import requested_archs, runs_on
from extdeps.settings import Settings


def chosen(env):
    result = run_cli("info", "cublas", "--json", env=env)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    return report["cuda"], report["version"]


@pytest.mark.parametrize(
    ("supported", "major"), [(13010, "13"), (14000, "13"), (12080, "12"), (12000, "12")]
)
def test_the_driver_chooses(store, tmp_path, supported, major):
    version = {"13": "13.1.0.3", "12": "12.8.4.1"}[major]
    assert chosen(stub_driver(tmp_path / "driver", supported)) == (major, version)


@pytest.mark.parametrize(
    ("gpus", "major"), [([70], "12"), ([90, 61], "12"), ([75], "13"), ([0, 75], "13"), ([], "13")]
)
def test_a_new_driver_gives_the_newest_that_supports_every_gpu(store, tmp_path, gpus, major):
    assert chosen(stub_driver(tmp_path / "driver", 13000, gpus))[0] == major


def test_a_choice_that_suits_one_of_the_gpus_stands(store, tmp_path):
    env = {**stub_driver(tmp_path / "driver", gpus=[61, 90]), "EXTDEPS_CUDA": "13"}
    assert chosen(env)[0] == "13"


def test_the_environment_comes_before_the_driver_and_the_setting_before_both(store, tmp_path):
    site = write_tree(
        tmp_path / "site", {"nvidia_cuda_runtime_cu12-12.8.90.dist-info/METADATA": ""}
    )
    env = {**stub_driver(tmp_path / "driver"), "PYTHONPATH": site}
    assert chosen(env)[0] == "12"
    assert chosen({**env, "EXTDEPS_CUDA": " 13.0 "})[0] == "13"


@pytest.mark.parametrize(
    ("supported", "gpu", "setting", "old", "remedy"),
    [
        (12040, 90, "13", "driver", "or set EXTDEPS_CUDA=12"),
        (11080, 90, None, "driver", "Update the driver."),
        (13000, 70, "13", "GPU", "Set EXTDEPS_CUDA=12"),
        (12040, 37, None, "GPU", "Use a newer GPU."),
    ],
)
def test_what_is_too_old_is_named_before_any_download(
    store, tmp_path, supported, gpu, setting, old, remedy
):
    env = {**stub_driver(tmp_path / "driver", supported, [gpu]), "EXTDEPS_CUDA": setting}
    result = run_cli("install", "cublas", env=env)
    assert result.returncode == 1
    assert f"{old} is too old" in result.stderr and remedy in result.stderr
    assert not store.exists()


def test_a_release_that_dropped_the_gpu_is_not_downloaded(store, tmp_path):
    env = stub_driver(tmp_path / "driver", gpus=[70])
    result = run_cli("install", "cudnn", "--no-ops", "--source", "download", env=env)
    assert result.returncode == 1 and "sm_70, and cudnn 9.19.0 needs sm_75" in result.stderr
    assert not list(store.glob("libraries-v2/*"))


def test_a_cuda_failure_does_not_stop_another_library(tmp_path):
    result = run_cli("install", "cublas", "mkl", env=stub_driver(tmp_path / "driver", 11080))
    assert result.returncode == 1
    assert "driver is too old" in result.stderr and "is ready" in result.stderr


def test_majors_cannot_be_mixed(store, tmp_path):
    runtime = write_tree(tmp_path, {"libcudart.so.12": shared_object("int a;", "libcudart.so.12")})
    program = """
        import ctypes
        ctypes.CDLL(sys.argv[1])
        try:
            extdeps.load("cublas")
        except extdeps.LoadError as error:
            print(error)
    """
    said = run_python(program, runtime / "libcudart.so.12", env={"EXTDEPS_CUDA": "13"})
    assert "majors cannot be mixed" in said
    assert f"{runtime}/libcudart.so.12" in said and "EXTDEPS_CUDA=12" in said


def test_an_unknown_major(store, monkeypatch):
    monkeypatch.setenv("EXTDEPS_CUDA", "11")
    with pytest.raises(extdeps.SettingsError, match="'11' is not one of 13, 12"):
        extdeps.install("cublas")


@pytest.mark.parametrize(
    ("environ", "archs"),
    [
        ({"EXTDEPS_CUDA_ARCHS": "90;80"}, ("80", "90")),
        ({"EXTDEPS_CUDA_ARCHS": "8.0 9.0+PTX 9.0"}, ("80", "90+PTX")),
        ({"EXTDEPS_CUDA_ARCHS": "sm_90a, compute_120, 10.0f"}, ("90a", "100f", "120+PTX")),
        ({"TORCH_CUDA_ARCH_LIST": "Ampere"}, ("80", "86+PTX")),
        ({"TORCH_CUDA_ARCH_LIST": "7.5", "EXTDEPS_CUDA_ARCHS": "89"}, ("89",)),
        ({"EXTDEPS_CUDA_ARCHS": " "}, ()),
    ],
)
def test_spellings_of_architectures(environ, archs):
    assert requested_archs(Settings(environ)) == archs


@pytest.mark.parametrize("text", ["9", "sm90", "90+", "h100"])
def test_a_misspelt_architecture(text):
    with pytest.raises(extdeps.SettingsError, match="not a GPU architecture"):
        requested_archs(Settings({"EXTDEPS_CUDA_ARCHS": text}))


@pytest.mark.parametrize(
    ("arch", "gpus"),
    [
        ("80", [80, 86]),
        ("86", [86]),
        ("86+PTX", [86, 90, 100, 103]),
        ("90a+PTX", [90]),
        ("100f+PTX", [100, 103]),
    ],
)
def test_which_gpus_an_architecture_serves(arch, gpus):
    assert [gpu for gpu in (75, 80, 86, 90, 100, 103) if runs_on(arch, gpu)] == gpus


def test_an_override_may_lack_the_toolkits_version_header(store, tmp_path):
    headers = {f"include/crt/host_{name}.h": "" for name in ("defines", "config")}
    root = write_tree(tmp_path / "crt", headers)
    result = run_cli("doctor", "--json", env={"EXTDEPS_CUDA_CRT_ROOT": root, "EXTDEPS_CUDA": "12"})
    (crt,) = (one for one in json.loads(result.stdout)["libraries"] if one["name"] == "cuda-crt")
    assert crt["chosen"] == f"{root} (EXTDEPS_CUDA_CRT_ROOT)"
