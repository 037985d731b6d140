"""The CMake package: one file that finds components, and one for each library."""

import os
import re
from collections.abc import Iterator, Sequence

from extdeps import __version__, events
from extdeps.build.flags import LibraryFlags, include_order, options
from extdeps.build.formats import Format, Responses, quoted
from extdeps.loading.library import Library, flags_of, linker_flags, with_needs
from extdeps.prefix.cmake_files import cmake_list, from_template
from extdeps.prefix.pkgconfig import include_dir
from extdeps.recipe.names import file_name_of

FOLDER = "lib/cmake/extdeps"

# CMake's lists, or the makefiles that it writes, lose these however they are escaped.
_FLAGS = Format("a CMake list", r"[$;\[\]\\\n\r]")
_PREFIX = Format("the path of a CMake package", rf'["|]|{_FLAGS.unholdable}')

# CMake passes a flag among the libraries to the shell as it is.
_RAW = Format("a flag among CMake's libraries", r"[^\w@%+=:,./~ -]")
_CONFIG = os.path.join(os.path.dirname(os.path.realpath(__file__)), "extdeps-config.cmake")


def cmake_files(libraries: Sequence[Library], responses: Responses) -> dict[str, str]:
    _PREFIX.check([responses.folder])
    files = {
        f"component-{file_name_of(library.name)}.cmake": _component(library, responses)
        for library in with_needs(libraries)
    }
    files["components.txt"] = "".join(f"{file_name_of(library.name)}\n" for library in libraries)
    files["extdeps-config-version.cmake"] = from_template(
        "ConfigVersion.cmake", version=__version__
    )
    with open(_CONFIG, encoding="utf-8") as config:
        files["extdeps-config.cmake"] = config.read()
    return {f"{FOLDER}/{name}": text for name, text in files.items()}


def warn_of_headers(libraries: Sequence[Library]) -> None:
    """The package holds any path, but CMake also copies each header's into the files it writes."""
    for folder in (folder for usage in flags_of(libraries) for folder in usage.include_dirs):
        if found := re.search("[;|]", folder):
            events.warn(f"CMake's makefiles cannot hold the '{found[0]}' in {folder!r}")


def _component(library: Library, responses: Responses) -> str:
    folders = [*include_order(flags_of([library])), include_dir(responses.folder)]
    compiling = [flag for usage in flags_of([library]) for flag in usage.cflags]
    if not _FLAGS.holds(folders):
        folders, compiling = [], [*(f"-I{folder}" for folder in folders), *compiling]
    linking = options(linker_flags([library]))
    used = flags_of([library])
    files = [path for usage in used for path in _files(usage)]
    by_name = {f"-l{name}" for usage in used for name in usage.names}
    # As libraries, which reach a program through a static library under any policy; and by path,
    # so that no -L comes first. Unlike folders, they keep their run path through `cmake --install`.
    rest = [word for option in linking for word in option if word not in by_name]
    if files and not any("," in path for path in files):
        items = [",".join(["-Wl,--push-state,--no-as-needed", *files, "--pop-state"]), *rest]
    else:
        items = [word for option in linking for word in option]
    is_held = _RAW.holds(items) and all(item.startswith(("-", "/")) for item in items)
    early = [] if is_held else [word for word in items if not _follows_objects(word)]
    values = {
        "VERSION": [library.version],
        "IDENTITY": [library.identity],
        "ROOT": [library.root],
        "NEEDS": [file_name_of(need.name) for need in library.needs],
        "INCLUDE_DIRS": folders,
        "COMPILE_OPTIONS": _options(compiling, responses),
        "LINK_OPTIONS": _options(early, responses),
        "LINK_LIBRARIES": [_for_a_shell(item) for item in items if item not in early],
    }
    return "".join(
        f"set(extdeps_{file_name_of(library.name)}_{key} {cmake_list(items)})\n"
        for key, items in values.items()
    )


def _files(usage: LibraryFlags) -> Iterator[str]:
    for name in usage.names:
        paths = (os.path.join(folder, f"lib{name}.so") for folder in usage.link_dirs)
        yield next(filter(os.path.exists, paths), f"-l{name}")


def _for_a_shell(item: str) -> str:
    return f'-"{item[1:]}"' if " " in item and item.startswith("-") else item


def _follows_objects(flag: str) -> bool:
    return re.fullmatch(r"(-l|/)[\w+.:/-]+", flag) is not None


def _options(flags: Sequence[str], responses: Responses) -> list[str]:
    if not _FLAGS.holds(flags):
        return [responses.stand_in(flags)]
    # SHELL: keeps a flag with its value when CMake drops repeated words.
    return [
        group[0] if len(group) == 1 else "SHELL:" + " ".join(map(quoted, group))
        for group in options(flags)
    ]
