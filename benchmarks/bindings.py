"""extdeps.bind, beside ctypes with argument types that are written by hand."""

import ctypes
import os
import shutil
import sys
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import Row, Trial, compare, require_equal, run
from startup import BARE_CTYPES

import extdeps

WARM = (
    "import extdeps, numpy as np; a = np.arange(4, dtype='f4').reshape(2, 2); c = a.copy(); "
    "extdeps.bind('mkl').dnnl_sgemm('N', 'N', 2, 2, 2, 1, a, 2, a, 2, 0, c, 2); print(c.tolist())"
)
CALLS = 20_000


def rows() -> Iterator[Row]:
    yield from _first_bind()
    ours = [sys.executable, "-c", WARM]
    bare = [sys.executable, "-c", BARE_CTYPES, extdeps.install("mkl", ops=False).libraries[0]]
    label = "Warm process to the first result through bind"
    require_equal(label, run(ours)[1], run(bare)[1])
    yield from compare(label, lambda: run(ours)[0], {"bare ctypes": lambda: run(bare)[0]}, 41)

    gsl = extdeps.bind("conda:gsl", ["gsl/gsl_math.h", "gsl/gsl_statistics_double.h"])
    plain, double, size = gsl.library.cdll, ctypes.c_double, ctypes.c_size_t
    vector = np.ctypeslib.ndpointer(np.float64, flags="C")
    for label, name, argtypes, arguments in (
        ("A call with two scalars", "gsl_pow_int", [double, ctypes.c_int], (1.5, 2)),
        ("A call with an array", "gsl_stats_max", [vector, size, size], (np.ones(2), 1, 2)),
    ):
        peer = plain[name]
        peer.argtypes, peer.restype = argtypes, double
        require_equal(label, getattr(gsl, name)(*arguments), peer(*arguments))
        yield from compare(
            label, _timer(getattr(gsl, name), arguments), {"ctypes": _timer(peer, arguments)}, 31
        )


def _timer(function: object, arguments: tuple[object, ...]) -> Trial:
    names = [f"a{at}" for at in range(len(arguments))]
    scope = {"function": function, **dict(zip(names, arguments, strict=True))}
    timer = timeit.Timer(f"function({', '.join(names)})", globals=scope)
    return lambda: timer.timeit(CALLS) / CALLS


def _first_bind() -> list[Row]:
    extdeps.install("cublas", ops=False)

    def first() -> float:
        for folder in Path(os.environ["XDG_CACHE_HOME"]).glob("extdeps/builds-v1/binding-*"):
            shutil.rmtree(folder)
        return run([sys.executable, "-c", "import extdeps; extdeps.bind('cublas', 'cublas_v2.h')"])[
            0
        ]

    return compare("First bind of cublas_v2.h, in a new process", first, {"the goal": lambda: 3}, 5)
