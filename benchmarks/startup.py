"""New processes, on a store that has all that they need."""

import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from installs import FIRST_RESULT
from measuring import Row, compare, require_equal, run

import extdeps

ROUNDS = 61
BARE_CTYPES = """
import ctypes, sys, numpy as np
a = np.arange(4, dtype="f4").reshape(2, 2)
c, two, plain = np.empty_like(a), ctypes.c_int64(2), ctypes.c_char(b"N")
source, target = ctypes.c_void_p(a.ctypes.data), ctypes.c_void_p(c.ctypes.data)
ctypes.CDLL(sys.argv[1]).dnnl_sgemm(
    plain, plain, two, two, two, ctypes.c_float(1), source, two, source, two,
    ctypes.c_float(0), target, two,
)
print(c.tolist())
"""


def _seconds_each(call: Callable[[], object]) -> float:
    return timeit.timeit(call, number=20) / 20


def rows() -> Iterator[Row]:
    ours = [sys.executable, "-c", FIRST_RESULT]
    bare = [sys.executable, "-c", BARE_CTYPES, extdeps.install("mkl").libraries[0]]
    label = "Warm process to the first result"
    require_equal(label, run(ours)[1], run(bare)[1])
    yield from compare(label, lambda: run(ours)[0], {"bare ctypes": lambda: run(bare)[0]}, ROUNDS)

    program = "import ctypes, sys; print({}.ZSTD_versionNumber())"
    zstd = extdeps.install("conda:zstd").libraries[0]
    peer = [sys.executable, "-c", program.format("ctypes.CDLL(sys.argv[1])"), zstd]
    for label, opened in {
        "Warm load of a small package, without NumPy": "load('conda:zstd').library.cdll",
        "Warm bind and one call, without NumPy": "bind('conda:zstd')",
    }.items():
        command = [sys.executable, "-c", "import extdeps; " + program.format(f"extdeps.{opened}")]
        require_equal(label, run(command)[1], run(peer)[1])
        peers = {"bare ctypes": lambda: run(peer)[0]}
        yield from compare(label, lambda command=command: run(command)[0], peers, ROUNDS)

    for name, spec in {"mkl": "mkl", "that package": "conda:zstd"}.items():
        again = partial(_seconds_each, partial(extdeps.load, spec))
        yield from compare(f"A second load of {name}", again, {"the goal": lambda: 2e-4}, ROUNDS)

    install = [Path(sys.executable).with_name("extdeps"), "install", "mkl"]
    click = {"import click": lambda: run([sys.executable, "-c", "import click"])[0]}
    yield from compare("install mkl, already installed", lambda: run(install)[0], click, ROUNDS)

    with tempfile.TemporaryDirectory() as folder:
        synced, plain = (
            [f"{folder}/{name}/bin/python", "-c", "pass"] for name in ("synced", "plain")
        )
        run([sys.executable, "-m", "venv", "--without-pip", f"{folder}/synced", f"{folder}/plain"])
        run([sys.executable, "-m", "extdeps", "sync", "conda:zstd", "--python", synced[0]])
        label = "python -c pass, in a synced environment"
        peers = {"not synced": lambda: run(plain)[0]}
        yield from compare(label, lambda: run(synced)[0], peers, 5 * ROUNDS)
