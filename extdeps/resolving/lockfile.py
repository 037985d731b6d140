"""extdeps.lock: what it holds, and how two of them differ."""

import re
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import tomli_w

from extdeps import records
from extdeps.errors import RecipeError
from extdeps.loading.options import RESTORE_LOCK
from extdeps.recipe.channels import channel_name
from extdeps.recipe.names import index_of
from extdeps.recipe.schema import (
    Archive,
    Container,
    CudaMajor,
    FileName,
    Glibc,
    Key,
    LibraryName,
    Machine,
    Md5,
    Package,
    Positive,
    Recipe,
    Sha256,
    Text,
    Variant,
    Version,
)
from extdeps.recipe.spec import parse_spec
from extdeps.recipe.variants import Platform
from extdeps.store.digests import digest_key

LOCK_SCHEMA = 3

_HEADING = "# Written by `extdeps lock`. Commit it, and do not edit it.\n"


class LockedContainer(NamedTuple):
    file: FileName
    package: Package
    md5: Md5
    sha256: Sha256
    size: Positive | None = None


class LockedFile(NamedTuple):
    """It has no URL: that may hold a password, and any source of these bytes will do."""

    file: FileName
    md5: Md5
    sha256: Sha256
    size: Positive | None = None
    package: Package = ""
    inside: LockedContainer | None = None
    channel: Text = ""
    subdir: FileName = ""
    license: Text = ""
    needs: tuple[Text, ...] = ()
    glibc: Glibc = ""


class LockedLibrary(NamedTuple):
    """One library on one platform. Without archives, it can only be found."""

    name: LibraryName
    platform: Machine
    recipe: Key
    """Stands for what the recipe makes of the archives."""
    cuda: CudaMajor = ""
    version: Version = ""
    archive: tuple[LockedFile, ...] = ()

    @property
    def key(self) -> tuple[str, Platform]:
        return self.name, Platform(self.platform, self.cuda)

    @property
    def packages(self) -> list[Archive]:
        """Its archives, if they are packages that were solved."""
        return [Archive(**archive._asdict()) for archive in self.archive if archive.channel]


def _distinct(libraries: tuple[LockedLibrary, ...]) -> tuple[LockedLibrary, ...]:
    seen: dict[tuple[str, Platform], LockedLibrary] = {}
    for pinned in libraries:
        if seen.setdefault(pinned.key, pinned) != pinned:
            raise ValueError("pins {} twice for {}".format(*pinned.key))
    return libraries


class LockFile(NamedTuple):
    schema: int
    libraries: tuple[Text, ...]
    platforms: tuple[Machine, ...]
    cuda: tuple[CudaMajor, ...]
    glibc: Glibc = ""
    """What its packages were solved for. Schemas 1 and 2 do not say."""
    cuda_for_conda: bool = False
    """Whether the project names `cuda`, which then chooses among the builds of conda packages."""
    library: Annotated[tuple[LockedLibrary, ...], _distinct] = ()

    @property
    def pins(self) -> dict[tuple[str, Platform], LockedLibrary]:
        return {pinned.key: pinned for pinned in self.library}


def parse_lock(text: str, path: str) -> LockFile:
    try:
        table = records.parse_text(text, "TOML", path)
        lock = records.decode_document(LockFile, table, path, LOCK_SCHEMA)
    except RecipeError as error:
        hint = (
            RESTORE_LOCK
            if error.hint.startswith(("Correct", "Add"))
            else f"{error.hint} {RESTORE_LOCK}"
        )
        raise RecipeError(error.message, hint) from None
    if lost := next(_lost_pins(lock), ""):
        raise RecipeError(f"{path} is cut short or badly merged: it lacks {lost}", RESTORE_LOCK)
    return lock


def _lost_pins(lock: LockFile) -> Iterator[str]:
    """What the file names and does not pin. Cut between two tables, it is still valid TOML."""
    listed = [parse_spec(text).name for text in lock.libraries if not text.startswith("./")]
    paths = {re.split("[<>=!]", text)[0] for text in lock.libraries if text.startswith("./")}
    for platform in lock.platforms:
        pinned = {pin.name for pin in lock.library if pin.platform == platform}
        yield from (f"{name} for {platform}" for name in listed if name not in pinned)
        if len(pinned) < len(paths):
            yield f"a library for {platform}"
    for pin in lock.library:
        if ":" in pin.name and not pin.archive:
            yield f"the packages of {pin.name}"
        present = {package.package_name for package in pin.packages}
        needs = (need for package in pin.packages for need in package.needs)
        yield from (f"{need}, which {pin.name} needs" for need in needs if need not in present)


def lock_text(lock: LockFile) -> str:
    return _HEADING + tomli_w.dumps(records.encode(lock))


def pin_of(recipe: Recipe, platform: Platform, variant: Variant | None) -> LockedLibrary:
    """What the recipe itself pins. A digest that it lacks is left empty."""
    steps: list[object] = [recipe.provides, sorted(recipe.needs), recipe.detect.within]
    steps += [sorted(recipe.tools)] if recipe.tools else []
    if variant is None:
        return LockedLibrary(
            recipe.name, platform.arch, digest_key(records.encode(steps)), platform.cuda
        )
    steps += [variant.patch, variant.build, variant.links]
    steps += [variant.packages] if variant.packages else []
    steps += [
        (
            archive.root,
            archive.into,
            archive.keep,
            archive.drop,
            archive.inside.path if archive.inside else "",
        )
        for archive in variant.archive
    ]
    archives = tuple(map(pin_of_archive, variant.archive))
    digest = digest_key(records.encode(steps))
    return LockedLibrary(
        recipe.name, platform.arch, digest, platform.cuda, variant.version, archives
    )


def pin_of_archive(archive: Archive) -> LockedFile:
    outer = archive.inside
    inside = None
    if outer:
        inside = LockedContainer(outer.file, outer.package, outer.md5, outer.sha256, outer.size)
    fields = {name: getattr(archive, name) for name in LockedFile._fields}
    return LockedFile(**{**fields, "inside": inside, "channel": channel_name(archive.channel)})


def with_digests(variant: Variant, pinned: LockedLibrary) -> Variant:
    """The variant, with every digest that the lock has for it."""
    archives = []
    for archive, locked in zip(variant.archive, pinned.archive, strict=True):
        inside: Container | None = None
        if archive.inside and locked.inside:
            inside = archive.inside._replace(md5=locked.inside.md5, size=locked.inside.size)
        archives.append(
            archive._replace(md5=locked.md5, sha256=locked.sha256, size=locked.size, inside=inside)
        )
    return variant._replace(archive=tuple(archives))


def lock_differences(locked: LockFile, wanted: LockFile) -> list[str]:
    """One line for each. A digest that `wanted` lacks agrees with any."""
    lines = []
    if locked.glibc != wanted.glibc:
        lines.append(f"glibc: was {locked.glibc or 'not recorded'}, and is now {wanted.glibc}")
    elif locked.cuda_for_conda != wanted.cuda_for_conda:
        lines.append(f"cuda: is {'now' if wanted.cuda_for_conda else 'no longer'} set")
    for key in ("libraries", "platforms", "cuda"):
        before, now = getattr(locked, key), getattr(wanted, key)
        lines += [f"{key}: {word} is new" for word in sorted({*now} - {*before})]
        lines += [f"{key}: {word} is no longer listed" for word in sorted({*before} - {*now})]
    old, new = locked.pins, wanted.pins
    platforms: dict[tuple[str, str], list[str]] = {}
    for name, platform in sorted({*old, *new}):
        for change in _changes(old.get((name, platform)), new.get((name, platform))):
            platforms.setdefault((name, change), []).append(str(platform))
    return lines + [f"{name} ({', '.join(on)}): {how}" for (name, how), on in platforms.items()]


def _changes(old: LockedLibrary | None, new: LockedLibrary | None) -> Iterator[str]:
    if old is None or new is None:
        yield "no longer needed" if old else "not pinned before"
    elif old.packages and new.packages and (moves := _package_changes(old, new)):
        yield from moves
    elif (old.version, len(old.archive)) != (new.version, len(new.archive)):
        yield f"was {_outline(old)}, and is now {_outline(new)}"
    else:
        for before, now in zip(old.archive, new.archive, strict=True):
            yield from _file_changes(before, now)
            if before.inside and now.inside:
                yield from _file_changes(before.inside, now.inside)
            elif before.inside or now.inside:
                yield f"the package that holds {now.file} has changed"
        if old.recipe != new.recipe:
            yield "its recipe's needs, provides, unpacking, patches, build or links have changed"


def _package_changes(old: LockedLibrary, new: LockedLibrary) -> list[str]:
    before, now = (
        {package.package_name: package.file for package in pin.packages} for pin in (old, new)
    )
    return [
        f"{name} was {before.get(name, 'absent')}, and is now {now.get(name, 'absent')}"
        for name in {**before, **now}
        if before.get(name) != now.get(name)
    ]


def _file_changes(
    old: LockedFile | LockedContainer, new: LockedFile | LockedContainer
) -> Iterator[str]:
    for key in ("file", "package", "size", "md5", "sha256"):
        before, now = getattr(old, key), getattr(new, key)
        if before != now and (now or key == "package"):
            yield f"the {key} of {old.file} was {before or 'absent'}, and is now {now or 'absent'}"


def _outline(pinned: LockedLibrary) -> str:
    if index_of(pinned.name) and not pinned.archive:
        return "to be solved again"
    return f"{pinned.version or 'any version'} from {files_of(pinned) or 'the machine'}"


def files_of(pinned: LockedLibrary) -> str:
    files = [archive.file for archive in pinned.archive]
    return " and ".join(files if len(files) <= 5 else [files[0], f"{len(files) - 1} more"])
