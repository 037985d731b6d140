"""Gets native libraries onto a machine and callable from Python.

mkl = extdeps.load("mkl")
c = mkl.matmul(a, b)
"""

from extdeps import forks as forks  # first, since it guards our other imports
from extdeps.errors import (
    ArgumentError,
    ArgumentTypeError,
    ArgumentValueError,
    ChecksumError,
    CompileError,
    DeviceError,
    Error,
    ExportError,
    FetchError,
    LoadError,
    NotFoundError,
    OpError,
    OutOfMemoryError,
    RecipeError,
    SettingsError,
    SmokeTestError,
    StoreError,
    ToolchainError,
)

__version__ = "0.2.0"

TYPE_CHECKING = False  # importing typing for this would double the time that our import takes
if TYPE_CHECKING:
    from extdeps.api.binding import bind
    from extdeps.api.custom import compile_custom_op, compile_custom_ops
    from extdeps.api.exposing import expose
    from extdeps.api.inline import code
    from extdeps.api.libraries import add_base_store, install, load
    from extdeps.loading.library import Library
    from extdeps.runtime.functions import Op
    from extdeps.runtime.ops_module import Ops

_MODULES = {
    "Library": "loading.library",
    "Op": "runtime.functions",
    "Ops": "runtime.ops_module",
    "add_base_store": "api.libraries",
    "bind": "api.binding",
    "code": "api.inline",
    "compile_custom_op": "api.custom",
    "compile_custom_ops": "api.custom",
    "expose": "api.exposing",
    "install": "api.libraries",
    "load": "api.libraries",
}

__all__ = [
    "ArgumentError",
    "ArgumentTypeError",
    "ArgumentValueError",
    "ChecksumError",
    "CompileError",
    "DeviceError",
    "Error",
    "ExportError",
    "FetchError",
    "Library",
    "LoadError",
    "NotFoundError",
    "Op",
    "OpError",
    "Ops",
    "OutOfMemoryError",
    "RecipeError",
    "SettingsError",
    "SmokeTestError",
    "StoreError",
    "ToolchainError",
    "add_base_store",
    "bind",
    "code",
    "compile_custom_op",
    "compile_custom_ops",
    "expose",
    "install",
    "load",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'extdeps' has no attribute '{name}'")
        globals()[name] = getattr(__import__(f"extdeps.{_MODULES[name]}", fromlist=[name]), name)
        return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
