"""Discovery under a lock file, which admits only its pinned builds."""

import os
from collections.abc import Iterator

from extdeps.errors import LoadError, RecipeError, SettingsError
from extdeps.forks import cached_property
from extdeps.load.library import Library
from extdeps.load.options import SourceChoice
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import entry_name
from extdeps.resolve import places
from extdeps.resolve.found import FoundLibrary, Rejection, examine
from extdeps.resolve.lockfile import files_of, with_digests
from extdeps.resolve.places import Search
from extdeps.resolve.plan import Lock
from extdeps.resolve.search import Candidate, Discovery, Finding
from extdeps.store.digests import digest_key
from extdeps.store.layout import Store
from extdeps.store.receipt import TREE


class LockedDiscovery:
    def __init__(
        self,
        lock: Lock,
        file: RecipeFile,
        search: Search,
        spec: Spec,
        source: SourceChoice,
        store: Store,
        host: Library | None,
    ) -> None:
        choice, pinned = lock.pin(file, search.platform)
        if pinned.version and not spec.admits(pinned.version):
            raise RecipeError(
                f"{lock.path} pins {file.name} {pinned.version}, not {spec.constraint}",
                "Ask for that version, or change [tool.extdeps] and run `extdeps lock`.",
            )
        choice = choice._replace(specs=(*choice.specs, spec))
        self._search, self._store = search._replace(recipe=choice.narrowed_recipe), store
        self._findings = Discovery(self._search, Spec(), source, store, host)
        self._choice, self._pinned = choice, pinned
        self._variant = choice.variant and with_digests(choice.variant, pinned)
        wanted = f" {pinned.version}" if pinned.version else choice.constraint
        files = files_of(pinned)
        self._claim = f"{lock.path} pins {pinned.name}{wanted}" + (f" from {files}" * bool(files))

    def __iter__(self) -> Iterator[Finding]:
        self._refuse_other_mapped_copies()
        for finding in self._findings:
            if not isinstance(finding, Candidate):
                yield finding
            elif finding.copy is None:
                yield from self._pinned_download(finding)
            elif self._admits(finding.copy):
                yield finding
            elif finding.is_override:
                raise SettingsError(
                    f"cannot use the {self._pinned.name} {finding.version} in {finding}: "
                    f"{self._claim}",
                    f"Unset {finding.copy.place.why}, or do without the lock file.",
                )
            else:
                yield Rejection(
                    str(finding), f"it is a copy of {finding.version}, and {self._claim}"
                )

    def _pinned_download(self, candidate: Candidate) -> Iterator[Candidate]:
        candidate = candidate._replace(variant=self._variant, stem=self._stem)
        if os.path.basename(candidate.entry).startswith(self._stem):
            yield candidate
        elif candidate.may_download:
            yield candidate._replace(entry=os.path.join(self._store.libraries, self._stem))

    @cached_property
    def _plain_stem(self) -> str:
        assert self._choice.variant
        return entry_name(self._search.recipe, self._choice.variant, self._search.platform)

    @cached_property
    def _stem(self) -> str:
        """An entry that only MD5 vouches for is not the pinned build, but the reverse holds."""
        assert self._choice.variant
        if all(archive.sha256 for archive in self._choice.variant.archive):
            return self._plain_stem
        digests = [archive.sha256 for archive in self._pinned.archive]
        return f"{self._plain_stem}-{digest_key(digests)[:12]}"

    def _admits(self, copy: FoundLibrary) -> bool:
        if self._variant:
            return _real_files(copy) in self._pinned_copies
        if self._pinned.version:
            return copy.version == self._pinned.version
        return self._choice.admits(copy.version)

    @cached_property
    def _pinned_copies(self) -> list[set[str]]:
        """The files of the pinned packages in this Python, and of the pinned build in the store."""
        search = self._search
        found = [
            search.prefix("download", os.path.join(entry, TREE))
            for entry in self._store.libraries_named(self._stem)
        ]
        found += places.python_places(search, exact=True)
        copies = (examine(place, search.recipe) for place in found)
        return [_real_files(copy) for copy in copies if isinstance(copy, FoundLibrary)]

    def _refuse_other_mapped_copies(self) -> None:
        is_private = self._variant and self._variant.archive[0].subdir
        for path in () if is_private else places.mapped_copies(self._search):
            if not self._admits_mapped(path):
                raise LoadError(
                    f"this process has already loaded {path}, and {self._claim}",
                    "A process can hold one copy. Load the pinned one first, or pin the version "
                    "that the other package brings.",
                )

    def _admits_mapped(self, path: str) -> bool:
        if "/libraries-v1/" in path and not os.path.exists(path):
            return True  # Its SONAME may have been private. If not, loading ours reports the clash.
        if self._variant:
            is_stored = f"/libraries-v1/{self._plain_stem}" in path
            return is_stored or any(path in files for files in self._pinned_copies)
        copy = examine(places.mapped_place(self._search, path), self._search.recipe)
        # One whose version cannot be told is left to the loader, which refuses a second copy.
        return isinstance(copy, Rejection) or self._admits(copy)


def _real_files(copy: FoundLibrary) -> set[str]:
    return set(map(os.path.realpath, copy.files))
