"""Every copy of a library that could serve, in order of choice, and why the others cannot.

Resolving, its errors and `extdeps doctor` all read this one sequence.
"""

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from extdeps.errors import SettingsError
from extdeps.load.library import Library
from extdeps.load.options import SourceChoice
from extdeps.recipe.schema import Variant
from extdeps.recipe.spec import UNKNOWN_VERSION, Spec, is_in_series, version_order
from extdeps.recipe.variants import choose_variant, entry_name, variants_for
from extdeps.resolve import places
from extdeps.resolve.found import FoundLibrary, Rejection, SearchPath, examine
from extdeps.resolve.places import Search
from extdeps.store.layout import Store
from extdeps.store.receipt import Origin


class Candidate(NamedTuple):
    """A found copy, or a variant; `entry` is where the store has it, or would once solved."""

    entry: str
    copy: FoundLibrary | None = None
    variant: Variant | None = None
    may_download: bool = False
    is_override: bool = False
    """An override, or a copy in use: if it fails, no other may stand in."""
    stem: str = ""
    """The name to publish a download under, if a lock file gives it another than its own."""

    @property
    def version(self) -> str:
        chosen = self.copy or self.variant
        assert chosen
        return chosen.version

    @property
    def origin(self) -> Origin:
        return self.copy.place.origin if self.copy else "download"

    def __str__(self) -> str:
        if self.copy:
            return str(self.copy.place)
        return "a download" if self.may_download else f"{self.entry} (the store)"


Finding = Candidate | Rejection


class Discovery:
    """`host` is the library that this one lies within, if its recipe names one."""

    def __init__(
        self,
        search: Search,
        spec: Spec,
        source: SourceChoice,
        store: Store,
        host: Library | None = None,
    ) -> None:
        self._search, self._recipe = search, search.recipe
        self._spec, self._source, self._store, self._host = spec, source, store, host
        self._variant = choose_variant(search.recipe, search.platform, spec)
        can_download = any(variant.archive or variant.packages for variant in search.recipe.variant)
        self._is_open = search.recipe.detect.system == "auto" or not can_download
        self._is_open |= source == "system"

    def __iter__(self) -> Iterator[Finding]:
        seen: set[object] = set()
        steps = self._override, self._mapped, self._python, self._stored, self._system
        for step in (self._stored,) if self._recipe.is_generated else steps:
            for finding in step():
                identity = finding.entry if isinstance(finding, Candidate) else finding
                if identity not in seen:
                    seen.add(identity)
                    yield finding
        yield from self._download()

    def _override(self) -> Iterator[Finding]:
        place = places.override(self._search)
        if place and self._source == "download":
            yield Rejection(str(place), "passed over, since a download was asked for")
        elif place:
            finding = self._judge(place, is_override=True)
            if isinstance(finding, Rejection):
                raise SettingsError(
                    f"cannot use the {self._recipe.name} in {finding}",
                    f"Correct or unset {place.why}.",
                )
            yield finding._replace(is_override=True)
        elif self._host:
            origin, root = self._host.origin, self._host.root
            yield self._judge(self._search.prefix(origin, root, f"part of {self._host.name}"))

    def _mapped(self) -> Iterator[Finding]:
        for path in places.mapped_copies(self._search):
            stored = path.partition("/libraries-v1/")[2].partition("/")[0]
            if stored:
                # Also in another store: the loader knows our copy there for the same build.
                yield from self._same_build(stored)
            elif self._source != "download":
                yield self._judge(places.mapped_place(self._search, path))

    def _same_build(self, name: str) -> Iterator[Finding]:
        if self._variant and self._source != "system" and name.startswith(self._entry_name()):
            entry = os.path.join(self._store.libraries, name)
            yield Candidate(entry, variant=self._variant, may_download=True)

    def _python(self) -> Iterator[Finding]:
        if self._source != "download":
            yield from self._judge_all(places.python_places(self._search))

    def _stored(self) -> Iterator[Finding]:
        if self._variant is None or self._source == "system":
            return
        for entry in self._store.libraries_named(self._entry_name()):
            yield Candidate(entry, variant=self._variant)

    def _system(self) -> Iterator[Finding]:
        if self._source != "download" and self._is_open and not self._host:
            yield from self._judge_all(places.conda_places(self._search))
            yield from self._judge_all(places.system_places(self._search))

    def _download(self) -> Iterator[Finding]:
        if self._source == "system" or self._host:
            return
        if self._variant:
            entry = os.path.join(self._store.libraries, self._entry_name())
            yield Candidate(entry, variant=self._variant, may_download=True)
            return
        platform = self._search.platform
        offered = [v.version for v in variants_for(self._recipe, platform) if v.archive]
        if offered:
            reason = f"no version fits {self._spec.constraint}; there are {', '.join(offered)}"
            reason += f" for {platform}" if platform.cuda else ""
            if series := sorted({one for v in self._recipe.variant for one in v.series}):
                reason += f", and any published {' or '.join(f'{one}.x' for one in series)}"
        elif any(variant.archive or variant.packages for variant in self._recipe.variant):
            reason = f"the recipe has none for {platform}"
        else:
            reason = "the recipe has none: this library can only be found"
        yield Rejection("a download", reason)

    def _entry_name(self) -> str:
        assert self._variant
        return entry_name(self._recipe, self._variant, self._search.platform)

    def _judge_all(self, found: Iterable[SearchPath]) -> Iterator[Finding]:
        return (self._judge(place) for place in found)

    def _judge(self, place: SearchPath, is_override: bool = False) -> Finding:
        copy = examine(place, self._recipe)
        if isinstance(copy, Rejection):
            return copy
        if reason := self._objection(copy.version, place.package_version, is_override):
            return Rejection(str(place), reason)
        name = copy.entry_name(self._recipe, self._search.platform.cuda, self._store.root)
        return Candidate(os.path.join(self._store.libraries, name), copy=copy)

    def _objection(self, version: str, package_version: str, is_override: bool) -> str:
        name, detect = self._recipe.name, self._recipe.detect
        oldest = f"{name} {detect.min_version} or later is needed"
        is_vouched_for = is_override and not (detect.min_version or self._spec.constraint)
        if version == UNKNOWN_VERSION and is_vouched_for:
            return ""  # some libraries have only a toolkit's header to tell their version
        if version == UNKNOWN_VERSION and detect.version:
            return f"its version is not in {detect.version.header}" + (
                f", so it seems too old: {oldest}" if detect.min_version else ""
            )
        if version != UNKNOWN_VERSION and version_order(version) < version_order(
            detect.min_version
        ):
            return f"it is version {version}, which is too old: {oldest}"
        # A wheel's version may have a part more than the header's.
        in_full = package_version if is_in_series(package_version, version) else version
        if not (self._spec.admits(version) or self._spec.admits(in_full)):
            return f"it is version {version}, and {name}{self._spec.constraint} was asked for"
        platform = self._search.platform
        series = [one for v in variants_for(self._recipe, platform) for one in v.series]
        if series and not any(is_in_series(version, one) for one in series):
            return f"it is version {version}, and {platform} takes {' or '.join(series)}"
        if not (
            is_override or self._is_open or (self._variant and version == self._variant.version)
        ):
            return f"it is version {version}; to use it, ask for `--source system`"
        return ""
