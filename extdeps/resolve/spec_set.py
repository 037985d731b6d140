"""The SPECs of one command or call: the CUDA that they share, and what they are solved to."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from extdeps import events
from extdeps.build.toolchain import Toolchain
from extdeps.errors import FetchError, NotFoundError
from extdeps.forks import cached_property
from extdeps.load.library import Library
from extdeps.load.options import Options
from extdeps.recipe.catalogue import Catalogue, RecipeFile
from extdeps.recipe.cuda_sets import cuda_asked_by, cuda_minor_of, within_cuda
from extdeps.recipe.schema import Variant
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import (
    Platform,
    by_library_version,
    choose_variant,
    depends_on_cuda,
    entry_name,
    variants_for,
)
from extdeps.resolve.found import Rejection
from extdeps.resolve.search import Candidate
from extdeps.resolve.solutions import PackageRequest
from extdeps.resolve.solving import Solver
from extdeps.store.receipt import installed_entries

if TYPE_CHECKING:
    from extdeps.fetch.fetcher import Fetcher
    from extdeps.resolve.cuda import CudaChoice


class SpecSet:
    def __init__(self, toolchain: Toolchain, catalogue: Catalogue, options: Options) -> None:
        self._toolchain, self._catalogue, self._options = toolchain, catalogue, options
        self._settings, self._store = toolchain.settings, toolchain.store
        self._solver = Solver(self._store, self._settings, options)
        self._expected: list[Spec] = []
        self._cuda_minors: dict[str, str] = {}
        """By minor version, a library that was chosen of it."""

    def expect(self, specs: Iterable[Spec]) -> None:
        """Tells of SPECs that are about to be asked for, so that they are made to fit together."""
        self._expected += [spec for spec in specs if spec not in self._expected]

    @cached_property
    def cuda(self) -> "CudaChoice":
        from extdeps.resolve.cuda import choose_cuda

        # Where nothing can be installed, only the version that the store holds can serve.
        receipts = () if self._toolchain.can_build else installed_entries(self._store).values()
        stored = {receipt.cuda for receipt in receipts if receipt and receipt.cuda}
        lock = self._options.lock
        specs = (one for one in (*self._expected, *(lock.specs if lock else ())) if one.constraint)
        by_spec = cuda_asked_by((self._catalogue.find(spec).recipe, spec) for spec in specs)
        return choose_cuda(self._settings, lock.cuda if lock else (), stored, by_spec)

    def platform(self, file: RecipeFile) -> Platform:
        major = self.cuda.major if depends_on_cuda(file.recipe) else ""
        return Platform(self._toolchain.machine, major)

    def narrowed(self, file: RecipeFile, spec: Spec) -> Spec:
        cuda = self.cuda.version if depends_on_cuda(file.recipe) else ""
        return within_cuda(file.recipe, by_library_version(file.recipe, spec), cuda)

    def solved_before(self, spec: Spec) -> Variant | None:
        group = self._group(spec)
        return self._solver.recall(group) if group else None

    def solve(self, spec: Spec, fetcher: "Fetcher", misses: Sequence[Rejection]) -> Candidate:
        """`misses` are the copies that were passed over, for an error to name."""
        file = self._catalogue.find(spec)
        platform = self.platform(file)
        try:
            variant = self._solver.solve(self._group(spec), fetcher)
        except (NotFoundError, FetchError) as error:
            pinned = [one.version for one in variants_for(file.recipe, platform) if one.archive]
            lines = [error.message, *(f"passed over {one}" for one in misses if not one.is_empty)]
            lines += [f"the recipe pins {', '.join(pinned)} for {platform}"] if pinned else []
            other_cuda = " EXTDEPS_CUDA chooses another CUDA." if platform.cuda else ""
            raise type(error)("\n  ".join(lines), error.hint + other_cuda) from None
        entry = os.path.join(self._store.libraries, entry_name(file.recipe, variant, platform))
        return Candidate(entry, variant=variant, may_download=True)

    def warn_of_mixed_cuda(self, file: RecipeFile, library: Library) -> None:
        minor = cuda_minor_of(file.recipe, library.version, library.receipt.cuda)
        if minor and minor not in self._cuda_minors:
            self._cuda_minors[minor] = f"{library.name} {library.version} is of CUDA {minor}"
            if len(self._cuda_minors) > 1:
                parts = ", and ".join(self._cuda_minors.values())
                events.warn(
                    f"CUDA's minor versions are mixed: {parts}. "
                    f"To get one set, set EXTDEPS_CUDA={minor} or the like."
                )

    def _group(self, spec: Spec) -> list[PackageRequest]:
        """If a SPEC has to be solved: it, and then those that are to be solved with it."""
        if not (first := self._unsolved(spec)):
            return []
        catalogue, lock = self._catalogue, self._options.lock
        files = (
            file for one in self._expected for file in catalogue.with_needs(catalogue.find(one))
        )
        asked = chain(self._expected, (need for file in files for need in file.needs))
        free = (one for one in asked if not (lock and lock.governs(one.name)))
        others = {
            one.name: one
            for one in map(self._unsolved, free)
            if one and one.group == first.group and one.name != first.name
        }
        return [first, *others.values()]

    def _unsolved(self, spec: Spec) -> PackageRequest | None:
        file = self._catalogue.find(spec)
        platform, spec = self.platform(file), self.narrowed(file, spec)
        variant = choose_variant(file.recipe, platform, spec)
        is_due = variant and variant.is_unsolved
        return PackageRequest.of(file.name, variant, platform, spec) if variant and is_due else None
