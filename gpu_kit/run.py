#!/usr/bin/env python3
"""Tests and times extdeps on this machine's GPU, and writes a report as it goes.

It needs no network, and installs only into a temporary folder. `make gpu-kit` makes this file the
kit's `run`, which starts with nothing but Python's standard library.
"""

import argparse
import ctypes
import json
import os
import platform
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import TextIO

KIT = Path(__file__).resolve().parent
TIMED = ("cublas", "cudnn", "cub", "cutt")
WITH_OPS = (*TIMED, "curand")
LIBRARIES = (*WITH_OPS, "cuda", "nvcc", "cusparse", "cufft", "nccl", "cuda-toolkit")
EXTDEPS = (sys.executable, "-m", "extdeps")
PEERS = ("numpy", "torch", "cupy", "jax", "nvidia", "cuda")
GPU_BYTES_PER_WORKER = 4 << 30
SECONDS_TO_WIND_UP = 10


class Steps:
    """Runs commands in the kit's environment, and reports what they print at once."""

    def __init__(self, report: TextIO, scratch: Path, minutes: float) -> None:
        self.outcomes: list[tuple[bool, str]] = []
        self.last_lines: dict[str, str] = {}
        self.seconds = 60 * minutes
        self._report, self._scratch, self._start = report, scratch, time.monotonic()
        self._lock = threading.RLock()
        self._running: set[int] = set()
        self._is_stopped = False
        self._environ = prepare(scratch)

    def say(self, text: str) -> None:
        with self._lock:
            for stream in (self._report, sys.stdout):
                print(text, file=stream, flush=True)

    def run(
        self, name: str, command: Sequence[str], until: float, env: Mapping[str, str] = {}
    ) -> None:
        """`until` is the share of the whole time by which it must have ended."""
        start = time.monotonic()
        allowed = self._start + until * self.seconds - start
        with self._lock:
            if allowed <= 0 or self._is_stopped:
                self.outcomes.append((False, f"{name}: NOT RUN"))
                return
            self.say(f"== {name}, at {start - self._start:.0f} s")
            child = subprocess.Popen(
                command,
                cwd=self._scratch / "source",
                env={**self._environ, **env},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,
            )
            self._running.add(child.pid)
        if self._is_stopped:  # the signal came while it was being started
            self._kill(child.pid)
        # In a thread, since a process that hangs in the driver may never close its output.
        relay = threading.Thread(target=self._relay, args=(name, child.stdout), daemon=True)
        relay.start()
        try:
            status = child.wait(allowed)
            verdict = f"FAILED with status {status}" if status else "ok"
        except subprocess.TimeoutExpired:
            verdict = "CUT OFF"
            child.send_signal(signal.SIGINT)  # pytest then sums up
            relay.join(SECONDS_TO_WIND_UP)
        self._kill(child.pid)
        relay.join(SECONDS_TO_WIND_UP)
        outcome = f"{name}: {verdict} after {time.monotonic() - start:.0f} s"
        self.outcomes.append((verdict == "ok", outcome))
        self.say(f"== {outcome}")

    def stop(self, *_: object) -> None:
        with self._lock:
            self._is_stopped = True
            for group in list(self._running):
                self._kill(group)

    def _kill(self, group: int) -> None:
        self._running.discard(group)
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)

    def _relay(self, name: str, output: TextIO) -> None:
        for line in output:
            self.last_lines[name] = line.strip("= \n")
            self.say(f"[{name}] {line.rstrip()}" if len(self._running) > 1 else line.rstrip())


def prepare(scratch: Path) -> dict[str, str]:
    """Unpacks the kit, and returns the variables under which it is used."""
    shutil.copytree(KIT / "source", scratch / "source", copy_function=shutil.copyfile)
    # Not a virtual environment, which would not see the torch of the one that we are in.
    for wheel in (KIT / "wheels").glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(scratch / "site")
    folders = [scratch / "source", scratch / "site", os.environ.get("PYTHONPATH")]
    environ = os.environ | {
        "PYTHONPATH": os.pathsep.join(str(folder) for folder in folders if folder),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "EXTDEPS_HOME": str(scratch / "store"),
        "EXTDEPS_MIRROR": str(KIT / "mirror"),
        "EXTDEPS_OFFLINE": "1",
        "EXTDEPS_SMOKE_TIMEOUT": "90",
        "TMPDIR": str(scratch),
        "CUDA_CACHE_PATH": str(scratch / "driver-cache"),
        "CUPY_CACHE_DIR": str(scratch / "cupy-cache"),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # else JAX takes most of the GPU's memory
        "COLUMNS": "160",
    }
    # Images list many architectures there, and each would be compiled.
    environ.pop("TORCH_CUDA_ARCH_LIST", None)
    environ.pop("PYTHONDONTWRITEBYTECODE", None)
    settings = [name for name in environ if name.startswith("EXTDEPS_")]
    return environ | {f"TEST_{name}": environ[name] for name in settings}


def gpu_memory() -> int:
    """The bytes of the first GPU. Without one, it ends the program."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"There is no GPU to test: NVIDIA's driver was not found ({error}).")
    device, size = ctypes.c_int(), ctypes.c_size_t()
    if status := (
        cuda.cuInit(0)
        or cuda.cuDeviceGet(ctypes.byref(device), 0)
        or cuda.cuDeviceTotalMem_v2(ctypes.byref(size), device)
    ):
        sys.exit(f"There is no GPU to test: NVIDIA's driver finds none (status {status}).")
    return size.value


def install(steps: Steps, names: Sequence[str]) -> None:
    def one(name: str) -> None:
        # With the GPU hidden first, a library whose smoke test fails there still reaches its tests.
        command = [*EXTDEPS, "install", name]
        steps.run(f"build {name}", command, 0.45, {"CUDA_VISIBLE_DEVICES": ""})
        steps.run(f"smoke {name}", [*command, "--no-ops", "--require-gpu"], 0.5)

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(one, names))


def test(steps: Steps, selection: Sequence[str], workers: int, until: float) -> None:
    command = [sys.executable, "-m", "pytest", "-p", "xdist.plugin", "-p", "gpu_kit.pytest_plugin"]
    command += ["-m", "gpu", "-v", "--tb=short", "--durations=10", "--color=no"]
    command += [f"--numprocesses={workers}", "--maxschedchunk=1", "--max-worker-restart=200"]
    # A test that hangs shows where, and its worker is replaced.
    command += ["-o", f"faulthandler_timeout={steps.seconds / 4}"]
    command += ["-o", "faulthandler_exit_on_timeout=true"]
    steps.run("tests", [*command, *selection], until, {"OMP_NUM_THREADS": "1"})


def bench(steps: Steps, names: Sequence[str], rehearse: bool) -> None:
    # A process and some time for each, so that a crash or a hang costs only its own figures.
    for index, name in enumerate(names, 1):
        command = [sys.executable, "benchmarks/gpu_ops.py", name, *["--rehearse"] * rehearse]
        steps.run(f"bench {name}", command, 1 - 0.04 * (len(names) - index))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("half", nargs="?", choices=["tests", "bench"], help="do only this half")
    add("--only", nargs="+", choices=WITH_OPS, help="take only these libraries")
    add("--report", default="gpu-report.txt", help="the file to add to (default: %(default)s)")
    add("--minutes", type=float, default=9, help="the time to end by (default: %(default)s)")
    add("--rehearse", action="store_true", help="for the project's CI, on stand-ins for a GPU")
    return parser.parse_args()


def main() -> int:
    options, facts = parse_arguments(), json.loads((KIT / "kit.json").read_text())
    workers = len(os.sched_getaffinity(0))
    if not options.rehearse:
        workers = max(1, min(workers, gpu_memory() // GPU_BYTES_PER_WORKER))
    here = f"Python {sys.version_info.major}.{sys.version_info.minor} on {platform.machine()}"
    if here != facts["target"]:
        sys.exit(f"This kit is for {facts['target']}, not {here}. See source/docs/guides/cuda.md.")
    names = options.only or (TIMED if options.half == "bench" else LIBRARIES)
    with (
        open(options.report, "a", encoding="utf-8") as report,
        tempfile.TemporaryDirectory(prefix="gpu-kit-", ignore_cleanup_errors=True) as scratch,
    ):
        steps = Steps(report, Path(scratch), options.minutes)
        for ending in (signal.SIGINT, signal.SIGTERM):
            signal.signal(ending, steps.stop)
        steps.say(f"extdeps {facts['commit']}, {here}, {platform.platform()}, {time.ctime()}")
        packages = {f"{one.name} {one.version}" for one in metadata.distributions()}
        steps.say(", ".join(sorted(one for one in packages if one.startswith(PEERS))))
        steps.run("doctor", [*EXTDEPS, "doctor", "--all"], 0.1)
        install(steps, names)
        if options.half != "bench":
            chosen = ["-k", " or ".join(f"_{name}_" for name in names)] if options.only else []
            test(steps, [*facts["test_files"], *chosen], workers, 1 if options.half else 0.78)
        if options.half != "tests":
            bench(steps, [name for name in names if name in TIMED], options.rehearse)
        steps.say("== Summary" + " of a rehearsal: nothing ran on a GPU" * options.rehearse)
        steps.say("\n".join(text for _, text in steps.outcomes))
        steps.say(steps.last_lines.get("tests", "No test ran."))
    print(f"The report is in {options.report}.")
    return 0 if all(is_ok for is_ok, _ in steps.outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
