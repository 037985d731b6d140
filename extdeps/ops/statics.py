"""Giving compiled code the inline and template variables of its libraries, and not copies."""

from collections.abc import Sequence

from extdeps.loading.library import Library, with_needs
from extdeps.platform.elf import is_of_standard_library, with_needed
from extdeps.platform.object_files import statics_of, undefine


def take_statics_from(libraries: Sequence[Library], objects: Sequence[str]) -> list[str]:
    """Changes the object files, and returns the libraries that they must then be linked with."""
    paths = [path for library in with_needs(libraries) for path in library.load_order]
    defined = (name for path in (objects if paths else ()) for name in statics_of(path))
    wanted = {name for name in defined if not is_of_standard_library(name)}
    owners: dict[str, str] = {}
    for shared in with_needed(paths if wanted else ()):
        owners = dict.fromkeys(sorted(wanted.intersection(shared.statics())), shared.path) | owners
    for path in objects if owners else ():
        undefine(path, owners)
    return sorted(set(owners.values()))
