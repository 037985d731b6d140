"""The solutions that the store and a mirror already hold, so that a SPEC needs no index again."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from itertools import islice, product

from extdeps import facts
from extdeps.errors import StoreError
from extdeps.facts import stamp_of
from extdeps.fetch.urls import local_path
from extdeps.recipe import channels
from extdeps.recipe.names import CONDA, file_name_of
from extdeps.resolving.solutions import (
    SOLUTION_FILE,
    PackageRequest,
    Solution,
    Target,
    are_consistent,
    closure,
    cuda_version_among,
    needing_newer_glibc,
)
from extdeps.settings import Settings
from extdeps.store.files import read_record
from extdeps.store.layout import Store

_MOST_COMBINATIONS = 1000

Group = Mapping[str, PackageRequest]
"""Requests that must fit together, by their keys in the plan."""


@facts.fact
def _mirror_folder(settings: Settings) -> str:
    return local_path(settings.mirror)


class KnownSolutions:
    def __init__(
        self,
        store: Store,
        settings: Settings,
        machine: Target,
        with_cuda: Callable[[], Target],
        locked: Mapping[str, Solution],
    ) -> None:
        """`with_cuda` gives the whole target. It asks the driver, which few solutions call for.

        A solution is exact only if it agrees with those that are `locked`, or was solved for them.
        """
        self._locked = list(locked.values())
        self._store, self._settings = store, settings
        self._machine, self._with_cuda = machine, with_cuda

    def together(self, group: Group) -> dict[str, Solution] | None:
        """Solutions for this very target that fit each other: from one prefix, if there is one."""
        known = [self.of(request) for request in group.values()]
        prefixes = [
            {solution.prefix: solution for solution in reversed(solutions)} for solutions in known
        ]
        shared = (
            first.prefix
            for first in known[0]
            if all(first.prefix in by_prefix for by_prefix in prefixes)
        )
        combinations = islice(product(*known), _MOST_COMBINATIONS)
        if prefix := next(shared, ""):
            return dict(zip(group, (by_prefix[prefix] for by_prefix in prefixes), strict=True))
        fitting = next(filter(are_consistent, combinations), None)
        return dict(zip(group, fitting, strict=True)) if fitting else None

    def stand_ins(self, group: Group) -> dict[str, Solution]:
        """For when nothing can be solved: for each that has one, any solution that works here."""
        found = {
            key: self.of(request) or self.of(request, is_exact=False) or self._as_a_need(request)
            for key, request in group.items()
        }
        return {key: solutions[0] for key, solutions in found.items() if solutions}

    def of(self, request: PackageRequest, is_exact: bool = True) -> list[Solution]:
        """The store's, and then a mirror's."""
        start = f"{file_name_of(request.name)}-"
        return [
            self._with_inputs(solution)
            for is_mirrored, solutions in enumerate((self._stored(start), self._mirrored(start)))
            for solution in _best_first(
                [
                    solution
                    for solution in solutions
                    if solution.packages == request.variant.packages
                    and self._serves(solution, is_exact, bool(is_mirrored))
                    and request.admits(solution.archive[0])
                ]
            )
        ]

    def _as_a_need(self, request: PackageRequest) -> list[Solution]:
        """From the prefixes that hold its package only because another needs it."""
        name = request.name.removeprefix(f"{CONDA}:")
        found = []
        for solution in self._stored("") if name != request.name else ():
            packages = solution.all_packages
            if any(package.subdir and package.package_name == name for package in packages):
                own = closure([name], packages)
                if request.admits(own[0]) and self._serves(solution, False, False):
                    others = tuple(package for package in packages if package not in own)
                    found.append(
                        self._with_inputs(solution)._replace(
                            packages=request.variant.packages,
                            version=own[0].package_version,
                            archive=own,
                            others=others,
                        )
                    )
        return _best_first(found)

    def _stored(self, start: str) -> Iterator[Solution]:
        for store in self._store.library_layers:
            with nullcontext() if store is self._store else suppress(StoreError):
                for solution in read_solutions(store.solutions, start):
                    if facts.is_folder(self._store.library(solution.entry)):
                        yield solution
                for name in facts.names_in(old := store.library_buckets[1], start):
                    yield from _read(f"{old}/{name}/{SOLUTION_FILE}")

    def _mirrored(self, start: str) -> Iterator[Solution]:
        folder = self._settings.is_set("EXTDEPS_MIRROR") and _mirror_folder(self._settings)
        return read_solutions(folder, start) if folder else iter(())

    def _serves(self, solution: Solution, is_exact: bool, is_mirrored: bool) -> bool:
        first, machine = solution.archive[0], self._machine
        if solution.arch != machine.arch or needing_newer_glibc(
            solution.all_packages, machine.glibc
        ):
            return False
        if not first.subdir:
            return True
        is_for_the_lock = any(solution.beside == locked.prefix for locked in self._locked)
        if is_exact and not (is_for_the_lock or are_consistent([solution, *self._locked])):
            return False
        address, name = channels.chosen_channel(self._settings)
        if solution.channel:  # a mirror stands in for the channel that it was filled from
            is_ours = solution.channel == self._channel() or (is_mirrored and not address)
        else:  # release 0.1 kept only the channel's name
            is_ours = first.channel == (name or channels.DEFAULT) or (
                not address and (is_mirrored or not is_exact)
            )
        if not (is_ours and (solution.cuda_matters or solution.needs_cuda)):
            return is_ours
        target = self._with_cuda()
        return solution.runs_on(target) and (not is_exact or solution.is_solved_for(target))

    def _channel(self) -> str:
        return channels.chosen_channel(self._settings)[0] or channels.address_key(channels.DEFAULT)

    def _with_inputs(self, solution: Solution) -> Solution:
        return (
            solution._replace(channel=self._channel()) if solution.archive[0].subdir else solution
        )


def read_solutions(folder: str, start: str) -> Iterator[Solution]:
    for name in facts.names_in(folder, start):
        yield from _read(os.path.join(folder, name)) if name.endswith(SOLUTION_FILE) else ()


def _read(path: str) -> Iterator[Solution]:
    if (solution := read_record(Solution, path)) and solution.archive:
        needs_cuda = solution.needs_cuda or cuda_version_among(solution.all_packages)
        if not solution.entry:
            # Of a mirror or of release 0.1: the latest first, but all behind an explicit install.
            solution = solution._replace(installed_at=int(stamp_of(path).split()[1]) / 1e18)
        yield solution._replace(needs_cuda=needs_cuda)


def _best_first(solutions: Sequence[Solution]) -> list[Solution]:
    """The newest version; then what an explicit install chose last; then the smallest prefix."""
    ordered = sorted(solutions, key=lambda item: (-item.installed_at, len(item.others)))
    if len({solution.version for solution in ordered}) > 1:
        from extdeps.recipe.conda_versions import version_key  # slow to import

        ordered.sort(key=lambda solution: version_key(solution.version), reverse=True)
    return ordered
