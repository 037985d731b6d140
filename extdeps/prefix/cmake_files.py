"""The vendors' CMake packages, as a merged prefix offers them."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Sequence
from string import Template

from extdeps.loading.library import Library
from extdeps.store.files import list_folder

_CONFIG = re.compile(r".*(Config|-config)(Version|-version)?\.cmake")
# Where else find_package looks in a prefix.
_OTHER_FOLDERS = (".", "*", "*/[cC][mM]ake", "*/[cC][mM]ake/*", "[ls]*/*/", "[ls]*/*/[cC][mM]ake")
_TEMPLATES = os.path.join(os.path.dirname(__file__), "cmake")


def cmake_packages(libraries: Sequence[Library], hidden: Collection[str]) -> dict[str, str]:
    """Each file includes the vendor's, which finds its library from where it really lies."""
    files: dict[str, str] = {}
    for library in reversed(libraries):  # the first one's win
        theirs = dict(_forwarded(path) for path in _vendors_files(library) if path not in hidden)
        package = library.recipe.cmake_package
        if package and not any(f"/{package.lower()}" in name.lower() for name in theirs):
            theirs |= _written(package, library)
        files |= theirs
    return files


def _vendors_files(library: Library) -> Iterator[str]:
    own = {library.name, library.recipe.cmake_package.lower()}
    own |= {file.name for file in library.receipt.libraries if file.linked}
    homes = (*library.lib_dirs, f"{library.root}/lib", f"{library.root}/share")
    patterns = [f"{glob.escape(home)}/cmake/*" for home in homes]
    if not library.has_shared_prefix:
        patterns[:0] = (f"{glob.escape(library.root)}/{pattern}" for pattern in _OTHER_FOLDERS)
    for folder in (folder for pattern in patterns for folder in sorted(glob.glob(pattern))):
        if not library.has_shared_prefix or os.path.basename(folder).lower() in own:
            names = filter(_CONFIG.fullmatch, list_folder(folder))
            yield from (os.path.normpath(f"{folder}/{name}") for name in names)


def _forwarded(path: str) -> tuple[str, str]:
    """The name and the text of the file that stands for it."""
    folder, file = os.path.split(path)
    package = re.sub(r"(Config|-config).*", "", file)
    home = os.path.basename(folder)
    name = f"lib/cmake/{home if home.lower().startswith(package.lower()) else package}/{file}"
    if file.lower().endswith("version.cmake"):
        return name, f"include({cmake_list([path])})\n"
    values = {"name": package.lower(), "folder": folder, "path": path}
    return name, from_template("Forward.cmake", **{k: cmake_list([v]) for k, v in values.items()})


def _written(package: str, library: Library) -> dict[str, str]:
    shared = [
        (file.name, path)
        for file, path in zip(library.receipt.libraries, library.load_order, strict=True)
        if file.name
    ]
    values = {
        "package": package,
        "version": library.version,
        "names": cmake_list([name for name, _ in shared]),
        "files": cmake_list([path for _, path in shared]),
        "include_dirs": cmake_list(library.include_dirs),
    }
    names = ("Config.cmake", "ConfigVersion.cmake")
    return {f"lib/cmake/{package}/{package}{name}": from_template(name, **values) for name in names}


def from_template(name: str, /, **values: str) -> str:
    with open(os.path.join(_TEMPLATES, name), encoding="utf-8") as template:
        return _Text(template.read()).substitute(values)


class _Text(Template):
    delimiter = "@"


def cmake_list(items: Sequence[str]) -> str:
    return '"' + ";".join(re.sub(r'(["\\$;])', r"\\\1", item) for item in items) + '"'
