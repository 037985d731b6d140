"""Keeping what this Python lacks to the minor version of the CUDA wheels that it has.

Nobody asked for that version, so it gives way to a copy that is in use and where it cannot be had.
"""

from extdeps import facts
from extdeps.platform.proc import loaded_libraries
from extdeps.resolving.cuda import runtime_wheels
from extdeps.resolving.found import FoundLibrary, examine
from extdeps.resolving.places import Places
from extdeps.resolving.plan import Candidate, PlannedLibrary


def minor_of_wheels(places: Places) -> str:
    """Such as 12.6. Nothing if there are no such wheels, or the library has a copy to keep to."""
    recipe, major = places.recipe, places.platform.cuda
    versions = (text for text in runtime_wheels().values() if text.startswith(f"{major}."))
    version = next(versions, "")
    if not version or not (recipe.follows_cuda or recipe.cuda_minors) or places.override():
        return ""
    # torch's own set may hold a later nvJitLink, and a process can have only one.
    copies = (examine(place, recipe) for place in places.in_python())
    if any(isinstance(copy, FoundLibrary) for copy in copies):
        return ""
    if any(map(loaded_libraries, recipe.provides.libraries[:1])):
        return ""
    return ".".join(version.split(".")[:2])


def has_copy(planned: PlannedLibrary) -> bool:
    candidates = (item for item in planned.candidates if isinstance(item, Candidate))
    return any(item.found or (item.entry and facts.is_folder(item.entry)) for item in candidates)


def can_be_had(planned: PlannedLibrary, can_install: bool, is_offline: bool) -> bool:
    has_download = any(isinstance(item, Candidate) for item in planned.candidates)
    is_within_reach = planned.solution or not is_offline  # a mirror brings its solutions
    return has_copy(planned) or bool(
        has_download and can_install and is_within_reach and not planned.solve_error
    )
