"""What the compile cache holds for ops. Finding one of these parses no source."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from extdeps.errors import CompileError
from extdeps.library.model import Library, with_needs
from extdeps.ops.keys import KernelKey
from extdeps.ops.sources import OpSources
from extdeps.recipe.spec import Spec
from extdeps.store.digests import is_unchanged
from extdeps.store.files import is_inside, unique_name
from extdeps.store.layout import Store
from extdeps.toolchain.cache import Built, Target
from extdeps.toolchain.tools import INCLUDE, Toolchain

if TYPE_CHECKING:
    from extdeps.toolchain.workshop import Workshop

NATIVE = os.path.join(os.path.dirname(os.path.realpath(__file__)), "native")


class OpProject(NamedTuple):
    """Op sources, and the libraries that they are compiled against."""

    sources: OpSources
    libraries: Sequence[Library]
    needs: Sequence[Spec] = ()
    """What the user asked for, that gave `libraries`."""
    recipe: Spec | None = None
    """The recipe that the sources belong to, if any."""

    def folders(self, store: Store) -> dict[str, str]:
        folders = {f"source{at}": folder for at, folder in enumerate(self.sources.folders)}
        return folders | library_folders(self.libraries, store)


def library_folders(libraries: Sequence[Library], store: Store) -> dict[str, str]:
    found = (one for one in with_needs(libraries) if not is_inside(one.root, store.root))
    return {f"library-{library.name}": library.root for library in found}


def identities(libraries: Sequence[Library]) -> dict[str, str]:
    return {library.name: library.identity for library in with_needs(libraries)}


def runtime_target(toolchain: Toolchain) -> Target:
    """The op runtime, compiled once and linked into every op library."""

    def make(workshop: "Workshop") -> str:
        from extdeps.toolchain.workshop import Unit

        flags = [f"-I{INCLUDE}", "-fno-semantic-interposition"]
        return workshop.compile(
            [Unit("the op runtime", flags, os.path.join(NATIVE, "runtime.cc"))]
        )[0]

    return Target(toolchain, "runtime", "the op runtime", {}, make)


def library_target(project: OpProject, toolchain: Toolchain) -> Target:
    def make(workshop: "Workshop") -> str:
        from extdeps.ops.building import make_library

        return make_library(workshop, project, runtime_target(toolchain))

    sources = project.sources
    inputs = {
        "sources": sources.digests(),
        "flags": sources.flags,
        "needs": identities(project.libraries),
    }
    description = f"the {sources.label} ops"
    return Target(
        toolchain,
        f"{sources.label}_ops",
        description,
        inputs,
        make,
        project.folders(toolchain.store),
    )


def kernel_target(
    project: OpProject, library: Built, key: KernelKey, toolchain: Toolchain
) -> Target:
    """`project` has the libraries of the key's device, which may be more than the op library's."""

    def make(workshop: "Workshop") -> str:
        from extdeps.ops.building import make_kernel

        _require_unchanged(library, target)
        return make_kernel(workshop, project, library, key)

    target = any_kernel_target(project, library, key, key.pairs, {}, make, toolchain)
    return target


def any_kernel_target(
    project: OpProject,
    library: Built,
    key: KernelKey,
    attributes: Mapping[str, str],
    more_inputs: Mapping[str, object],
    make: Callable[["Workshop"], str],
    toolchain: Toolchain,
) -> Target:
    inputs = {
        "op library": library.identity,
        "device": key.device,
        "attribute": dict(attributes),
        "needs": identities(project.libraries),
        **more_inputs,
    }
    pairs = ", ".join(f"{name}={value}" for name, value in attributes.items())
    description = f"the {key.device} kernel {key.op}[{pairs}]"
    return Target(toolchain, key.op, description, inputs, make, project.folders(toolchain.store))


def _require_unchanged(library: Built, kernel: Target) -> None:
    # A kernel made from another header would see the op's members in the wrong places.
    for name, recorded in library.manifest.inputs.items():
        if not is_unchanged(kernel.roots.actual(name), recorded):
            raise CompileError(
                f"cannot compile {kernel.description}: {kernel.roots.actual(name)} has changed "
                "since its op was loaded",
                "Compile or load the op again, and use the new one.",
            )


def index_kernel(store: Store, library: Built, key: KernelKey, kernel: Built) -> None:
    """Links a kernel where its op library looks for it in a process without Python."""
    folder = os.path.join(store.kernels, library.identity)
    link, target = os.path.join(folder, key.file_name), os.path.relpath(kernel.path, folder)
    with suppress(OSError):
        if os.readlink(link) == target:
            return
    with suppress(OSError):  # Python finds the kernel without it, so a read-only store is fine
        os.makedirs(folder, exist_ok=True)
        temporary = f"{link}.{unique_name()}.tmp"
        os.symlink(target, temporary)
        os.replace(temporary, link)
