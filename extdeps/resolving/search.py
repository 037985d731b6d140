"""Every copy of a library that could serve, in order of choice, and why the others cannot."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from extdeps import facts
from extdeps.build.toolchain import Toolchain
from extdeps.errors import LoadError, SettingsError, StoreError
from extdeps.forks import cached_property
from extdeps.loading.library import Library
from extdeps.loading.options import SourceChoice
from extdeps.platform.proc import loaded_libraries
from extdeps.recipe.spec import UNKNOWN_VERSION, is_in_series, version_order
from extdeps.recipe.variants import variants_for
from extdeps.resolving.found import FoundLibrary, Rejection, SearchPath, examine
from extdeps.resolving.lockfile import files_of
from extdeps.resolving.places import Places
from extdeps.resolving.plan import Candidate, Lock, PlannedLibrary
from extdeps.store.digests import digest_key
from extdeps.store.layout import is_of_format_1
from extdeps.store.receipt import TREE, read_receipt, why_damaged
from extdeps.store.users import library_holding

Finding = Candidate | Rejection


def download_name(planned: PlannedLibrary) -> str:
    """The name of its download's entry. A source build adds to it."""
    assert planned.variant
    name = planned.plain_entry_name
    if planned.prefix:
        return f"{name.rpartition('-')[0]}-{digest_key([name, planned.prefix])[:16]}"
    # An entry that only MD5 vouches for is not the pinned build, but the reverse holds.
    if planned.pin and not all(archive.sha256 for archive in planned.variant.archive):
        return f"{name}-{digest_key([file.sha256 for file in planned.pin.archive])[:12]}"
    return name


class Search:
    def __init__(
        self, planned: PlannedLibrary, toolchain: Toolchain, source: SourceChoice, lock: Lock | None
    ) -> None:
        self._planned, self._store, self._source = planned, toolchain.store, source
        self._recipe = recipe = planned.narrowed_recipe if planned.pin else planned.file.recipe
        self._is_published = bool(lock and lock.is_published)
        self._places = Places(recipe, planned.platform, toolchain.settings)
        self._can_download = any(variant.archive or variant.packages for variant in recipe.variant)
        self._is_open = (
            recipe.detect.system == "auto" or source == "system" or not self._can_download
        )
        self._claim = ""
        if lock and (pin := planned.pin):
            wanted = f" {pin.version}" if pin.version else planned.constraint
            files = f" from {files_of(pin)}" if pin.archive else ""
            self._claim = f"{lock.path} pins {pin.name}{wanted}{files}"

    def candidates(self, everywhere: bool) -> list[Finding]:
        """Unless `everywhere`, the machine is not searched for what the store has whole."""
        recipe, stored = self._recipe, self._stored()
        if recipe.is_generated:
            return [*stored, *self._download()]
        self._refuse_other_loaded_copies()
        override, wanted = list(self._override()), self._source != "download"
        usual = [*map(self._judge, self._places.in_python() if wanted else ()), *stored]
        is_settled = not everywhere and any(map(_serves_any_gpu, stored))
        if wanted and self._is_open and not (recipe.detect.within or is_settled):
            usual += map(self._judge, self._places.on_the_machine())
        findings: dict[object, Finding] = {}
        for finding in (*override, *self._loaded(usual), *usual):
            findings.setdefault(
                finding.entry if isinstance(finding, Candidate) else finding, finding
            )
        return [*findings.values(), *self._download()]

    def within(self, host: Library) -> list[Finding]:
        """The copy inside the library that it comes with, unless an override names another."""
        if self._places.override():
            return []
        return [self._judge(self._places.prefix(host.origin, host.root, f"part of {host.name}"))]

    def _override(self) -> Iterator[Finding]:
        place = self._places.override()
        if place and self._source == "download":
            yield Rejection(str(place), "passed over, since a download was asked for")
        elif place:
            finding = self._judge(place, is_override=True)
            if isinstance(finding, Rejection):
                remedy = f"Correct or unset {place.why}."
                if self._claim and self._claim in finding.reason:
                    remedy = f"Unset {place.why}, or do without the lock file."
                raise SettingsError(f"cannot use the {self._recipe.name} in {finding}", remedy)
            yield finding._replace(is_override=True)

    def _loaded_paths(self) -> list[str]:
        return [
            path for name in self._recipe.provides.libraries[:1] for path in loaded_libraries(name)
        ]

    def _loaded(self, usual: Sequence[Finding]) -> Iterator[Finding]:
        for path in self._loaded_paths():
            if entry := library_holding(path):
                # Also in another store: the loader knows our copy there for the same build.
                name = os.path.basename(entry)
                if self._download_name and name.startswith(self._download_name):
                    yield Candidate(self._store.library(name), may_download=True)
            elif self._source != "download":
                same = (
                    finding
                    for finding in usual
                    if isinstance(finding, Candidate)
                    and finding.found
                    and path in finding.found.files
                )
                yield next(same, None) or self._judge(self._places.of_loaded(path))

    @cached_property
    def _download_name(self) -> str:
        planned = self._planned
        has_download = planned.variant and not planned.is_unsolved and self._source != "system"
        return download_name(planned) if has_download else ""

    def _stored(self) -> list[Candidate]:
        entries = self._store.libraries_named(name) if (name := self._download_name) else []
        solution = self._planned.solution
        if name and self._planned.prefix and solution and not solution.glibc:
            # Release 0.1 gave each library a prefix of its own.
            entries += self._store.libraries_named(self._planned.plain_entry_name)
        return [Candidate(entry) for entry in entries]

    def _download(self) -> Iterator[Finding]:
        planned, recipe = self._planned, self._recipe
        if self._source == "system" or recipe.detect.within:
            return
        if planned.variant:
            name = self._download_name
            yield Candidate(self._store.library(name) if name else "", may_download=True)
            return
        offered = [v.version for v in variants_for(recipe, planned.platform) if v.archive]
        if offered:
            reason = f"no version fits {planned.constraint}; there are {', '.join(offered)}"
            reason += f" for {planned.platform}" if planned.platform.cuda else ""
            if series := sorted({name for variant in recipe.variant for name in variant.series}):
                reason += f", and any published {' or '.join(f'{name}.x' for name in series)}"
        elif self._can_download:
            reason = f"the recipe has none for {planned.platform}"
        else:
            reason = "the recipe has none: this library can only be found"
        yield Rejection("a download", reason)

    def _judge(self, place: SearchPath, is_override: bool = False) -> Finding:
        found = examine(place, self._recipe)
        if isinstance(found, Rejection):
            return found
        if reason := self._objection(found.version, place.package_version, is_override):
            return Rejection(str(place), reason)
        if self._claim and not self._is_pinned(found):
            return Rejection(str(place), f"it is a copy of {found.version}, and {self._claim}")
        name = found.entry_name(self._recipe, self._planned.platform.cuda, self._store.root)
        entry = self._store.library(name)
        if found.serves_this_python and found.place.origin != "python":
            # Its entry keeps the real SONAMEs, so it is not the one that another Python needs.
            is_old = is_of_format_1(entry)
            entry = entry if is_old else self._store.library(f"{name[:-16]}{digest_key(name)[:16]}")
        return Candidate(entry, found)

    def _objection(self, version: str, package_version: str, is_override: bool) -> str:
        planned, detect = self._planned, self._recipe.detect
        constraint = "" if self._claim else planned.constraint
        oldest = f"{planned.name} {detect.min_version} or later is needed"
        if version == UNKNOWN_VERSION:
            if is_override and not (detect.min_version or constraint):
                return ""  # some libraries have only a toolkit's header to tell their version
            if detect.version:
                too_old = f", so it seems too old: {oldest}" if detect.min_version else ""
                return f"its version is not in {detect.version.header}{too_old}"
        elif version_order(version) < version_order(detect.min_version):
            return f"it is version {version}, which is too old: {oldest}"
        # A wheel's version may have a part more than the header's.
        in_full = package_version if is_in_series(package_version, version) else version
        if constraint and not (planned.admits(version) or planned.admits(in_full)):
            return f"it is version {version}, and {planned.name}{constraint} was asked for"
        variants = variants_for(self._recipe, planned.platform)
        series = [name for variant in variants for name in variant.series]
        if series and not any(is_in_series(version, name) for name in series):
            return f"it is version {version}, and {planned.platform} takes {' or '.join(series)}"
        is_the_downloads = planned.variant and version == planned.variant.version
        if not (is_override or self._is_open or is_the_downloads):
            return f"it is version {version}; to use it, ask for `--source system`"
        return ""

    # Under a lock file.

    def _is_pinned(self, found: FoundLibrary) -> bool:
        planned = self._planned
        if planned.variant:
            return _real_files(found) in self._pinned_copies
        if planned.pin and planned.pin.version:
            return found.version == planned.pin.version
        return planned.admits(found.version)

    @cached_property
    def _pinned_copies(self) -> list[set[str]]:
        """The files of the pinned packages in this Python, and of the pinned build in the store."""
        entries = self._store.libraries_named(download_name(self._planned))
        places = [self._places.prefix("download", os.path.join(entry, TREE)) for entry in entries]
        copies = (
            examine(place, self._recipe) for place in (*places, *self._places.in_python(True))
        )
        return [_real_files(found) for found in copies if isinstance(found, FoundLibrary)]

    def _refuse_other_loaded_copies(self) -> None:
        variant = self._planned.variant
        is_private = variant and variant.archive and variant.archive[0].subdir
        for path in self._loaded_paths() if self._claim and not is_private else ():
            if not self._is_pinned_file(path):
                raise LoadError(
                    f"this process has already loaded {path}, and {self._claim}",
                    "A process can hold one copy. Load the pinned one first, or pin the version "
                    "that the other package brings.",
                )

    def _is_pinned_file(self, path: str) -> bool:
        entry = library_holding(path)
        if entry and (self._is_published or not facts.exists(path)):
            return True  # Its SONAME may differ from ours. If not, loading ours reports the clash.
        if self._planned.variant:
            is_stored = os.path.basename(entry).startswith(self._planned.plain_entry_name)
            return is_stored or any(path in files for files in self._pinned_copies)
        found = examine(self._places.of_loaded(path), self._recipe)
        # One whose version cannot be told is left to the loader, which refuses a second copy.
        return isinstance(found, Rejection) or self._is_pinned(found)


def _serves_any_gpu(stored: Candidate) -> bool:
    with suppress(StoreError):  # which the chooser reports, or passes over in a base store
        if receipt := read_receipt(stored.entry):
            return not (receipt.cuda_archs or why_damaged(stored.entry, receipt))
    return False


def _real_files(found: FoundLibrary) -> set[str]:
    return set(map(facts.real_path, found.files))
