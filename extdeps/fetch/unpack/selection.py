"""Which members are wanted, and where they go: an archive's root, keep, drop and into."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from extdeps.errors import suggest
from extdeps.fetch.unpack.members import ArchiveError, MemberKind, Parts, split_name
from extdeps.recipe.schema import Archive

LICENSES = "extdeps-licenses"
CONDA_PATHS, CONDA_HAS_PREFIX, CONDA_LINK = "paths.json", "has_prefix", "link.json"
CONDA_ABOUT, WHEEL_ABOUT = "about.json", "METADATA"
_CONDA_NOTES = CONDA_PATHS, CONDA_HAS_PREFIX, CONDA_LINK, CONDA_ABOUT
_FINDER_LITTER = "__MACOSX"
_WHEEL_FOLDERS = {"headers": ("include",), "scripts": ("bin",)}
_LICENSE = re.compile(
    r"(licen[cs]e|copying|copyright|notice|eula|third.party.(programs|notices))"
    r"([-_][\w-]*|\.[\w-]{3,})?(?<!\.cpp|\.hpp|\.cuh)(\.(txt|md|rst|html))?",
    re.I,
)


def select(
    paths: Sequence[Parts], kinds: Sequence[MemberKind], archive: Archive
) -> Iterator[tuple[Parts, int]]:
    """The path in the destination and the index of each wanted member, in order."""
    is_kept = bytearray(len(paths))
    whole = archive.is_whole_package
    for path, index in _of_package(paths, archive) if whole else _of_root(paths, kinds, archive):
        is_kept[index] = True
        yield path, index
    for index, path in enumerate(paths):
        if not is_kept[index] and kinds[index] is MemberKind.FILE and is_license(path):
            tail = path[path.index("licenses") + 1 :] if "licenses" in path[:-1] else path[-1:]
            yield (*notes_folder(archive), *tail), index


def notes_folder(archive: Archive) -> Parts:
    """Holds the licence texts that lie outside the part that is unpacked."""
    return LICENSES, archive.package_name or archive.file


def is_license(path: Parts) -> bool:
    if path[:2] in (("info", "recipe"), ("info", "test")):  # a conda package's own build files
        return False
    return "licenses" in path[:-1] or bool(_LICENSE.fullmatch(path[-1]))


def _of_package(paths: Sequence[Parts], archive: Archive) -> Iterator[tuple[Parts, int]]:
    """Where conda or pip would put each member, with site-packages at the top."""
    for index, path in enumerate(paths):
        if archive.subdir and path[:-1] == ("info",) and path[-1] in _CONDA_NOTES:
            yield (*notes_folder(archive), path[-1]), index
        elif archive.subdir:
            if path and path[0] != "info":
                yield path, index
        elif path[1:] == (WHEEL_ABOUT,) and path[0].endswith(".dist-info"):
            yield (*notes_folder(archive), WHEEL_ABOUT), index
        elif len(path) > 2 and path[0].endswith(".data"):
            yield (*_WHEEL_FOLDERS.get(path[1], ()), *path[2:]), index
        elif path and not path[0].endswith((".data", ".dist-info")):
            yield path, index


def _of_root(
    paths: Sequence[Parts], kinds: Iterable[MemberKind], archive: Archive
) -> Iterator[tuple[Parts, int]]:
    root = split_name(archive.root) if archive.root else _single_top_folder(paths, kinds)

    def inside() -> Iterator[tuple[Parts, int]]:
        for index, path in enumerate(paths):
            if len(path) > len(root) and path[: len(root)] == root:
                yield path[len(root) :], index

    if not any(inside()) and archive.root:
        folders = set(_folders_like(root, paths))
        hint = suggest(archive.root, sorted(folders)[:50]) if folders else "It has no folders."
        raise ArchiveError(
            f"it has no folder '{archive.root}'", f"Check 'root' in the recipe. {hint}"
        )
    if not any(inside()):
        raise ArchiveError("it is empty")

    keep = [split_name(pattern) for pattern in archive.keep or (".",)]
    drop = [split_name(pattern) for pattern in archive.drop]
    into = split_name(archive.into)
    leaves_nothing = True
    for path, index in inside():
        is_kept = any(_covers(pattern, path) for pattern in keep)
        if is_kept and not any(_covers(pattern, path) for pattern in drop):
            leaves_nothing = False
            yield into + path, index
    if leaves_nothing:
        tops = ", ".join(sorted({path[0] for path, _ in inside()})[:20])
        raise ArchiveError(
            "'keep' and 'drop' leave nothing of it",
            f"Their patterns start at the archive's root, which holds: {tops}.",
        )


def _single_top_folder(paths: Sequence[Parts], kinds: Iterable[MemberKind]) -> Parts:
    tops = set()
    for path, kind in zip(paths, kinds, strict=True):
        # macOS puts a file's attributes beside it, as ._name or under a folder of its own.
        if path and path[0] != _FINDER_LITTER and not path[0].startswith("._"):
            if len(path) == 1 and kind is not MemberKind.FOLDER:
                return ()
            tops.add(path[0])
    return (tops.pop(),) if len(tops) == 1 else ()


def _folders_like(root: Parts, paths: Sequence[Parts]) -> Iterator[str]:
    return ("/".join(path[:-1][: len(root)]) for path in paths if len(path) > 1)


def _covers(pattern: Parts, path: Parts) -> bool:
    """Whether `pattern` matches `path` or a folder above it."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_covers(pattern[1:], path[skipped:]) for skipped in range(len(path) + 1))
    return bool(path) and fnmatchcase(path[0], pattern[0]) and _covers(pattern[1:], path[1:])
