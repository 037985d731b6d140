"""Which packages a SPEC stands for: those that it got before, or else those of a new solve."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice, product
from typing import TYPE_CHECKING

from extdeps.errors import Error, FetchError
from extdeps.load.options import Options
from extdeps.recipe.channels import channel_name, channel_setting
from extdeps.recipe.schema import Variant, file_name_of
from extdeps.recipe.spec import version_order
from extdeps.resolve.solutions import SOLUTION_FILE, PackageRequest, Solution, are_consistent
from extdeps.settings import Settings
from extdeps.store.files import list_folder, read_record
from extdeps.store.layout import Store
from extdeps.tasks import thread_limit

if TYPE_CHECKING:
    from extdeps.fetch.fetcher import Fetcher

_MOST_COMBINATIONS = 1000


class Solver:
    """Serves one command or call. A `group` is those of its SPECs that must fit together."""

    def __init__(self, store: Store, settings: Settings, options: Options) -> None:
        self._store, self._settings, self._options = store, settings, options
        self._is_offline = options.offline or settings.offline
        self._chosen: dict[PackageRequest, Variant] = {}
        self._failed: dict[PackageRequest, Error] = {}

    def recall(self, group: Sequence[PackageRequest]) -> Variant | None:
        """The first one's packages, if they can be told without an index."""
        if group[0] not in self._chosen and (self._is_offline or not self._options.force):
            known = [self._known(one) for one in group]
            combinations = islice(product(*known), _MOST_COMBINATIONS)
            if fitting := next(filter(are_consistent, combinations), None):
                self._chosen.update(zip(group, fitting, strict=True))
            elif known[0] and (self._is_offline or not self._options.install):
                self._chosen[group[0]] = known[0][0]
        return self._chosen.get(group[0])

    def solve(self, group: Sequence[PackageRequest], fetcher: "Fetcher") -> Variant:
        """The first one's packages. The others keep those that they have, where they can."""
        from extdeps.fetch.solver import solve

        with thread_limit(f"solving {group[0].group}"):
            if group[0] not in self._chosen and group[0] not in self._failed:
                earlier = [] if self._options.force else [self._known(one)[:1] for one in group]
                keep = [archive for known in earlier for one in known for archive in one.archive]
                try:
                    self._chosen.update(solve(group, fetcher, keep))
                except Error as error:
                    self._failed.update(dict.fromkeys(group, error))
        if group[0] in self._chosen:
            return self._chosen[group[0]]
        is_unreachable = isinstance(self._failed[group[0]], FetchError)
        if is_unreachable and not self._options.force and (known := self._known(group[0])):
            return known[0]
        raise self._failed[group[0]]

    def _known(self, unsolved: PackageRequest) -> list[Variant]:
        """From the store, and then from a mirror; within each, the newest first."""
        stem, mirror = f"{file_name_of(unsolved.name)}-", self._settings.mirror
        stored = [f"{entry}/{SOLUTION_FILE}" for entry in self._store.libraries_named(stem)]
        mirrored = []
        if mirror:
            from extdeps.fetch.urls import local_path

            names = list_folder(folder := local_path(mirror))
            mirrored = [f"{folder}/{n}" for n in names if n.startswith(stem) and SOLUTION_FILE in n]
        return [
            unsolved.solved(solution.version, solution.archive)
            for paths in (stored, mirrored)
            for *_, solution in sorted(_read(paths), key=lambda one: one[:2], reverse=True)
            if unsolved.fits(solution) and self._is_of_our_channel(solution)
        ]

    def _is_of_our_channel(self, solution: Solution) -> bool:
        first = solution.archive[0]
        is_named = first.subdir and self._settings.text("EXTDEPS_CONDA_CHANNEL")
        return not is_named or first.channel == channel_name(channel_setting(self._settings))


def _read(paths: Sequence[str]) -> Iterator[tuple[tuple[int, ...], float, Solution]]:
    for path in paths:
        solution = read_record(Solution, path)
        if solution and solution.archive:
            yield version_order(solution.version), os.path.getmtime(path), solution
