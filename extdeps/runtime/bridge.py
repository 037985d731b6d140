"""Loading the call bridge."""

import ctypes
from typing import TYPE_CHECKING, Any

import numpy

from extdeps.platform.loader import open_code
from extdeps.runtime import hooks
from extdeps.runtime.arrays import NUMPY
from extdeps.runtime.descriptions import Bridge

if TYPE_CHECKING:
    from extdeps.platform.loader import CodeFile

_loaded: dict[str, Bridge] = {}


def load_bridge(code: "CodeFile") -> Bridge:
    if (path := code[0]) not in _loaded:
        start = open_code(code, ctypes.PyDLL).extdeps_bridge
        start.argtypes, start.restype = (ctypes.py_object, ctypes.c_size_t), ctypes.py_object
        bridge = Bridge(*start(hooks, object.__basicsize__))
        core: Any = numpy._core if int(numpy.__version__.partition(".")[0]) >= 2 else numpy.core  # type: ignore[attr-defined]
        dtypes = (None if name == "bfloat16" else numpy.dtype(name) for name in bridge.dtype_names)
        bridge.use_numpy(NUMPY, core._multiarray_umath._ARRAY_API, tuple(dtypes))
        _loaded[path] = bridge
    return _loaded[path]
