"""Runs the benchmarks: python benchmarks/run.py [GROUP...]"""

import compileall
import importlib
import os
import subprocess
import sys
import tempfile

from measuring import print_rows

import extdeps

GROUPS = ("installs", "packages", "startup", "calls", "graphs", "bindings", "mkl_ops", "gpu_ops")


def run_group(group: str) -> None:
    module = importlib.import_module(group)
    print_rows(module.rows())
    if hasattr(module, "peak_memory"):
        print(f"Peak memory of that install: {module.peak_memory() / 1e6:.0f} MB")


def main() -> None:
    groups = sys.argv[1:] or GROUPS
    if unknown := set(groups) - set(GROUPS):
        sys.exit(f"There is no group {', '.join(unknown)}. Choose from: {', '.join(GROUPS)}.")
    # As pip does on install. A checkout may have been kept from writing its bytecode.
    compileall.compile_dir(os.path.dirname(extdeps.__file__), quiet=1)
    if len(groups) > 1:
        # A process each, so that one's threads and imports do not weigh on the next.
        for group in groups:
            subprocess.run([sys.executable, __file__, group], check=True)
        return
    with tempfile.TemporaryDirectory() as cache:
        # An empty store in its default place, since finding that is part of a user's time.
        os.environ.pop("EXTDEPS_HOME", None)
        os.environ["XDG_CACHE_HOME"] = cache
        run_group(groups[0])


if __name__ == "__main__":
    main()
