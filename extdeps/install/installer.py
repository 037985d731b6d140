"""From a library's files to an entry of the store: build, smoke-test, publish."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from extdeps import events, tasks
from extdeps.build.compiler import keep_for_rerun, probe
from extdeps.build.toolchain import Toolchain
from extdeps.cuda.driver import NO_DRIVER_HINT
from extdeps.errors import DeviceError, Error, RecipeError, StoreError
from extdeps.install import opening, smoke
from extdeps.install.file_digests import write_digests
from extdeps.install.guessing import provides_of_packages
from extdeps.install.layout import Layout
from extdeps.install.relocation import note_built_files, relocate
from extdeps.install.removal import entries_of, remove_entry
from extdeps.install.source_build import Needs, finish_tree
from extdeps.install.unpacking import UnpackedVariant
from extdeps.load.library import Library
from extdeps.load.options import Options
from extdeps.platform import locks
from extdeps.platform.elf import read_object
from extdeps.platform.loader import OPENMP, system_copy
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.schema import Recipe, Variant
from extdeps.recipe.spec import GXX, Spec
from extdeps.recipe.variants import Platform, entry_name
from extdeps.resolve.found import FoundLibrary, Rejection, examine, prefix_place
from extdeps.resolve.rebuilding import BUILT_FILE, conditions
from extdeps.resolve.solutions import SOLUTION_FILE, solution_of
from extdeps.store.digests import digest_key, stamp_of
from extdeps.store.files import inodes, link_or_copy, write_record
from extdeps.store.receipt import (
    RECEIPT_FILE,
    TREE,
    SmokeRecord,
    read_receipt,
    why_not_installed,
)
from extdeps.store.users import other_users


class Installer(NamedTuple):
    file: RecipeFile
    platform: Platform
    toolchain: Toolchain
    options: Options
    get_openmp: Callable[[], Library]
    forced_out: frozenset[int] = frozenset()
    """With `force`, the inodes of the entries that were there when we began."""

    @contextmanager
    def staging(self, padding: int = 0) -> Iterator[str]:
        """The new entry's folder. If a compile in it fails, it is kept for that one's rerun.sh."""
        store = self.toolchain.store
        # One for each library, since it may be large; and as deep as an entry, for its links.
        kept = os.path.join(store.logs, f"{self.file.name}-as-it-failed")
        with store.staging(padding) as folder:
            try:
                if self.toolchain.can_build:  # a broken compiler should not wait behind a download
                    probe(self.toolchain, folder)
                store.require_executable()
                yield folder
            except Error as error:
                keep_for_rerun(error, folder, kept)
                raise

    def finish_download(
        self, folder: str, variant: Variant, unpacked: UnpackedVariant, needs: Needs, stem: str
    ) -> Library:
        """Builds, smoke-tests and publishes the files that were unpacked in `folder`."""
        recipe, root = self.file.recipe, os.path.join(folder, TREE)
        name = stem or entry_name(recipe, variant, self.platform)
        archs = finish_tree(root, self.file, variant, needs, self.toolchain)
        if variant.build:
            note_built_files(folder)
            write_record(
                f"{folder}/{BUILT_FILE}", facts := conditions(needs.libraries, self.toolchain)
            )
            name += f"-{digest_key([archs, facts])[:8]}"
        if variant.packages:
            write_record(f"{folder}/{SOLUTION_FILE}", solution_of(variant, self.platform.arch))
        if recipe.is_generated:
            provides = provides_of_packages(root, variant.archive, unpacked.files)
            recipe = recipe._replace(provides=provides)
        arranger = Layout(folder, recipe, self.platform, needs.libraries)
        copy = self._examine(root, recipe, variant)
        self._add_openmp(copy)
        receipt = arranger.of_download(copy, unpacked)
        staged = Library(folder, receipt._replace(cuda_archs=archs), needs.libraries)
        tested, _ = tasks.run_both(
            partial(self._first_test, staged, needs), partial(write_digests, folder)
        )
        relocate(folder, os.path.join(self.toolchain.store.libraries, name))
        return self._publish(tested, name)

    def adopt(self, copy: FoundLibrary, entry: str, needs: Needs) -> Library:
        """Records a copy that was found, once it passes. Its own files are never touched."""
        with self.staging() as folder:
            receipt = Layout(folder, self.file.recipe, self.platform, needs.libraries).of_found(
                copy
            )
            tested = self._test(Library(folder, receipt, needs.libraries), needs)
            return self._publish(tested, os.path.basename(entry))

    def retest(self, library: Library, rebuild_with: Needs | None) -> Library:
        """Runs a library's smoke test again, and notes the result if the store lets us."""
        receipt = library.receipt
        receipt = receipt._replace(stamps={path: stamp_of(path) for path in receipt.stamps})
        stamped = Library(library.entry, receipt, library.needs)
        if rebuild_with or receipt.smoke is None:
            tested = self._test(stamped, rebuild_with or Needs(library.needs))
        else:
            result, note = smoke.run(library, receipt.smoke.wants_gpu, self.toolchain.settings)
            tested = self._accept(stamped, receipt.smoke._replace(result=result, note=note))
        if tested.receipt != library.receipt:
            with suppress(OSError):
                write_record(os.path.join(library.entry, RECEIPT_FILE), tested.receipt)
            locks.lease(os.path.join(library.entry, RECEIPT_FILE))
        return tested

    def _examine(self, root: str, recipe: Recipe, variant: Variant) -> FoundLibrary:
        copy = examine(prefix_place("download", root, recipe, self.platform.arch), recipe)
        if isinstance(copy, Rejection):
            raise RecipeError(
                f"{self.file.path}: provides: does not match what was unpacked: "
                f"{copy.reason.replace(root + '/', '')}",
                f"Its top holds: {', '.join(sorted(os.listdir(root))[:20]) or 'nothing'}. "
                "Correct 'provides', or the archive's 'root'.",
            )
        return copy._replace(version=variant.version)

    def _add_openmp(self, copy: FoundLibrary) -> None:
        """On a machine without OpenMP's runtime, a download that needs it gets one beside it."""
        for shared in filter(None, map(read_object, copy.libraries.values())):
            beside = os.path.join(os.path.dirname(shared.path), OPENMP)
            if OPENMP in shared.needed and not (system_copy(OPENMP) or os.path.exists(beside)):
                try:
                    link_or_copy(self.get_openmp().libraries[0], beside)
                except Error as error:  # the loader may still know of one
                    events.warn(f"{OPENMP} is missing, and cannot be fetched: {error.message}")

    def _first_test(self, library: Library, needs: Needs) -> Library:
        if self.file.recipe.is_generated:
            receipt = opening.without_extras(library, self.toolchain.settings)
            library = Library(library.entry, receipt, library.needs)
        return self._test(library, needs)

    def _test(self, library: Library, needs: Needs) -> Library:
        if self.toolchain.no_compiler_error and (
            library.name != GXX.name or self.toolchain.settings.no_compile
        ):
            if self.options.require_gpu:
                self.toolchain.require_compiler(f"test {library.name} on a GPU")
            opening.require_opens(library, self.toolchain.settings)
            return library
        return self._accept(
            library, smoke.build_and_run(library, self.file, self.toolchain, needs.nvcc)
        )

    def _accept(self, library: Library, record: SmokeRecord) -> Library:
        if self.options.require_gpu and record.result != "ran":
            raise DeviceError(
                f"{library.name} {library.version} was built, but a GPU is required and its smoke "
                f"test found none: {record.note}",
                NO_DRIVER_HINT,
            )
        return Library(library.entry, library.receipt._replace(smoke=record), library.needs)

    def _publish(self, tested: Library, name: str) -> Library:
        store = self.toolchain.store
        entry = os.path.join(store.libraries, name)
        write_record(os.path.join(tested.entry, RECEIPT_FILE), tested.receipt)
        present = inodes([entry])  # before it is judged, in case it changes meanwhile
        is_damaged = present and why_not_installed(entry, read_receipt(entry))
        # Another process may be halfway through a path into the one that we replace.
        is_in_use = present and not is_damaged and other_users(entry, store)
        for place in (tested.entry, entry):  # ours, and an equal one that may be there first
            locks.lease(os.path.join(place, RECEIPT_FILE))
        store.publish(
            tested.entry, entry, present if is_damaged else self.forced_out, bool(is_in_use)
        )
        events.detail(f"Published {entry}")
        if self.options.force:
            # A found copy that changed or went has another entry's name, so nothing replaces it.
            for other, receipt in entries_of(store, tested.name, Spec()).items():
                if other != entry and why_not_installed(other, receipt):
                    with suppress(StoreError):  # gc takes one that is still in use
                        remove_entry(other, store)
        # If another process won the race, what it built may differ from ours in size.
        return Library(entry, read_receipt(entry) or tested.receipt, tested.needs)
