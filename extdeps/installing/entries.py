"""From a library's files to an entry of the store: build, smoke-test, publish."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from extdeps import events, tasks
from extdeps.build.compiler import keep_for_rerun, probe
from extdeps.build.toolchain import Toolchain
from extdeps.cuda.driver import NO_DRIVER_HINT
from extdeps.errors import DeviceError, Error, RecipeError, StoreError
from extdeps.facts import stamp_of
from extdeps.fetch.fetcher import Fetcher
from extdeps.installing import opening, smoke
from extdeps.installing.activation import only_for_interpreters, warn_of_scripts
from extdeps.installing.file_digests import changed_files, write_digests
from extdeps.installing.guessing import Guess, parts_of, provides_of_packages
from extdeps.installing.layout import EntryLayout
from extdeps.installing.private_names import give_private_names
from extdeps.installing.relocation import BUILD_PADDING, note_built_files, relocate
from extdeps.installing.removal import entries_of, remove_entry
from extdeps.installing.source_build import Needs, finish_tree, keep_sources
from extdeps.installing.unpacking import unpack_archives
from extdeps.loading.library import Library, with_needs
from extdeps.loading.options import Options
from extdeps.platform.elf import read_object
from extdeps.platform.loader import OPENMP, system_copy
from extdeps.recipe.schema import Archive, Recipe, Variant
from extdeps.recipe.spec import GXX, Spec
from extdeps.recipe.variants import depends_on_cuda
from extdeps.resolving.found import FoundLibrary, Rejection, examine, prefix_place
from extdeps.resolving.plan import PlannedLibrary
from extdeps.resolving.status import build_conditions
from extdeps.store.digests import digest_key
from extdeps.store.files import inodes, link_or_copy
from extdeps.store.receipt import (
    TREE,
    Receipt,
    SmokeRecord,
    files_entry,
    lease,
    read_receipt,
    why_damaged,
    write_receipt,
)
from extdeps.store.users import other_users


class EntryMaker(NamedTuple):
    planned: PlannedLibrary
    toolchain: Toolchain
    options: Options
    get_openmp: Callable[[], Library]
    forced_out: frozenset[int]
    """With `force`, the inodes of the entries that were there when we began."""

    def download(self, name: str, fetcher: Fetcher, get_needs: Callable[[], Needs]) -> Library:
        """An entry that holds its own files."""
        file, variant = self.planned.file, self._variant
        with self._staging(BUILD_PADDING if variant.build else 0) as folder:
            root = os.path.join(folder, TREE)

            def unpack() -> Receipt:
                if variant.build:
                    keep_sources(file.name, variant, folder, fetcher)
                # Reversed, so that the package that was asked for wins over those that it needs.
                has_packages = any(archive.is_whole_package for archive in variant.archive)
                archives = variant.archive[::-1] if has_packages else variant.archive
                is_changed = bool(variant.patch or variant.build)
                reuse = not self.options.force
                return unpack_archives(archives, folder, root, fetcher, reuse, is_changed)

            tree, needs = tasks.run_both(unpack, get_needs)
            archs = finish_tree(root, file, variant, needs, self.toolchain)
            if variant.build:
                conditions = build_conditions(needs.libraries, self.toolchain)
                tree = note_built_files(folder, tree)._replace(built_with=conditions)
                name += f"-{digest_key([archs, conditions])[:8]}"
            recipe, found, guess = self._examine(root, tree.packages)
            self._add_openmp(found)
            layout = self._layout(folder, recipe, needs)
            renames_all = recipe.is_generated or any(item.subdir for item in variant.archive)
            own = layout.checked(found)
            bundle = layout.originals(found)
            tree = give_private_names(bundle, own, renames_all, variant.archive, tree, name)
            receipt = layout.of_download(found, tree, guess)._replace(cuda_archs=archs)
            receipt = self._with_package(receipt, root, tree.packages)
            if variant.patch or variant.build:  # no other entry can take these for the packages'
                receipt = receipt._replace(packages={})
            test = partial(
                self._first_test, Library(folder, receipt, needs.libraries), recipe, needs, name
            )
            tested, _ = tasks.run_both(test, partial(write_digests, folder))
            receipt = relocate(folder, tested.receipt, self.toolchain.store.own_library(name))
            return self._publish(Library(folder, receipt, needs.libraries), name)

    def view(
        self, name: str, get_prefix: Callable[[], Library], get_needs: Callable[[], Needs]
    ) -> Library:
        """An entry that only says which files of a shared prefix are this library's."""
        with self._staging() as folder:
            prefix, needs = tasks.run_both(get_prefix, get_needs)
            recipe, found, guess = self._examine(prefix.root, prefix.receipt.packages)
            # The rest stays in the prefix's own receipt.
            tree = prefix.receipt._replace(packages={}, prefixed=None)
            layout = self._layout(folder, recipe, needs)
            receipt = layout.of_download(found, tree, guess)
            receipt = self._with_package(receipt, prefix.root, prefix.receipt.packages)
            return self._publish(
                self._first_test(Library(folder, receipt, needs.libraries), recipe, needs, name),
                name,
            )

    def adopt(self, found: FoundLibrary, name: str, needs: Needs) -> Library:
        """An entry for a copy that was found. Its own files are never touched."""
        with self._staging() as folder:
            receipt = self._layout(folder, self.planned.file.recipe, needs).of_found(found)
            return self._publish(self._test(Library(folder, receipt, needs.libraries), needs), name)

    def retest(self, library: Library, rebuild_with: Needs | None) -> Library:
        """Runs a library's smoke test again, and notes the result if the store lets us."""
        receipt = library.receipt
        receipt = receipt._replace(stamps={path: stamp_of(path) for path in receipt.stamps})
        stamped = library.with_receipt(receipt)
        if rebuild_with or receipt.smoke is None:
            tested = self._test(stamped, rebuild_with or Needs(library.needs))
        else:
            result, note = smoke.run(library, receipt.smoke.wants_gpu, self.toolchain.settings)
            tested = self._accept(stamped, receipt.smoke._replace(result=result, note=note))
        if tested.receipt != library.receipt and not self.toolchain.store.is_in_base(library.entry):
            with suppress(OSError):
                write_receipt(library.entry, tested.receipt)
            lease(library.entry)
        return tested

    @property
    def _variant(self) -> Variant:
        assert self.planned.download
        return self.planned.download

    @contextmanager
    def _staging(self, padding: int = 0) -> Iterator[str]:
        """The new entry's folder. If a compile in it fails, it is kept for that one's rerun.sh."""
        store = self.toolchain.store
        # One for each library, since it may be large; and as deep as an entry, for its links.
        kept = os.path.join(store.logs, f"{self.planned.name}-as-it-failed")
        with store.staging(padding) as folder:
            try:
                # A broken compiler should not wait behind a download, unless it may be needless.
                if self.toolchain.can_build and not store.bases:
                    probe(self.toolchain, folder)
                store.require_executable()
                yield folder
            except Error as error:
                keep_for_rerun(error, folder, kept)
                raise

    def _layout(self, folder: str, recipe: Recipe, needs: Needs) -> EntryLayout:
        platform = self.planned.platform
        # A lock file's choice among a conda package's builds is no part of the entry.
        platform = platform if depends_on_cuda(recipe) else platform._replace(cuda="")
        return EntryLayout(self.toolchain.store, folder, recipe, platform, needs.libraries)

    def _with_package(
        self, receipt: Receipt, root: str, packages: Mapping[str, Sequence[str]]
    ) -> Receipt:
        variant, solution = self._variant, self.planned.solution
        receipt = receipt._replace(is_solved=bool(variant.packages))
        if not (variant.packages and variant.archive[0].subdir):
            return receipt
        files = {archive: packages[archive.digest] for archive in variant.archive}
        parts = parts_of(variant.archive, files)
        own = [name for part in parts for name in files[part]]
        warn_of_scripts(receipt.name, root, own, receipt.variables)
        hidden = only_for_interpreters([*variant.archive, *(solution.others if solution else ())])
        receipt = receipt._replace(closure=tuple(archive.digest for archive in variant.archive))
        return receipt._replace(build=variant.archive[0].build, hidden_packages=tuple(hidden))

    def _examine(
        self, root: str, packages: Mapping[str, Sequence[str]]
    ) -> tuple[Recipe, FoundLibrary, Guess]:
        """The recipe of a package learns here what it provides."""
        file, variant = self.planned.file, self._variant
        recipe, guess = file.recipe, Guess(file.recipe.provides)
        if recipe.is_generated:
            files: dict[Archive, Sequence[str]] = {a: packages[a.digest] for a in variant.archive}
            guess = provides_of_packages(root, variant.archive, files)
            recipe = recipe._replace(provides=guess.provides)
        place = prefix_place("download", root, recipe.provides, self.planned.platform.arch)
        if isinstance(found := examine(place, recipe), Rejection):
            raise RecipeError(
                f"{file.path}: provides: does not match what was unpacked: "
                f"{found.reason.replace(root + '/', '')}",
                f"Its top holds: {', '.join(sorted(os.listdir(root))[:20]) or 'nothing'}. "
                "Correct 'provides', or the archive's 'root'.",
            )
        return recipe, found._replace(version=variant.version), guess

    def _add_openmp(self, found: FoundLibrary) -> None:
        """On a machine without OpenMP's runtime, a download that needs it gets one beside it."""
        for shared in filter(None, map(read_object, found.libraries.values())):
            beside = os.path.join(os.path.dirname(shared.path), OPENMP)
            if OPENMP in shared.needed and not (system_copy(OPENMP) or os.path.exists(beside)):
                try:
                    link_or_copy(self.get_openmp().libraries[0], beside)
                except Error as error:  # the loader may still know of one
                    events.warn(f"{OPENMP} is missing, and cannot be fetched: {error.message}")

    def _first_test(self, library: Library, recipe: Recipe, needs: Needs, name: str) -> Library:
        if recipe.is_generated:
            first, settings = "".join(recipe.provides.libraries[:1]), self.toolchain.settings
            library = library.with_receipt(opening.without_extras(library, first, settings))
        # A prebuilt program looks for them in the store that it is run in.
        store, prebuilt = self.toolchain.store, None
        used = with_needs([library])
        if store.bases and all(store.layer_of(item.root) is store for item in used):
            prebuilt = smoke.smoke_target(
                name, library.needs, self.planned.file, self.toolchain
            ).find()
        if prebuilt and prebuilt.manifest.portable:
            record = smoke.build_and_run(library, self.planned.file, self.toolchain, None, prebuilt)
            return self._accept(library, record)
        return self._test(library, needs)

    def _test(self, library: Library, needs: Needs) -> Library:
        toolchain = self.toolchain
        tests_itself = library.name == GXX.name and not toolchain.settings.no_compile
        if toolchain.no_compiler_error and not tests_itself:
            if self.options.require_gpu:
                toolchain.require_compiler(f"test {library.name} on a GPU")
            opening.require_opens(library, toolchain.settings)
            return library
        record = smoke.build_and_run(library, self.planned.file, toolchain, needs.nvcc)
        return self._accept(library, record)

    def _accept(self, library: Library, record: SmokeRecord) -> Library:
        if self.options.require_gpu and record.result != "ran":
            raise DeviceError(
                f"{library.name} {library.version} was built, but a GPU is required and its smoke "
                f"test found none: {record.note}",
                NO_DRIVER_HINT,
            )
        return library.with_receipt(library.receipt._replace(smoke=record))

    def _publish(self, tested: Library, name: str) -> Library:
        store = self.toolchain.store
        entry = store.own_library(name)
        write_receipt(tested.entry, tested.receipt)
        present = inodes([entry])  # before it is judged, in case it changes meanwhile
        is_damaged = present and why_damaged(entry, read_receipt(entry))
        # Another process may be halfway through a path into the one that we replace.
        is_in_use = bool(present and not is_damaged and other_users(entry, store))
        for place in (tested.entry, entry):  # ours, and an equal one that may be there first
            lease(place)
        store.publish(tested.entry, entry, present if is_damaged else self.forced_out, is_in_use)
        events.detail(f"Published {entry}")
        if self.options.force:
            # Nothing replaces a changed found copy or an earlier solution: they have other names.
            for other, receipt in entries_of(store, tested.name, Spec()).items():
                files = files_entry(other, receipt) if receipt and receipt.is_solved else ""
                if other != entry and (
                    why_damaged(other, receipt) or (files and changed_files(files))
                ):
                    with suppress(StoreError):  # gc takes one that is still in use
                        remove_entry(other, store)
        # If another process won the race, what it built may differ from ours in size.
        return Library(entry, read_receipt(entry) or tested.receipt, tested.needs)
