"""The compile cache: what each build was made from, and whether that still holds.

A hit costs a few stat calls, and starts no process.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from extdeps import events, facts
from extdeps.build import runtime_versions
from extdeps.build.anchoring import anchored, anchored_text
from extdeps.build.toolchain import HEADER_VARIABLES, PACKAGE, PORTABLE, STEERING, Toolchain
from extdeps.errors import StoreError, ToolchainError
from extdeps.facts import stamp_of
from extdeps.platform import leases
from extdeps.platform.machine import cpu_features
from extdeps.settings import Settings
from extdeps.store.digests import Fingerprint, digest_key, is_unchanged
from extdeps.store.files import is_inside, list_folder, read_record
from extdeps.store.layout import Store

MANIFEST_FILE = "manifest.json"
ABSENT_FILE = "absent.json"
PORTABLE_SUFFIX = ".code"
"""Build backends leave out what .gitignore names, which is often *.so."""
ITSELF = "."
"""Among the names that a folder lacked, it stands for a file in the folder's own place."""
_SYSTEM_HEADER = r"/usr(?:/local)?/include/(.+)"
_FEW = 8  # names, which are quicker to look up than their folder is to list


class Portable(NamedTuple):
    """Of a build that `build --dest` wrote."""

    needed: tuple[str, ...] = ()
    """The libraries to load it with. Its file names only those that every machine has."""
    folders: tuple[str, ...] = ()
    """Where the store has them."""


class Manifest(NamedTuple):
    key: Mapping[str, Any]
    output: str
    output_file: Fingerprint
    inputs: Mapping[str, Fingerprint]
    """The user's and the libraries' files, by portable name."""
    toolchain: Mapping[str, Fingerprint]
    """The compilers, their headers and ours. They count only where we could build again."""
    environment: Mapping[str, str]
    cuda_archs: tuple[str, ...] = ()
    cpu_features: tuple[str, ...] = ()
    """Recorded only for a build that was tuned to its machine."""
    uses: tuple[str, ...] = ()
    """The store's entries that it needs at run time, relative to the store."""
    is_isolated: bool = False
    """Whether one of those has private names."""
    versions: tuple[str, ...] = ()
    """Of the machine's runtimes, such as GLIBC_2.34."""
    portable: Portable | None = None
    has_c: bool = False
    """Whether CFLAGS had a part in it."""
    absent_inputs: tuple[str, ...] = ()
    """Where a new file of the user's would be read. Unlike ABSENT_FILE, true on any machine."""

    @property
    def users_files(self) -> list[str]:
        """The names of what it read, but for the libraries' files."""
        return [name for name in self.inputs if not name.startswith(("store:", "library-"))]

    @property
    def our_files(self) -> dict[str, Fingerprint]:
        return {name: file for name, file in self.toolchain.items() if name.startswith("extdeps:")}

    @property
    def sources(self) -> dict[str, str]:
        """The digest of all that it was made from, but for the compiler and what its key names."""
        files = {**self.inputs, **self.our_files}.items()
        return {name: file.sha256 for name, file in files if not name.startswith("store:")}


class Absent(NamedTuple):
    """The names that a folder lacked, and under which a build would have found a file there."""

    stamp: str
    """The folder's. While it holds, the folder need not be listed."""
    names: str
    """Joined with slashes, since a hit seldom has to take them apart."""


def read_manifest(folder: str, unnoticed: bool = False) -> Manifest | None:
    return read_record(Manifest, os.path.join(folder, MANIFEST_FILE), unnoticed)


class Roots:
    """Names files by the folder that holds them, so that a manifest survives a move."""

    def __init__(self, store: Store, folders: Mapping[str, str]) -> None:
        self._store, self._folders = store, {"extdeps": PACKAGE, **folders}
        self.folders = [*(("store", layer.root) for layer in store.layers), *self._folders.items()]

    def portable(self, path: str) -> str:
        holding = [item for item in self.folders if is_inside(path, item[1])]
        if not holding:
            return path
        label, folder = max(holding, key=lambda item: len(item[1]))
        return f"{label}:{os.path.relpath(path, folder)}"

    def actual(self, name: str) -> str:
        label, _, relative = name.partition(":")
        if label == "store":
            return self._store.locate(relative)
        return f"{self._folders[label]}/{relative}" if label in self._folders else name


def why_stale(build: "Build", roots: Roots, toolchain: Toolchain) -> str:
    """Why a build cannot be used here, or nothing if it can. Starts no process."""
    manifest = build.manifest
    files = dict(manifest.inputs)
    if PORTABLE in manifest.environment and toolchain.portable is None:
        return "`build --dest` made it for other machines, with its own flags"
    is_in_base = toolchain.store.is_in_base(build.folder)
    # A base store's code was checked by whoever built it, but an object is yet to be linked here.
    is_object = manifest.output.endswith(".o")
    is_renewed = toolchain.can_build and not manifest.portable and (is_object or not is_in_base)
    if is_in_base and (why := runtime_versions.why_too_new(manifest.versions)):
        return why
    must_be_ours = is_in_base and (is_object or (toolchain.can_build and not manifest.portable))
    if must_be_ours and is_of_another_release(manifest, roots):
        return "another release of extdeps built it"
    if is_renewed:
        now = toolchain.environment(bool(manifest.cuda_archs), manifest.has_c)
        for name in sorted({*now, *manifest.environment}):
            if now.get(name) != manifest.environment.get(name):
                return f"{name} changed from {manifest.environment.get(name)} to {now.get(name)}"
        files.update(manifest.toolchain)
    for name, recorded in files.items():
        if not is_unchanged(roots.actual(name), recorded):
            return f"{roots.actual(name)} changed"
    if is_renewed:
        why = why_shadowed(build, roots)
    else:
        why = _why_other_flags(manifest, toolchain) or _why_other_files(
            manifest, roots, toolchain.settings
        )
    if why:
        return why
    if manifest.cpu_features and (lacking := {*manifest.cpu_features} - {*cpu_features()}):
        return f"it was built for a CPU with {', '.join(sorted(lacking))}"
    return toolchain.why_not_covered(manifest.cuda_archs, [build.path], is_in_base)


def _why_other_flags(manifest: Manifest, toolchain: Toolchain) -> str:
    """Those that stand in no key. Published code will do where there is no compiler."""
    if manifest.portable and not toolchain.can_build:
        return ""
    recorded = manifest.environment
    given = anchored_text(toolchain.settings, "CFLAGS") if manifest.has_c else ""
    if given != recorded.get("CFLAGS", "") and (given or not manifest.portable):
        return "it had other CFLAGS"
    flags = (word for word in toolchain.settings.words("CXX") if word.startswith("-"))
    for flag in (flag for flag in flags if flag not in recorded.get("the compiler", "")):
        return f"CXX did not have {flag}"
    return ""


def _why_other_files(manifest: Manifest, roots: Roots, settings: Settings) -> str:
    """The user's part of what else is checked only where the build could be made again."""
    for path in filter(facts.is_file, map(roots.actual, manifest.absent_inputs)):
        return f"{path} has appeared"
    for variable in (*HEADER_VARIABLES, "LIBRARY_PATH"):
        recorded = [*filter(os.path.isabs, manifest.environment.get(variable, "").split(":"))]
        folders = settings.paths(variable)
        for name, file in manifest.toolchain.items() if recorded or folders else ():
            if holder := next((folder for folder in recorded if is_inside(name, folder)), None):
                places, relative = [*folders, holder], os.path.relpath(name, holder)
            elif variable in HEADER_VARIABLES and (system := re.match(_SYSTEM_HEADER, name)):
                places, relative = [item for item in folders if item not in recorded], system[1]
            else:
                continue
            # A machine that only runs the build need not have it.
            path = next(filter(facts.is_file, (f"{place}/{relative}" for place in places)), "")
            if path and not is_unchanged(path, file):
                return f"{path} changed" if path == name else f"{path} hides {name}"
    return ""


def searched_in_vain(build: "Build") -> dict[str, Absent] | None:
    """What the compiler or the linker did not find, by folder."""
    return read_record(dict[str, Absent], os.path.join(build.folder, ABSENT_FILE))


def why_shadowed(build: "Build", roots: Roots) -> str:
    """Names a file that has appeared where the compiler or the linker looked in vain."""
    folders = searched_in_vain(build)
    if folders is None:
        return f"its {ABSENT_FILE} is missing"
    for portable, absent in folders.items():
        folder = roots.actual(portable)
        with suppress(OSError):
            if stamp_of(folder) != absent.stamp:
                names = absent.names.split("/")
                if ITSELF in names:
                    names.remove(ITSELF)
                    if facts.is_file(folder):
                        return f"{os.path.normpath(folder)} has appeared"
                if len(names) > _FEW:
                    names = sorted({*names} & {*facts.names_in(folder, "")})
                for path in (os.path.join(folder, name) for name in names):
                    if facts.exists(path) and os.path.exists(path):  # a broken link is passed over
                        return f"{os.path.normpath(path)} has appeared"
    return ""


def is_of_another_release(manifest: Manifest, roots: Roots) -> bool:
    return not all(
        is_unchanged(roots.actual(name), file) for name, file in manifest.our_files.items()
    )


def key_differences(wanted: Any, present: Any, name: str = "") -> list[str]:
    """How two keys differ, one line for each input."""
    if isinstance(wanted, dict) and isinstance(present, dict):
        return [
            line
            for field in sorted({*wanted, *present})
            for line in key_differences(
                wanted.get(field), present.get(field), f"{name} {field}".strip()
            )
        ]
    return [] if wanted == present else [f"{name} is {_brief(wanted)}, not {_brief(present)}"]


def _brief(value: Any) -> str:
    if isinstance(value, str) and len(value) == 64 and not value.strip("0123456789abcdef"):
        return f"the text with SHA-256 {value[:12]}"
    return "absent" if value is None else repr(value)[:200]


class Build(NamedTuple):
    folder: str
    manifest: Manifest
    lib_dirs: tuple[str, ...] = ()
    """Where this machine has what a portable one needs."""

    @property
    def path(self) -> str:
        suffix = PORTABLE_SUFFIX if self.manifest.portable else ""
        return os.path.join(self.folder, self.manifest.output + suffix)

    @property
    def identity(self) -> str:
        return os.path.basename(self.folder)


class BuildTarget:
    """Something that can be built, as the cache knows it.

    `inputs` is JSON data without this machine's paths. `folders` gives labels to the folders
    whose headers the build may read, so that it is found again when they move. The first of
    `portable` takes the place of some inputs in the key of a build for other machines. Builds with
    the others will do as well.
    """

    def __init__(
        self,
        toolchain: Toolchain,
        label: str,
        description: str,
        inputs: Mapping[str, Any],
        folders: Mapping[str, str] | None = None,
        *portable: Mapping[str, Any],
    ) -> None:
        steering = {name: anchored(toolchain.settings.words(name)) for name in STEERING}
        self.toolchain = toolchain
        self.label = label
        self.description = description
        self._folders, self._portable = folders, portable
        key = {**inputs, **steering, "machine": toolchain.machine}
        # Whoever sets flags means to compile with them, unless there is no compiler.
        is_steered = any(steering.values()) and toolchain.portable is None and toolchain.can_build
        unsteered = dict.fromkeys(() if is_steered else STEERING, ())
        self._portable_keys = [{**key, **others, **unsteered} for others in portable or [{}]]
        key = key if toolchain.portable is None else self._portable_keys[0]
        self.key = json.loads(json.dumps(key))
        self.roots = Roots(toolchain.store, folders or {})
        self.folder = os.path.join(toolchain.store.builds, f"{label}-{digest_key(self.key)}")

    @property
    def portable_names(self) -> list[str]:
        return [f"{self.label}-{digest_key(key)}" for key in self._portable_keys]

    def find(self) -> Build | None:
        for built in self._builds():
            if not why_stale(built, self.roots, self.toolchain):
                # Only now, so that stale builds can go; but gc may have taken it meanwhile.
                leases.lease(os.path.join(built.folder, MANIFEST_FILE))
                if os.path.exists(built.path):
                    return self.note_use(built)
        for folder in self._folders_in_bases():
            if isinstance(built_or_why := self._judge(folder), Build):
                leases.lease(os.path.join(folder, MANIFEST_FILE))
                return built_or_why
            events.detail(f"Passing over {folder}: {built_or_why}")
        return None

    def _folders_in_bases(self) -> Iterator[str]:
        for base in self.toolchain.store.bases if self.toolchain.portable is None else ():
            for key in dict.fromkeys([os.path.basename(self.folder), *self.portable_names]):
                folder = os.path.join(base.builds, key)
                yield from (os.path.join(folder, name) for name in facts.names_in(folder, ""))

    def note_use(self, built: Build) -> Build:
        if self.toolchain.portable is not None:
            self.toolchain.portable.add(built.folder)
        return built

    def _judge(self, folder: str) -> Build | str:
        """The build in that folder, or why it cannot be used."""
        try:
            built = read_build(folder)
        except StoreError as error:
            return error.message
        if built is None:
            return "its build is damaged"
        if why := why_stale(built, self.roots, self.toolchain):
            return f"it was built, but {why}"
        folders = built.manifest.portable.folders if built.manifest.portable else ()
        return built._replace(lib_dirs=tuple(map(self.roots.actual, folders)))

    def _builds(self) -> Iterable[Build]:
        """Where another release's build would be used as it is, this release's come first."""
        names = facts.names_in(self.folder, "")
        builds = filter(None, (read_build(os.path.join(self.folder, name)) for name in names))
        if len(names) < 2 or self.toolchain.can_build:
            return builds
        return sorted(builds, key=lambda built: is_of_another_release(built.manifest, self.roots))

    def require_compiler(self) -> None:
        """Raises unless it can be compiled."""
        if not self.toolchain.can_build and (outdated := self.outdated_error()):
            raise outdated
        if self.toolchain.no_compiler_error:
            self.toolchain.require_compiler(self.work())

    def work(self) -> str:
        return f"compile {self.description} ({self.explain_miss()})"

    def with_toolchain(self, toolchain: Toolchain) -> "BuildTarget":
        return BuildTarget(
            toolchain, self.label, self.description, self.key, self._folders, *self._portable
        )

    def with_input(self, name: str, value: object) -> "BuildTarget":
        inputs = {**self.key, name: value}
        return BuildTarget(
            self.toolchain, self.label, self.description, inputs, self._folders, *self._portable
        )

    def outdated_error(self) -> ToolchainError | None:
        """If only other releases have built this, the error for a miss that cannot be made good."""
        made = list(self._manifests_alike(None))
        if not made or not all(is_of_another_release(manifest, self.roots) for manifest in made):
            return None
        no_compiler_error = self.toolchain.no_compiler_error
        return ToolchainError(
            f"another release of extdeps built the store {self.toolchain.store.root}, so "
            f"{self.description} must be compiled again, but "
            + (no_compiler_error.message if no_compiler_error else "the store is read-only"),
            "Where there is a compiler and the store can be written, run `extdeps install NAME` "
            "and `extdeps build kernels.json` again with this release. Nothing is downloaded.",
        )

    def _manifests_alike(self, most: int | None) -> Iterator[Manifest]:
        buckets = (layer.builds for layer in self.toolchain.store.layers)
        keys = (f"{bucket}/{name}" for bucket in buckets for name in list_folder(bucket))
        alike = [key for key in keys if key.rpartition("-")[0].endswith(f"/{self.label}")]
        for key in alike[:most]:
            for name in list_folder(key):
                with suppress(StoreError):
                    yield from filter(None, [read_manifest(f"{key}/{name}", unnoticed=True)])

    def explain_miss(self, most_compared: int | None = None) -> str:
        own = (os.path.join(self.folder, name) for name in list_folder(self.folder))
        for why in map(self._judge, (*own, *self._folders_in_bases())):
            return why if isinstance(why, str) else "it is to be built again"
        portable_key = json.loads(json.dumps(self._portable_keys[0]))
        gaps = [
            key_differences(portable_key if manifest.portable else self.key, manifest.key)
            for manifest in self._manifests_alike(most_compared)
        ]
        if not gaps:
            return "the store has nothing like it"
        nearest = min(gaps, key=len)
        return f"against the nearest one in the store, {'; '.join(nearest)}"


def twins_of(built: Build, store: Store) -> Iterator[Build]:
    """The builds that other compilers made from the very same sources, ours included."""
    for key in (f"{layer.builds}/{built.folder.split('/')[-2]}" for layer in store.layers):
        for name in (name for name in facts.names_in(key, "") if name != built.identity):
            with suppress(StoreError):
                other = read_build(os.path.join(key, name))
                if other and other.manifest.sources == built.manifest.sources:
                    yield other


def read_build(folder: str) -> Build | None:
    """The build in `folder`, unless it is damaged."""
    manifest = read_manifest(folder)
    if manifest and is_unchanged((built := Build(folder, manifest)).path, manifest.output_file):
        return built
    return None
