"""Telling which of a package's libraries must not be linked together."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from extdeps.platform.elf import SharedObject

_COVERED = 0.9


def has_layers(objects: Sequence[SharedObject]) -> bool:
    """Whether these call one another without saying which, as the parts of Intel's MKL do.

    A program must then link a particular few of them, so only the main one is for general use.
    """
    functions = {shared.soname: shared.function_names for shared in objects if len(objects) > 1}
    offers = Counter(chain(*functions.values()))
    for shared in objects if functions else ():
        named = chain(*(functions.get(soname, ()) for soname in shared.needed))
        # What only one of them has is just a need that was left unnamed.
        if any(offers[name] > 1 for name in shared.imports() - {*named}):
            return True
    return False


def linked_flavours(objects: Mapping[str, SharedObject]) -> list[str]:
    """The names of those to link, with the main one first. `objects` has the likeliest first.

    Calls that were split between two libraries of the same functions would mix their states, as
    with ncurses and ncursesw. So one is left out, with all that need it, if the rest stand in.
    """
    linked, main = dict(objects), next(iter(objects), "")
    offers = Counter(chain(*(shared.function_names for shared in objects.values())))

    def spared_with(name: str) -> list[str]:
        """It and those that need it, or none if the rest could not stand in for them."""
        group = [name] if name in linked else []
        for member in group:
            needing = (other for other in linked if objects[member].soname in linked[other].needed)
            group += [other for other in needing if other not in group]
        lost = Counter(chain(*(objects[member].function_names for member in group)))
        return group if all(_is_covered(objects[item], offers, lost) for item in group) else []

    # First go those that clash with one that has to stay, and then the least likely. A flavour for
    # OpenMP may leave out what is for a program's own threads, as FFTW's does.
    staying = {*chain(*(objects[name].function_names for name in objects if not spared_with(name)))}
    order = sorted(
        objects,
        key=lambda name: (
            len(staying & objects[name].function_names),
            name != main and "omp" in name,
        ),
    )
    for name in reversed(order):
        for member in spared_with(name):
            offers.subtract(linked.pop(member).function_names)
    if linked and main not in linked:
        wanted = objects[main].function_names
        main = max(linked, key=lambda name: len(wanted & linked[name].function_names))
    # Names that differ by a number, such as metisv3 and metisv5, tell of different arguments.
    doubtful = {re.sub(r"\d", "", name) for name in objects if name not in linked}
    sure = (name for name in linked if name == main or re.sub(r"\d", "", name) not in doubtful)
    return sorted(sure, key=lambda name: name != main)


def _is_covered(shared: SharedObject, offers: Counter[str], lost: Counter[str]) -> bool:
    names = shared.function_names
    return bool(names) and sum(offers[n] > lost[n] for n in names) >= _COVERED * len(names)
