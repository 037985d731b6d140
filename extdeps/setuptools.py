"""Python extensions in C, C++ and CUDA that use extdeps' libraries.

setup(
    ext_modules=[Extension("fast", ["module.cc", "kernels.cu"], needs=["cublas"])],
    cmdclass={"build_ext": BuildExtension},
)
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import setuptools
import setuptools.errors
from setuptools.command.build_ext import build_ext as _build_ext

from extdeps import tasks
from extdeps.api.arguments import Flags, NeedsLike, read_needs, split_flags
from extdeps.build.toolchain import Toolchain
from extdeps.errors import ArgumentValueError, CompileError, Error, SettingsError, suggest
from extdeps.export.extension import ExtensionBuilder, ExtensionPlan
from extdeps.export.folder import Export
from extdeps.export.own_symbols import linking_with, own_symbols_object
from extdeps.loading.library import Library, with_needs
from extdeps.loading.options import LOCK_FILE, Options, read_lock_text
from extdeps.prefix.pkgconfig import include_dir
from extdeps.session import Session
from extdeps.settings import Settings
from extdeps.store.layout import Store

__all__ = ["BuildError", "BuildExtension", "Extension", "build_ext"]

_COMPILERS = ("c", "cxx", "nvcc")


class BuildError(CompileError, setuptools.errors.CompileError):
    """setuptools shows this kind without a traceback, and passes over it if `optional`."""


class Extension(setuptools.Extension):
    """Takes the arguments of setuptools' Extension too. `BuildExtension` builds it."""

    def __init__(
        self,
        name: str,
        sources: Iterable[str | os.PathLike[str]],
        *arguments: Any,
        needs: NeedsLike = (),
        cxx_flags: Flags = (),
        nvcc_flags: Flags = (),
        cuda_archs: str | Sequence[str | int | float] = (),
        openmp: bool = False,
        version_script: str | os.PathLike[str] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(name, sources, *arguments, **keywords)
        self.needs = needs
        self.cxx_flags = split_flags(cxx_flags, "cxx_flags")
        self.nvcc_flags = split_flags(nvcc_flags, "nvcc_flags")
        self.cuda_archs = cuda_archs
        self.openmp = openmp
        self.version_script = version_script and os.fspath(version_script)
        if self.version_script:
            self.depends = [*self.depends, self.version_script]  # which puts it in the sdist


class BuildExtension(_build_ext):
    """Builds our Extensions side by side, after setuptools has built any others."""

    def build_extensions(self) -> None:
        everything = self.extensions
        self.extensions = [
            extension for extension in everything if not isinstance(extension, Extension)
        ]
        try:
            super().build_extensions()
        finally:
            self.extensions = everything
        ours = (extension for extension in everything if isinstance(extension, Extension))
        tasks.run_all([partial(self._build_unless_optional, extension) for extension in ours])

    def build_extension(self, ext: setuptools.Extension) -> None:
        if not isinstance(ext, Extension):
            super().build_extension(ext)
            return
        try:
            self._build(ext)
        except Error as error:
            raise BuildError(error.message, error.hint) from error

    def _build_unless_optional(self, ext: Extension) -> None:
        try:
            self.build_extension(ext)
        except BuildError as error:
            if not ext.optional:
                raise
            self.warn(f"the optional extension {ext.name} was not built: {error}")

    def _build(self, ext: Extension) -> None:
        lock = read_lock_text(LOCK_FILE) if os.path.exists(LOCK_FILE) else None
        session = Session(Options(lock=lock))
        plan = self._plan(ext, session.settings)
        plan.check()
        libraries = session.libraries(read_needs(ext.needs))
        if plan.uses_cuda:
            libraries = session.with_cuda(libraries)
        _refuse_temporary(libraries)
        libraries = linking_with(libraries, own_symbols_object(libraries, session))
        folder = Export(libraries, session.store).publish()
        plan = plan._replace(common_flags=[*plan.common_flags, f"-I{include_dir(folder)}"])
        builder = ExtensionBuilder(plan, libraries, session, self._toolchain(ext, session))
        builder.build(self.get_ext_fullpath(ext.name), force=bool(self.force))

    def _toolchain(self, ext: Extension, session: Session) -> Toolchain:
        archs = ext.cuda_archs
        defaults = {
            "EXTDEPS_CUDA_ARCHS": archs if isinstance(archs, str) else ";".join(map(str, archs)),
            "MAX_JOBS": str(self.parallel or "") if self.parallel is not True else "",
        }
        unset = {name: value for name, value in defaults.items() if not session.settings.text(name)}
        store = session.store
        if not store.is_writable():
            store = Store(os.path.join(self.build_temp, "extdeps"))
        return Toolchain(Settings(os.environ | unset, keep_exports=True), store)

    def _plan(self, ext: Extension, settings: Settings) -> ExtensionPlan:
        both = ["-fopenmp"] if ext.openmp else []
        compiling = [
            "-fwrapv",  # as Python itself is compiled
            *(["-g"] if self.debug else ["-DNDEBUG"]),
            *both,
            *(f"-I{folder}" for folder in ext.include_dirs),
            # A virtual environment's may not exist, and its path would only upset the cache.
            *(f"-I{folder}" for folder in self.include_dirs if os.path.isdir(folder)),
            *settings.words("CPPFLAGS"),
            *(
                f"-D{name}" if value is None else f"-D{name}={value}"
                for name, value in [*(self.define or ()), *ext.define_macros]
            ),
            *(f"-U{name}" for name in [*(self.undef or ()), *ext.undef_macros]),
        ]
        given: Any = ext.extra_compile_args
        if not isinstance(given, Mapping):
            compiling, given = [*compiling, *split_flags(given, "extra_compile_args")], {}
        for key in given.keys() - _COMPILERS:
            raise ArgumentValueError(
                f"the extra_compile_args of {ext.name} has the key {key!r}",
                suggest(str(key), _COMPILERS),
            )
        own = {key: split_flags(value, "extra_compile_args") for key, value in given.items()}
        cxx = [*own.get("cxx", ()), *ext.cxx_flags]
        nvcc = [*own.get("nvcc", ()), *ext.nvcc_flags]
        script = ext.version_script
        linking = [
            *map(os.fspath, [*ext.extra_objects, *(self.link_objects or ())]),
            *(f"-L{folder}" for folder in [*ext.library_dirs, *self.library_dirs]),
            *(f"-l{name}" for name in [*self.get_libraries(ext), *self.libraries]),
            *both,
            *(["-Xlinker", f"--version-script={os.path.abspath(script)}"] if script else []),
            *split_flags(ext.extra_link_args, "extra_link_args"),
        ]
        return ExtensionPlan(
            name=ext.name,
            sources=sorted({os.fspath(source) for source in ext.sources}),
            common_flags=compiling,
            language_flags={"c": own.get("c", cxx), "cxx": cxx, "nvcc": nvcc},
            link_flags=linking,
            run_paths=list(map(os.fspath, [*ext.runtime_library_dirs, *self.rpath])),
        )


build_ext = BuildExtension


def _refuse_temporary(libraries: Sequence[Library]) -> None:
    for library in with_needs(libraries):
        if library.origin == "python" and "build-env-" in library.root:
            raise SettingsError(
                f"{library.name} was found in {library.root}, a build environment that is deleted "
                "before the extension is imported",
                "Build with --no-build-isolation, or take its package out of `requires`.",
            )
