"""The vendors' CMake packages, as a merged prefix offers them."""

import os
import re
from collections.abc import Iterator, Sequence
from string import Template

from extdeps.loading.library import Library
from extdeps.store.files import list_folder

_CONFIG = re.compile(r".*(Config|-config)(Version|-version)?\.cmake")
_TEMPLATES = os.path.join(os.path.dirname(__file__), "cmake")


def cmake_packages(libraries: Sequence[Library]) -> dict[str, str]:
    """Each file includes the vendor's, which finds its library from where it really lies."""
    files: dict[str, str] = {}
    for library in reversed(libraries):  # the first one's win
        theirs = {
            f"lib/cmake/{'/'.join(path.split('/')[-2:])}": f"include({cmake_list([path])})\n"
            for path in _vendors_files(library)
        }
        package = library.recipe.cmake_package
        if package and not any(f"/{package.lower()}" in name.lower() for name in theirs):
            theirs |= _written(package, library)
        files |= theirs
    return files


def _vendors_files(library: Library) -> Iterator[str]:
    own = {library.name, library.recipe.cmake_package.lower()}
    own |= {file.name for file in library.receipt.libraries if file.linked}
    for home in (*library.lib_dirs, f"{library.root}/lib", f"{library.root}/share"):
        for package in list_folder(f"{home}/cmake"):
            if not library.has_shared_prefix or package.lower() in own:
                names = filter(_CONFIG.fullmatch, list_folder(f"{home}/cmake/{package}"))
                yield from (f"{home}/cmake/{package}/{name}" for name in names)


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


def from_template(name: str, **values: str) -> str:
    with open(os.path.join(_TEMPLATES, name), encoding="utf-8") as template:
        return _Text(template.read()).substitute(values)


class _Text(Template):
    delimiter = "@"


def cmake_list(items: Sequence[str]) -> str:
    return '"' + ";".join(re.sub(r'(["\\$;])', r"\\\1", item) for item in items) + '"'
