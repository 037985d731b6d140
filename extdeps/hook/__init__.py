"""Leads Python packages to a project's libraries, where they would ask the machine for them.

`sync` and `run` copy this folder to Pythons that have no extdeps. So it needs only the standard
library of Python 3.9. This module runs whenever such a Python starts, and imports nothing new.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from types import FrameType, ModuleType
    from typing import Any

_HERE = os.path.dirname(__file__)
_STANDARD = os.path.dirname(os.__file__) + "/"

# All copies of this folder in a process share one list, and the first one serves it.
attached: "list[str]" = vars(sys).setdefault("_extdeps_attached_v1", [])


def attach(folder: str = _HERE, **homes: str) -> None:
    """Serves the libraries that a folder's record lists, and the programs in its bin.

    `homes` are variables such as JAVA_HOME, by which a package finds those in place of PATH.
    """
    if folder == _HERE and folder in attached:  # Python may read a .pth file twice
        return
    if not attached:
        _install()
    attached.append(folder)
    for name, value in homes.items():
        os.environ.setdefault(name, value)
    if os.path.isdir(programs := f"{folder}/bin"):
        path = [item for item in os.environ.get("PATH", os.defpath).split(":") if item != programs]
        start = 0
        while folder == _HERE and "/exports-v" in "".join(path[start : start + 1]):
            start += 1  # what `run` was asked for comes before what the environment has
        os.environ["PATH"] = ":".join([*path[:start], programs, *path[start:]])


def _install() -> None:
    loader = sys.modules["_frozen_importlib_external"].ExtensionFileLoader
    create_module = loader.create_module

    def create(self: object, spec: "ModuleSpec") -> object:
        if (path := spec.origin) and "/lib-dynload/" not in path:
            try:
                _serve("before_open", spec.name.partition(".")[0], path, sys.getdlopenflags())
            except OSError as error:
                raise ImportError(str(error), name=spec.name, path=path) from None
        return create_module(self, spec)

    loader.create_module = create
    for name in _PATCHES.keys() & sys.modules.keys():
        _PATCHES[name](sys.modules[name])
    sys.meta_path.insert(0, _PatchingFinder)


def _serve(action: str, package: str, name: str, *arguments: int) -> "str | None":
    if not (package and os.path.exists(__file__)):  # `sync --remove` takes it from a running Python
        return None
    from . import serving

    serving.attached = attached
    answer: str | None = getattr(serving, action)(package, name, *arguments)
    return answer


def _caller() -> str:
    """The package that is asking. Nothing for Python itself, nor for extdeps, which knows best."""
    frame: FrameType | None = sys._getframe(2)
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("ctypes", "cffi"):
            file = frame.f_code.co_filename
            is_standard = file.startswith(_STANDARD) and "-packages/" not in file
            return "" if is_standard or package in ("extdeps", __name__) else package
        frame = frame.f_back
    return ""


def _opening(dlopen: "Callable[..., Any]", at: int = 0) -> "Callable[..., Any]":
    """For a function whose arguments from `at` on are a library's name and the loader's flags."""

    def open_library(*arguments: "Any") -> "Any":
        name, *flags = arguments[at:] or [None]
        if name and isinstance(name, (str, bytes, os.PathLike)):
            mode: Any = flags[0] if flags else 0
            name = _serve("before_open", _caller(), os.fsdecode(name), mode) or name
        return dlopen(*arguments[:at], name, *flags)

    return open_library


def _patch_ctypes(module: "Any") -> None:
    module._dlopen = _opening(module._dlopen)


def _patch_find_library(module: "Any") -> None:
    on_machine = module.find_library

    def find_library(name: str) -> "Any":
        return _serve("find_library", _caller(), name) or on_machine(name)

    find_library.__module__, find_library.__qualname__ = module.__name__, "find_library"
    module.find_library = find_library


def _patch_cffi(module: "Any") -> None:
    module.load_library = _opening(module.load_library)
    original = module.FFI

    class LikeOriginal(type):
        """A compiled module makes its `ffi` from the class that it knows."""

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original)

    # It is the class of the modules that cffi generates, and its methods cannot be replaced.
    members = {"dlopen": _opening(original.dlopen, 1), "__module__": module.__name__}
    module.FFI = LikeOriginal("FFI", (original,), members)


_PATCHES: "dict[str, Callable[[Any], None]]" = {
    "ctypes": _patch_ctypes,
    "ctypes.util": _patch_find_library,
    "_cffi_backend": _patch_cffi,
}


class _PatchingFinder:
    """Patches those modules when they are imported, since importing them now would be slow."""

    @classmethod
    def find_spec(cls, name: str, path: "Any" = None, target: "Any" = None) -> "ModuleSpec | None":
        if name not in _PATCHES:
            return None
        others = sys.meta_path[sys.meta_path.index(cls) + 1 :]
        specs = (
            item.find_spec(name, path, target) for item in others if hasattr(item, "find_spec")
        )
        if not ((spec := next(filter(None, specs), None)) and spec.loader):
            return None
        execute = spec.loader.exec_module

        def exec_module(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == name:  # one loader may serve many modules
                _PATCHES[name](module)

        spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
