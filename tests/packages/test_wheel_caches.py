"""Source builds by pip and uv under `run`, which must not get another build's cached wheel."""

import subprocess
import sys
from pathlib import Path

import pytest
from support.archives import pack
from support.channel import package_files
from support.children import run_cli

BACKEND = """
import subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    subprocess.run("g++ main.cc -ldemo -o program".split(), check=True)
    with zipfile.ZipFile(f"{folder}/user-1-py3-none-any.whl", "w") as wheel:
        wheel.write("program")
        wheel.writestr("user-1.dist-info/METADATA", open("PKG-INFO").read())
        wheel.writestr("user-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr("user-1.dist-info/RECORD", "")
    print("built", file=open(%r, "a"))
    return "user-1-py3-none-any.whl"
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


@pytest.mark.tools
@pytest.mark.parametrize("tool", ["pip", "uv pip"])
def test_a_wheel_is_reused_only_for_the_same_libraries(channel, run, tmp_path, tool):
    for version in "12":
        channel.add("demo", version, package_files("demo", version))
    files = {
        "backend.py": BACKEND % str(log := tmp_path / "log"),
        "pyproject.toml": PROJECT,
        "PKG-INFO": "Metadata-Version: 2.1\nName: user\nVersion: 1\n",
        "main.cc": "#include <demo.h>\nint main() { return demo_answer(); }",
    }
    (links := tmp_path / "links").mkdir()
    sdist = pack({f"user-1/{name}": text for name, text in files.items()}, "tar.gz")
    (links / "user-1.tar.gz").write_bytes(sdist)
    unset = dict.fromkeys(("PIP_CACHE_DIR", "PIP_NO_CACHE_DIR", "UV_CACHE_DIR", "UV_NO_CACHE"))
    env = unset | {"XDG_CACHE_HOME": tmp_path / "cache"}

    def answer(version, target):
        install = [sys.executable, "-m", *tool.split(), "install", "--no-index", "-f", links]
        words = (
            "run",
            "--with",
            f"conda:demo=={version}",
            "--",
            *install,
            "--target",
            target,
            "user",
        )
        result = run_cli(*words, env=env)
        assert result.returncode == 0, result.stderr
        return subprocess.run(Path(target, "program").absolute()).returncode

    assert [answer(1, "a"), answer(2, "b")] == [1, 2]
    builds = log.read_text()
    assert (answer(1, "c"), log.read_text()) == (1, builds)
    run("remove", "conda:demo==1")
    assert answer(2, "d") == 2
