"""The image of a point of light through a round aperture, from GSL's Bessel functions."""

from functools import cache
from pathlib import Path

import extdeps

_HERE = Path(__file__).parent
_BUILT = _HERE / "built"
# What `extdeps build` wrote has a copy of the lock file. Until then, the project's own serves.
LOCK = _BUILT / "extdeps.lock" if _BUILT.is_dir() else _HERE.parent

extdeps.add_base_store(_BUILT)


@cache
def _ops():
    return extdeps.compile_custom_ops([_HERE / "ops"], needs=["conda:gsl"], lock=LOCK)


def intensity(radii):
    """At each distance from the centre, where it is 1. Takes float32 or float64."""
    return _ops().airy(radii)


def dark_ring(number):
    """The radius of that ring, from 1."""
    gsl = extdeps.bind("conda:gsl", "gsl/gsl_sf_bessel.h", lock=LOCK)
    return gsl.gsl_sf_bessel_zero_J1(number)


def to_bytes(intensities):
    """A row of float64 as grey levels, with the faint rings brought out."""
    source = "for (int i = 0; i < in0_shape0; i++) @out(i) = 255 * std::sqrt(@in0(i));"
    return extdeps.code(
        intensities.shape, "uint8", [intensities], cpu_header="#include <cmath>", cpu_src=source
    )
