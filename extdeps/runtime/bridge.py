"""Building and loading the call bridge."""

import os
from typing import TYPE_CHECKING, Any

from extdeps.build.cache import Build, BuildTarget
from extdeps.build.toolchain import INCLUDE, Toolchain
from extdeps.runtime.descriptions import Bridge

if TYPE_CHECKING:
    from extdeps.build.builder import Job

_SOURCE = os.path.join(os.path.dirname(os.path.realpath(__file__)), "native", "bridge.cc")

# Where nothing can be compiled, a bridge that an earlier release built is used as it is. So this
# must change with any change to what the bridge and this package say to each other.
_PROTOCOL = 7


_loaded: dict[str, Bridge] = {}


def bridge_target(toolchain: Toolchain) -> BuildTarget:
    return BuildTarget(toolchain, "bridge", "the call bridge", {"protocol": _PROTOCOL})


def bridge_job() -> "Job":
    from extdeps.build.builder import Builder, Job, Unit

    def link(builder: Builder, objects: list[str]) -> str:
        builder.link(objects, "bridge.so", ["-shared", "-Wl,--as-needed", "-ldl"])
        return "bridge.so"

    unit = Unit(
        "the call bridge", [f"-I{INCLUDE}", "-fvisibility=hidden", "-fno-plt"], path=_SOURCE
    )
    return Job([unit], link, made_by=["runtime/bridge.py"])


def load_bridge(built: Build) -> Bridge:
    if built.path not in _loaded:
        import ctypes

        import numpy

        from extdeps.build.loading import open_build
        from extdeps.runtime import hooks
        from extdeps.runtime.arrays import NUMPY

        start = open_build(built, ctypes.PyDLL).extdeps_bridge
        start.argtypes, start.restype = (ctypes.py_object, ctypes.c_size_t), ctypes.py_object
        bridge = Bridge(*start(hooks, object.__basicsize__))
        core: Any = numpy._core if int(numpy.__version__.partition(".")[0]) >= 2 else numpy.core  # type: ignore[attr-defined]
        dtypes = (None if name == "bfloat16" else numpy.dtype(name) for name in bridge.dtype_names)
        bridge.use_numpy(NUMPY, core._multiarray_umath._ARRAY_API, tuple(dtypes))
        _loaded[built.path] = bridge
    return _loaded[built.path]
