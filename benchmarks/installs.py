"""From an empty store, beside pip and uv installing the same wheels with no cache."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from measuring import Row, compare, require_equal, run

from extdeps.platform.machine import host_machine
from extdeps.recipe.catalogue import Catalogue
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import Platform, choose_variant
from extdeps.settings import Settings
from extdeps.store.digests import digest_file

ROUNDS = 5
FIRST_RESULT = (
    "import extdeps, numpy as np; a = np.arange(4, dtype='f4').reshape(2, 2); "
    "print(extdeps.load('mkl').matmul(a, a).tolist())"
)
PEAK_MEMORY = """
import extdeps, resource
extdeps.install("cublas", source="download", ops=False)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
"""
INSTALLERS = {
    "pip": [sys.executable, "-m", "pip", "install", "--no-cache-dir"],
    "uv": [sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--python", sys.executable],
}


def rows() -> Iterator[Row]:
    command = [sys.executable, "-c", FIRST_RESULT]
    yield from _contest("Empty store to the first mkl result", command, ["mkl"], "libdnnl.so.3.2")
    with tempfile.TemporaryDirectory() as folder:
        command = ["env", "PATH=/nowhere", _python_with_our_wheel(folder), "-Ic", FIRST_RESULT]
        label = "The same from our wheel, with no compiler"
        yield from _contest(label, command, ["mkl"], "libdnnl.so.3.2")
    command = [
        sys.executable,
        "-m",
        "extdeps",
        "install",
        "cublas",
        "--no-ops",
        "--source=download",
    ]
    recipes = ["cublas", "cuda", "cuda-crt", "cccl"]
    yield from _contest("install cublas, empty store", command, recipes, "libcublas.so.13")


def _python_with_our_wheel(folder: str) -> str:
    make = [
        "make",
        "-C",
        Path(__file__).parents[1],
        "wheel",
        f"VENV={sys.prefix}",
        f"DIST={folder}",
    ]
    run([*make, "--old-file", f"{sys.prefix}/.installed-test"], EXTDEPS_HOME=f"{folder}/store")
    run([sys.executable, "-m", "venv", f"{folder}/venv"])
    run(
        [python := f"{folder}/venv/bin/python", "-m", "pip", "install", *Path(folder).glob("*.whl")]
    )
    return python


def peak_memory() -> int:
    """Of our own process, in bytes, while it installs a 423 MB wheel."""
    with tempfile.TemporaryDirectory() as store:
        return int(run([sys.executable, "-c", PEAK_MEMORY], EXTDEPS_HOME=store, EXTDEPS_CUDA=13)[1])


def _contest(label: str, ours: Sequence[str], recipes: Sequence[str], library: str) -> list[Row]:
    digests = set()

    def trial(command: Sequence[str], takes_folder: bool) -> float:
        with tempfile.TemporaryDirectory() as folder:
            prefix = ["--no-deps", "--prefix", folder] if takes_folder else []
            seconds, printed = run([*command, *prefix], EXTDEPS_HOME=folder, EXTDEPS_CUDA=13)
            digests.add(digest_file(str(next(Path(folder).rglob(library)))))
        if FIRST_RESULT in command:
            require_equal(label, printed, "[[2.0, 3.0], [6.0, 11.0]]")
        return seconds

    wheels = _packages(recipes)
    peers = {
        name: lambda installer=installer: trial([*installer, *wheels], True)
        for name, installer in INSTALLERS.items()
    }
    measured = compare(label, lambda: trial(ours, False), peers, ROUNDS)
    require_equal(f"different copies of {library}", len(digests), 1)
    return measured


def _packages(recipes: Sequence[str]) -> list[str]:
    catalogue, platform = Catalogue(Settings()), Platform(host_machine(), "13")
    variants = (choose_variant(catalogue.find(Spec(n)).recipe, platform, Spec(n)) for n in recipes)
    return [archive.package for variant in variants if variant for archive in variant.archive]
