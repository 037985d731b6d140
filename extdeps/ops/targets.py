"""What the compile cache holds for ops, and the keys of their kernels. Nothing here parses C++."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from extdeps import facts
from extdeps.build.cache import Build, BuildTarget
from extdeps.build.toolchain import Toolchain
from extdeps.cxx.sources import OpSources, read_sources
from extdeps.errors import CompileError
from extdeps.loading.library import Library, with_needs
from extdeps.recipe.spec import Spec
from extdeps.store.digests import digest_key, digest_text
from extdeps.store.files import unique_name
from extdeps.store.layout import Store

DeviceName = Literal["cpu", "cuda"]

NATIVE = os.path.join(os.path.dirname(os.path.realpath(__file__)), "native")
# Where nothing can be compiled, a bridge that an earlier release built is used as it is. So this
# must change with any change to what the bridge and the runtime say to each other.
_BRIDGE_PROTOCOL = 8


class KernelKey(NamedTuple):
    op: str
    device: DeviceName
    text: str
    """As the op wrote it, such as «T:float32«N=1f."""

    @property
    def pairs(self) -> Mapping[str, str]:
        before, *parts = self.text.split("«")
        if before.strip():
            raise self._malformed(before)
        pairs = {}
        for part in parts:
            cut = min((at for at in map(part.find, ":=") if at >= 0), default=0)
            name, value = part[:cut].strip(), part[cut + 1 :]
            if not (name.isascii() and name.isidentifier()) or "\n" in value:
                raise self._malformed(part)
            try:
                pairs[name] = str(int(value, 16)) if part[cut] == "=" else value
            except ValueError:
                raise self._malformed(part) from None
        return pairs

    @property
    def file_name(self) -> str:
        """What the op runtime looks for when no host finds kernels for it."""
        digest = 0xCBF29CE484222325  # 64-bit FNV-1a, as in native/kernels.cc
        for byte in self.text.encode("utf-8", "surrogateescape"):
            digest = (digest ^ byte) * 0x100000001B3 % (1 << 64)
        return f"{self.op}_{self.device}_{digest:x}.so"

    def _malformed(self, part: str) -> CompileError:
        return CompileError(
            f"{self.op}: jit_prepare wrote {part!r} in its key",
            "Each part of a key is «name:text or «name=hexadecimal, and each name is a macro's.",
        )


class Snippet(NamedTuple):
    """The code for one device."""

    body: str
    header: str = ""
    flags: tuple[str, ...] = ()
    argument: str = "src"
    """Where the user gave the body, less its device: `src` or `grad_src[1]`."""
    extra_inputs: tuple[str, ...] = ()
    """The names of the last inputs, which are not called inN: dout, pout and so on."""

    def texts(self, device: DeviceName) -> dict[str, str]:
        """The header and the body, by the arguments that they were given as."""
        return {f"{device}_header": self.header, f"{device}_{self.argument}": self.body}


class OpProject(NamedTuple):
    """Op sources, and the libraries that they are compiled against."""

    sources: OpSources
    libraries: Sequence[Library]
    needs: Sequence[Spec] = ()
    """What the user asked for, that gave `libraries`."""
    recipe: Spec | None = None
    """The recipe that the sources belong to, if any."""
    implied: Sequence[Library] = ()
    """Those of `libraries` that the sources get for including their headers."""
    earlier_kernels: Sequence[Build] = ()
    """Of inline code with GLOBAL_VAR, whose definitions these sources use."""
    is_checked: bool = False
    revision: str = ""
    """Set where this process holds the same op library with kernels from other headers."""

    @property
    def is_shipped(self) -> bool:
        return bool(self.recipe) and self.libraries[0].recipe.is_shipped

    def folders(self, store: Store) -> dict[str, str]:
        folders = {f"source{at}": folder for at, folder in enumerate(self.sources.folders)}
        return folders | library_folders(self.libraries, store)


def library_folders(libraries: Sequence[Library], store: Store) -> dict[str, str]:
    found = (library for library in with_needs(libraries) if not store.layer_of(library.root))
    return {f"library-{library.name}": library.root for library in found}


def identities(libraries: Sequence[Library]) -> dict[str, str]:
    return {library.name: library.identity for library in with_needs(libraries)}


def as_downloads(libraries: Sequence[Library]) -> dict[str, object]:
    """For a portable build's key. It also serves the pinned wheels where pip has put them."""
    used = with_needs(libraries)
    return {"needs": {item.name: item.recipe.pinned_entry or item.identity for item in used}}


def bridge_target(toolchain: Toolchain) -> BuildTarget:
    return BuildTarget(toolchain, "bridge", "the call bridge", {"protocol": _BRIDGE_PROTOCOL})


def runtime_target(toolchain: Toolchain) -> BuildTarget:
    """The op runtime, compiled once and linked into every op library."""
    return BuildTarget(toolchain, "runtime", "the op runtime", {})


def library_target(project: OpProject, toolchain: Toolchain) -> BuildTarget:
    sources, folders = project.sources, project.folders(toolchain.store)
    inputs: dict[str, object] = {
        "sources": sources.digests(),
        "flags": sources.flags,
        "needs": identities(project.libraries),
    }
    if project.is_checked:
        inputs["checked"] = True
    if project.revision:
        inputs["revision"] = project.revision
    label, portable = sources.label, as_downloads(project.libraries)
    return BuildTarget(toolchain, f"{label}_ops", f"the {label} ops", inputs, folders, portable)


def is_checked(library: Build) -> bool:
    """Whether an op library is a checked build. Its kernels then are, too."""
    return "checked" in library.manifest.key


def kernel_target(
    project: OpProject,
    library: Build,
    key: KernelKey,
    snippet: Snippet | None,
    toolchain: Toolchain,
) -> BuildTarget:
    """`project` has the libraries of the key's device, which may be more than the op library's."""
    attributes = attributes_of(key, snippet)
    inputs: dict[str, object] = {
        "op library": library.identity,
        "device": key.device,
        "attribute": attributes,
        "needs": identities(project.libraries),
    }
    if snippet:
        inputs |= {
            "body": digest_text(snippet.body),
            "header": digest_text(snippet.header),
            "flags": snippet.flags,
            "names": [snippet.argument, *snippet.extra_inputs],
        }
    if project.earlier_kernels:
        inputs["earlier kernels"] = [kernel.identity for kernel in project.earlier_kernels]
    pairs = ", ".join(f"{name}={value}" for name, value in attributes.items())
    description = f"the {key.device} kernel {key.op}[{pairs}]"
    folders, portable = project.folders(toolchain.store), as_downloads(project.libraries)
    return BuildTarget(toolchain, key.op, description, inputs, folders, portable)


def snippet_note(body: str, header: str) -> str:
    """The file of a base store that names the op library for that inline code. Takes digests."""
    return f"inline-v1/{digest_key([body, header])}.txt"


def index_kernel(store: Store, library: Build, key: KernelKey, kernel: Build) -> None:
    """Links a kernel where its op library looks for it in a process without Python."""
    if store.is_in_base(library.folder):  # it would look in that store
        return
    folder = os.path.join(store.kernels, library.identity)
    link, target = os.path.join(folder, key.file_name), os.path.relpath(kernel.path, folder)
    if facts.real_path(link) == kernel.path or not store.is_writable():
        return
    facts.before_work()
    with suppress(OSError):  # Python finds the kernel without it
        os.makedirs(folder, exist_ok=True)
        temporary = f"{link}.{unique_name()}.tmp"
        os.symlink(target, temporary)
        os.replace(temporary, link)


def code_project() -> OpProject:
    return OpProject(read_sources([os.path.join(os.path.dirname(NATIVE), "builtin")]), ())


def attributes_of(key: KernelKey, snippet: Snippet | None) -> dict[str, str]:
    """A key's pairs; for inline code, the dtypes and ranks, each as in `float32/2,int32/1`."""
    if snippet is None:
        return dict(key.pairs)
    return {name: key.pairs[name].rstrip(",") for name in ("inputs", "outputs")}
