"""What a recipe.toml holds, and the check of each kind of value. Field names are its keys."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sized
from typing import Annotated, Literal, NamedTuple, TypeVar
from urllib.parse import unquote

from extdeps.platform.machine import MACHINES
from extdeps.recipe.names import INDEXES, PYPI, checked_word, index_of, library_name, normal_name
from extdeps.recipe.summary import Kernel, StatusType

Value = TypeVar("Value", bound=Sized)

_MACHINE_ALIASES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}
CUDA_MAJORS = ("13", "12")

RECIPE_SCHEMA = 1


def normal_version(text: str) -> str:
    return checked_word(text, ".+-_!")


def normal_machine(text: str) -> str:
    machine = text.strip().lower()
    machine = _MACHINE_ALIASES.get(machine, machine)
    if machine not in MACHINES:
        raise ValueError(f"'{text}' is not one of {', '.join(MACHINES)}")
    return machine


def normal_cuda(text: str) -> str:
    if text.strip() not in CUDA_MAJORS:
        raise ValueError(f"'{text}' is not one of {', '.join(CUDA_MAJORS)}")
    return text.strip()


def normal_glibc(text: str) -> str:
    if not re.fullmatch(r"[0-9]\.[0-9]{1,3}", text.strip()):
        raise ValueError(f"'{text}' is not a version of glibc, such as 2.17")
    return text.strip()


def _digest(length: int) -> Callable[[str], str]:
    def check(text: str) -> str:
        digest = text.strip().lower()
        if len(digest) != length or digest.strip("0123456789abcdef"):
            raise ValueError(f"'{text}' is not {length} hexadecimal digits")
        return digest

    return check


def _relative_path(text: str) -> str:
    path = posixpath.normpath(text.strip())
    if not text.strip() or path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError(f"'{text}' must be a relative path that stays inside its folder")
    return path


def normal_file_name(text: str) -> str:
    name = text.strip()
    if name in ("", ".", "..") or "/" in name or "\0" in name or len(name.encode()) > 200:
        raise ValueError(f"'{text}' must be a file's name, without a folder")
    return name


def _url(text: str) -> str:
    # The value is not repeated here: it may hold a password.
    if not text.strip().lower().startswith(("http://", "https://", "file://", "./", "../")):
        raise ValueError("must start with https://, http:// or file://, or for a path with ./")
    return text.strip()


def _pinned_package(text: str) -> str:
    name, equals, version = text.partition("==")
    if not equals:
        raise ValueError(f"'{text}' must pin one version, as in 'name==1.0'")
    return f"{checked_word(name, '.-_', leading='_')}=={normal_version(version)}"


def _from_one_index(packages: tuple[str, ...]) -> tuple[str, ...]:
    if not any(all(index_of(text) == index for text in packages) for index in INDEXES):
        raise ValueError("must all start with conda:, or all with pypi:")
    return packages


def not_empty(value: Value) -> Value:
    if not len(value):
        raise ValueError("is empty")
    return value


def _positive(number: int) -> int:
    if number <= 0:
        raise ValueError(f"{number} must be above 0")
    return number


Text = Annotated[str, str.strip]
Name = Annotated[str, normal_name]
LibraryName = Annotated[str, library_name]
Version = Annotated[str, normal_version]
Machine = Annotated[str, normal_machine]
CudaMajor = Annotated[str, normal_cuda]
Glibc = Annotated[str, normal_glibc]
Key = Annotated[str, _digest(24)]
Md5 = Annotated[str, _digest(32)]
Sha256 = Annotated[str, _digest(64)]
RelativePath = Annotated[str, _relative_path]
FileName = Annotated[str, normal_file_name]
Url = Annotated[str, _url]
Package = Annotated[str, _pinned_package]
Positive = Annotated[int, _positive]


class Container(NamedTuple):
    """A package that holds an archive, at `path`."""

    package: Package
    file: FileName
    path: RelativePath
    sha256: Sha256
    md5: Md5 = ""
    size: Positive | None = None


class Archive(NamedTuple):
    """One pinned file, where to get it, and which part of it to unpack."""

    file: FileName = ""
    package: Package = ""
    inside: Container | None = None
    urls: tuple[Url, ...] = ()
    md5: Md5 = ""
    sha256: Sha256 = ""
    size: Positive | None = None
    root: RelativePath = ""
    into: RelativePath = "."
    keep: tuple[RelativePath, ...] = ()
    drop: tuple[RelativePath, ...] = ()
    channel: Text = ""
    """The name of the conda channel that has the package; or `pypi`, for a solved wheel."""
    subdir: FileName = ""
    """Only a conda package has one."""
    license: Text = ""
    needs: tuple[Text, ...] = ()
    """The names of the other packages that this one depends on."""
    glibc: Glibc = ""
    """The oldest that a conda package runs on."""

    @property
    def digest(self) -> str:
        return self.sha256 or self.md5

    @property
    def package_name(self) -> str:
        return self.package.partition("==")[0]

    @property
    def package_version(self) -> str:
        return self.package.partition("==")[2]

    @property
    def build(self) -> str:
        """A conda package's build string."""
        stem = self.file.removesuffix(".conda").removesuffix(".tar.bz2")
        return stem.rpartition("-")[2] if self.subdir else ""

    @property
    def oldest_glibc(self) -> str:
        tags = re.findall(r"manylinux(?:_2_(\d+)|\d)", self.file)
        minors = [int(minor or 0) for minor in tags]
        return self.glibc or (f"2.{min(minors)}" if minors else "")

    @property
    def is_whole_package(self) -> bool:
        return bool(self.subdir or (self.channel and not (self.root or self.keep or self.drop)))


def _complete_archive(archive: Archive) -> Archive:
    if not (archive.urls or archive.package or archive.inside):
        raise ValueError("has no source: give it 'urls', 'package' or 'inside'")
    if not (archive.md5 or archive.sha256):
        raise ValueError("has no digest: give it 'sha256', and 'md5' if you have it")
    if archive.package and not (archive.file and archive.sha256):
        raise ValueError("a 'package' needs 'file' and 'sha256', which pip checks")
    if archive.subdir and not (archive.channel and archive.package):
        raise ValueError("a conda package needs 'channel', 'subdir' and 'package'")
    if archive.file:
        return archive
    name = posixpath.basename(archive.inside.path) if archive.inside else _saved_as(archive.urls[0])
    try:
        return archive._replace(file=normal_file_name(name))
    except ValueError:
        raise ValueError("its first source does not end in a file's name: give it 'file'") from None


def _saved_as(url: str) -> str:
    if url.startswith("."):
        return posixpath.basename(url)
    path = url.partition("#")[0].partition("?")[0].partition("://")[2].partition("/")[2]
    return unquote(posixpath.basename(path))


class Patch(NamedTuple):
    """Replaces text that must stand exactly `times` times in an unpacked file."""

    file: RelativePath
    old: Annotated[str, not_empty]
    new: str
    times: Positive = 1


class BuildStep(NamedTuple):
    """Runs a program, or compiles `sources` into lib<library>.so with our toolchain."""

    run: tuple[str, ...] = ()
    library: FileName = ""
    sources: tuple[RelativePath, ...] = ()
    cuda_sources: tuple[RelativePath, ...] = ()
    flags: tuple[str, ...] = ()


def _one_action(step: BuildStep) -> BuildStep:
    compiles = bool(step.sources or step.cuda_sources)
    if bool(step.run) == compiles or compiles != bool(step.library):
        raise ValueError("give it either 'run', or 'library' with 'sources' or 'cuda_sources'")
    return step


class Link(NamedTuple):
    path: RelativePath
    target: RelativePath


class When(NamedTuple):
    arch: Machine = ""
    cuda: CudaMajor = ""


class Variant(NamedTuple):
    version: Version = ""
    """With `packages`, the default one."""
    when: When = When()
    series: tuple[Version, ...] = ()
    archive: tuple[Annotated[Archive, _complete_archive], ...] = ()
    patch: tuple[Patch, ...] = ()
    build: tuple[Annotated[BuildStep, _one_action], ...] = ()
    links: tuple[Link, ...] = ()
    oldest_gpu: int = 0
    packages: Annotated[tuple[Text, ...], _from_one_index] = ()
    """SPECs of packages in an index. Solving them gives the variant its version and archives."""
    root: RelativePath = ""
    keep: tuple[RelativePath, ...] = ()
    drop: tuple[RelativePath, ...] = ()

    @property
    def is_unsolved(self) -> bool:
        return bool(self.packages and not self.archive)


def _complete_variant(variant: Variant) -> Variant:
    if variant.packages and variant.archive:
        raise ValueError("give it either 'packages' or 'archive'")
    if not (variant.version or variant.packages):
        raise ValueError("needs a 'version', or else 'packages'")
    if (variant.root or variant.keep or variant.drop) and PYPI not in "".join(variant.packages[:1]):
        raise ValueError("'root', 'keep' and 'drop' are for an archive, or for pypi: packages")
    return variant


class Provides(NamedTuple):
    headers: tuple[RelativePath, ...] = ()
    libraries: tuple[FileName, ...] = ()
    companions: tuple[FileName, ...] = ()
    programs: tuple[FileName, ...] = ()
    include_dirs: tuple[RelativePath, ...] = ("include",)
    lib_dirs: tuple[RelativePath, ...] = ("lib",)
    cflags: tuple[str, ...] = ()
    ldflags: tuple[str, ...] = ()
    static_libraries: tuple[FileName, ...] = ()
    stubs: tuple[FileName, ...] = ()
    """In a folder `stubs` among the libraries. Other builds link them, and nothing loads them."""


class Smoke(NamedTuple):
    source: RelativePath
    gpu: bool = False


class VersionMacros(NamedTuple):
    header: RelativePath
    macros: Annotated[tuple[Text, ...], not_empty]
    divisors: tuple[Positive, ...] = ()


class Detect(NamedTuple):
    """How to recognise a copy that extdeps did not install."""

    version: VersionMacros | None = None
    min_version: Version = ""
    system: Literal["auto", "on-request"] = "auto"
    within: Name = ""
    beside: tuple[FileName, ...] = ()
    variables: tuple[Text, ...] = ()
    prefixes: tuple[Text, ...] = ()
    help: Text = ""


class Recipe(NamedTuple):
    schema: int
    name: Name
    summary: Text
    license: Text
    provides: Provides
    smoke: Smoke
    notice: Text = ""
    aliases: tuple[Name, ...] = ()
    needs: tuple[Text, ...] = ()
    detect: Detect = Detect(system="on-request")
    variant: tuple[Annotated[Variant, _complete_variant], ...] = ()
    kernel: tuple[Kernel, ...] = ()
    status: StatusType | None = None
    tools: tuple[Text, ...] = ()
    """SPECs of what only its build steps need: their programs are on PATH."""
    cmake_package: Annotated[str, lambda text: checked_word(text, "-_")] = ""
    """The name for find_package, if the library may come without a CMake package of its own."""
    ops_versions: Text = ""
    """The versions of the library that its ops are for, as in a SPEC."""
    follows_cuda: bool = False
    """Whether its version starts with that of its CUDA toolkit."""
    cuda_minors: Mapping[str, Version] = {}
    """Otherwise: by CUDA's minor version, the last version of this library that came with it."""
    other_headers: tuple[Text, ...] = ()
    """Patterns for headers beyond `provides.headers`, whose inclusion calls for this library."""
    build: tuple[Annotated[BuildStep, _one_action], ...] = ()
    """For each variant that has no steps of its own."""

    @property
    def is_generated(self) -> bool:
        """For a conda: or pypi: SPEC. What it provides is known once its files are."""
        return bool(index_of(self.name))
