#!/bin/sh
# Writes the wheel into dist/. It needs a Python that has extdeps and build.
set -e
cd "$(dirname "$0")"
rm -rf airy/built kernels.json
python -m extdeps lock
EXTDEPS_RECORD=kernels.json python -m airy
python -m extdeps build kernels.json --dest airy/built --glibc 2.28
python -m build --wheel
