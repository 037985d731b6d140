"""Building the ordinary CUDA projects beside this file under `extdeps run --with cuda-toolkit`."""

import shlex
import shutil
import sys
from pathlib import Path

from support.children import run_cli

CMAKE_PROJECT = Path(__file__).with_name("cmake_project")
TORCH_EXTENSION = Path(__file__).with_name("torch_extension")
# A makefile's way, with no CMake.
PLAIN_BUILDS = f"""
    sources={shlex.quote(str(CMAKE_PROJECT))}
    nvcc -arch=sm_75 -rdc=true "$sources/kernels.cu" "$sources/twice.cu" -lcuda -lcublas -o kernels
    gcc "$sources/driver.c" "$sources/indirect.c" -lcuda -lnvidia-ml -o driver
"""


def under_toolkit(script, folder, spec="cuda-toolkit", env=()):
    """What a shell script prints. It must succeed."""
    result = run_cli("run", "--with", spec, "--", "sh", "-ec", script, cwd=folder, env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def build_torch_extension(folder, spec="cuda-toolkit", env=(), prelude=""):
    """Returns its library. `prelude` is Python that runs before setup.py."""
    shutil.copytree(TORCH_EXTENSION, folder, dirs_exist_ok=True)
    program = f"{prelude}\nimport runpy; runpy.run_path('setup.py')"
    command = [sys.executable, "-c", program, "build_ext", "--inplace"]
    under_toolkit(shlex.join(command), folder, spec, env)
    (library,) = folder.glob("scaling.*.so")
    return library
