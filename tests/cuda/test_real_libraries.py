"""NVIDIA's real libraries install, compile, link and load. None of this needs a GPU."""

import json
import platform
import subprocess
import sys

import pytest
from support.children import run_cli, run_python

from extdeps.cuda.driver import gpus

pytestmark = pytest.mark.cuda

FIVE = ("cublas", "cudnn", "curand", "cub", "cutt")
SMOKE = "ran" if gpus() else "built"
LOAD_AND_CALL = """
    import json, numpy
    from extdeps.platform.proc import mapped_files
    a = numpy.ones((1, 1, 2, 2), "f4")
    calls = {
        "cublas": lambda ops: ops.matmul(a[0, 0], a[0, 0]),
        "cudnn": lambda ops: ops.conv(a, a),
        "curand": lambda ops: ops.random((3,)),
        "cub": lambda ops: ops.cumsum(a),
        "cutt": lambda ops: ops.transpose(a),
    }
    failures = []
    for name in sys.argv[1:]:
        ops = extdeps.load(name, source="download", offline=True)
        try:
            calls[name](ops)
        except extdeps.DeviceError as error:
            failures.append(str(error))
    print(json.dumps([failures, mapped_files()]))
"""


def nvidia_files(mapped):
    """The toolkit's libraries among the mapped files; the driver's and our ops are left out."""
    names = ("libcublas", "libcudart", "libcudnn", "libcurand", "libcutt", "libnvrtc")
    vendors = (path for path in mapped if "/builds-v1/" not in path)
    return [path for path in vendors if path.rpartition("/")[2].startswith(names)]


def install_load_and_call(store, names, env=()):
    result = run_cli("install", *names, "--source", "download", "--json", env=env)
    assert result.returncode == 0, result.stderr
    for report in json.loads(result.stdout):
        assert (report["origin"], report["smoke"]) == ("download", SMOKE)
        assert report["op_library"].startswith(str(store)) and report["ops"]
    failures, mapped = json.loads(run_python(LOAD_AND_CALL, *names, env=env))
    assert len(failures) == (0 if gpus() else len(names))
    assert all("libcuda.so.1" in failure and "driver" in failure for failure in failures)
    files = nvidia_files(mapped)
    assert all(path.startswith(str(store)) for path in files)
    return {path.rpartition("/")[2] for path in files}


def test_all_five_with_no_system_toolkit_in_use(store):
    names = install_load_and_call(store, FIVE)
    assert {"libcublasLt.so.13", "libcudart.so.13", "libcudnn_ops.so.9", "libcutt.so"} <= names
    # Nor did any header or compiler come from a toolkit of the machine's.
    for path in store.glob("builds-v1/*/*/manifest.json"):
        manifest = json.loads(path.read_text())
        outside = [name for name in {*manifest["inputs"], *manifest["toolchain"]} if name[0] == "/"]
        assert not [name for name in outside if "cuda" in name or "nvcc" in name]

    assert run_cli("verify").returncode == 0
    required = run_cli("install", "curand", "--source", "download", "--require-gpu")
    assert required.returncode == (0 if gpus() else 1)
    assert gpus() or "a GPU is required" in required.stderr


def test_cublas_for_cuda_12(store):
    names = install_load_and_call(store, ["cublas"], {"EXTDEPS_CUDA": "12"})
    assert names == {"libcublas.so.12", "libcublasLt.so.12", "libcudart.so.12"}


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Two of the wheels that torch brings, the runtime in another version than we pin."""
    site = tmp_path_factory.mktemp("site")
    packages = ["nvidia-cuda-runtime==13.0.88", "nvidia-curand==10.4.0.35"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*pip, *packages], check=True, capture_output=True)
    return site


@pytest.mark.parametrize("order", ["theirs(); ops = ours()", "ops = ours(); theirs()"])
def test_an_environments_wheels_are_used_and_held_once(store, wheels, order):
    program = f"""
        import ctypes, glob, json
        from extdeps.platform.proc import mapped_files
        def theirs():
            for path in glob.glob("{wheels}/nvidia/cu13/lib/*.so.*"):
                ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        def ours():
            return extdeps.load("curand")
        {order}
        print(json.dumps([ops.library.origin, ops.library.needs[0].origin, mapped_files()]))
    """
    *origins, mapped = json.loads(run_python(program, env={"PYTHONPATH": wheels}))
    assert origins == ["python", "python"]
    lib = wheels / "nvidia/cu13/lib"
    assert sorted(nvidia_files(mapped)) == [f"{lib}/libcudart.so.13", f"{lib}/libcurand.so.10"]
    assert not list(store.glob("libraries-v2/*/root/lib/libcu*"))


def test_the_libraries_without_ops(store):
    names = ["cusparse", "cufft", "nccl", *["tbb"] * (platform.machine() == "x86_64")]
    result = run_cli("install", *names, "--source", "download", "--json")
    assert result.returncode == 0, result.stderr
    smoke = {report["name"]: report["smoke"] for report in json.loads(result.stdout)}
    assert smoke == {name: "ran" if name == "tbb" else SMOKE for name in names}
    program = """
        import ctypes
        major = ctypes.c_int()
        extdeps.load("cusparse").library.cdll.cusparseGetProperty(0, ctypes.byref(major))
        print(major.value)
    """
    assert run_python(program) == "12"
