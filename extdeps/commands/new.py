"""Writing a starting recipe for an archive or some wheels, by guessing what it provides."""

import os
import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import unquote

import tomli_w

from extdeps import events, records
from extdeps.build.builder import Builder, Unit
from extdeps.build.compiler import RejectedError
from extdeps.commands.planning import fetcher_of
from extdeps.credentials import without_credentials
from extdeps.errors import RecipeError, ToolchainError
from extdeps.fetch.cache import cached_path, forget_downloads, move_in
from extdeps.fetch.checksums import measure
from extdeps.fetch.pins import ExpectedFile
from extdeps.fetch.unpinned import download_unpinned
from extdeps.installing.flavours import has_layers
from extdeps.installing.guessing import (
    HEADERS_TRIED,
    headers_among,
    include_dir_of,
    libraries_among,
    usable_files,
)
from extdeps.installing.smoke import program_text
from extdeps.platform.elf import read_object
from extdeps.platform.machine import MACHINES, glibc_version
from extdeps.recipe.catalogue import RECIPE_FILE
from extdeps.recipe.names import PYPI
from extdeps.recipe.schema import (
    RECIPE_SCHEMA,
    Archive,
    Provides,
    Recipe,
    Smoke,
    Variant,
    When,
    normal_file_name,
)
from extdeps.recipe.spec import parse_spec
from extdeps.resolving.found import find_library
from extdeps.resolving.indexes import solve
from extdeps.resolving.solutions import PackageRequest, Target
from extdeps.session import Session
from extdeps.settings import absolute
from extdeps.store.files import files_under, remove_tree

_SMOKE = "smoke.cc"


def new_recipe(
    session: Session, name: str, source: str | Sequence[str], folder: str, version: str = ""
) -> Recipe:
    """`source` is a URL or a file's path, or else a list of packages."""
    for path in (os.path.join(folder, file) for file in (RECIPE_FILE, _SMOKE)):
        if os.path.lexists(path):
            raise RecipeError(f"{path} already exists", "Remove it, or give another --dest.")
    with session.store.staging() as work, ExitStack() as if_it_fails:
        os.mkdir(root := os.path.join(work, "root"))
        if isinstance(source, str):
            archives = [_from_url(session, _as_url(source.strip()), name, work)]
        else:
            archives = _from_packages(session, source)
        # They stay among the downloads, so the first install needs no network and no login.
        if_it_fails.callback(forget_downloads, archives, session.store)
        listed = fetcher_of(session).unpack(archives, root).files
        first, named = archives[0], archives[: len(source)]
        everything = (os.path.relpath(path, root) for path in files_under(root))
        files = [path for archive in named for path in listed.get(archive) or everything]
        provides, machine = _provides(
            session, root, files, first.package_name or name, first.file, work
        )
        version = version or first.package_version or _version_in(first.file)
        variant = Variant(version, When(machine), archive=tuple(archives))
        summary, licence = f"The {name} library", first.license or "NOASSERTION"
        recipe = Recipe(RECIPE_SCHEMA, name, summary, licence, provides, Smoke(_SMOKE))
        recipe = recipe._replace(variant=(variant,))
        texts = {
            _SMOKE: _smoke_text(provides, root),
            RECIPE_FILE: tomli_w.dumps(records.encode(recipe)),
        }
        if_it_fails.pop_all()
    _write(folder, texts)
    return recipe


def _from_url(session: Session, url: str, name: str, work: str) -> Archive:
    path = download_unpinned(url, os.path.join(work, "download"), session.settings)
    archive = _archive(path, url, name)
    move_in(path, cached_path(ExpectedFile.of(archive), session.store))
    if archive.urls[0] != url:
        events.warn(
            "The URL's credentials were left out of the recipe. Put the login in ~/.netrc, or the "
            "file in a mirror."
        )
    return archive


def _from_packages(session: Session, packages: Sequence[str]) -> list[Archive]:
    """With the wheels that they need."""
    texts = tuple(
        str(parse_spec(f"{PYPI}:{package.removeprefix(f'{PYPI}:')}")) for package in packages
    )
    group, fetcher = {"": PackageRequest(texts[0], Variant(packages=texts))}, fetcher_of(session)
    archives = solve(group, Target(fetcher.machine, glibc_version()), fetcher)[""].archive
    measured = map(measure, fetcher.prefetch(archives))
    return [
        archive._replace(md5=found.md5, size=found.size, needs=())
        for archive, found in zip(archives, measured, strict=True)
    ]


def _as_url(url: str) -> str:
    if "://" not in url and os.path.exists(absolute(url)):
        return Path(absolute(url)).as_uri()
    if not url.lower().startswith(("http://", "https://", "file://")):
        # It is not repeated here: it may hold a password.
        raise RecipeError(
            "the URL must start with https://, http:// or file://, or be the path of a file",
            "Check --url.",
        )
    return url


def _archive(path: str, url: str, name: str) -> Archive:
    size, md5, sha256 = measure(path)
    try:
        file = normal_file_name(unquote(os.path.basename(path)))
    except ValueError:
        file = "archive"
    # Names such as v1.2.tar.gz would clash in a mirror.
    if re.match(r"v?\d|(download|archive|latest|main|master)\b", file, re.I):
        file = f"{name}-{file[-130:]}"
    return Archive(file, urls=(without_credentials(url),), md5=md5, sha256=sha256, size=size)


def _provides(
    session: Session, root: str, paths: Sequence[str], name: str, file: str, work: str
) -> tuple[Provides, str]:
    files = usable_files(sorted(path for path in paths if os.path.isfile(f"{root}/{path}")))
    include_dirs = (include_dir_of(files) or "include",)
    lib_dir, libraries, machine = _libraries(root, files, name)
    headers = tuple(headers_among(files, include_dirs, name))
    provides = Provides(headers, tuple(libraries), include_dirs=include_dirs, lib_dirs=(lib_dir,))
    if not (provides.headers or provides.libraries):
        raise RecipeError(
            f"{file} holds neither headers nor shared libraries; its top holds: "
            f"{', '.join(sorted(os.listdir(root))[:20])}",
            "Check the URL, or write its recipe by hand.",
        )
    if not libraries and any(file.endswith((".a", ".c", ".cc", ".cpp", ".cu")) for file in files):
        events.warn(f"{file} has no shared library. To build one, add a [[variant.build]] step.")
    if provides.headers:
        provides = provides._replace(headers=(_main_header(session, root, provides, work),))
    return provides, machine


def _main_header(session: Session, root: str, provides: Provides, work: str) -> str:
    """The likeliest one that compiles by itself."""
    flags = [f"-I{os.path.join(root, folder)}" for folder in provides.include_dirs]
    with suppress(ToolchainError):
        toolchain = session.with_compiler(session.toolchain, "try its headers")
        toolchain.require_compiler("try its headers")
        builder = Builder(toolchain, work)
        for header in provides.headers[:HEADERS_TRIED]:
            try:
                builder.compile([Unit(header, flags, text=f"#include <{header}>\n")])
                return header
            except RejectedError as rejection:
                remove_tree(rejection.log_folder)
        events.warn(
            f"{provides.headers[0]} does not compile by itself. The recipe may lack 'needs' or "
            "'cflags'."
        )
    return provides.headers[0]


def _version_in(file: str) -> str:
    stem = re.sub(r"x86[-_]64|aarch64|a[mr][dm]64|x64|bz2|linux\d+", "", file)
    found = re.search(r"\d{1,9}(\.\d{1,9}){1,4}", stem) or re.search(r"(?<=[-_v])\d{1,9}", stem)
    return found[0] if found else "0"


def _smoke_text(provides: Provides, root: str) -> str:
    folders = [os.path.join(root, folder) for folder in provides.lib_dirs]
    libraries = [find_library(name, folders) for name in provides.libraries]
    advice = "// Exit status 0 passes. Make it call the library and check an answer.\n"
    return advice + program_text(provides.headers, libraries)


def _write(folder: str, texts: dict[str, str]) -> None:
    written = []
    try:
        os.makedirs(folder, exist_ok=True)
        for name, text in texts.items():
            with open(os.path.join(folder, name), "x", encoding="utf-8") as file:
                written.append(file.name)
                file.write(text)
    except OSError as error:
        for path in written:
            remove_tree(path)
        raise RecipeError(
            f"cannot write the recipe in {folder}: {error.strerror}", "Give another --dest."
        ) from None


def _machine_of(path: str) -> str:
    shared = read_object(path)
    return shared.machine if shared and shared.machine in MACHINES else ""


def _libraries(root: str, files: Sequence[str], name: str) -> tuple[str, list[str], str]:
    """The folder that holds the main libraries, their names, and their machine."""
    groups: dict[tuple[str, str], list[str]] = {}
    for folder in sorted({os.path.dirname(file) for file in files if ".so" in file}):
        own = [file for file in files if os.path.dirname(file) == folder]
        for library, home in libraries_among(root, [own], name, ".so").items():
            if machine := _machine_of(find_library(library, [os.path.join(root, home)])):
                groups.setdefault((home, machine), []).append(library)
    if not groups:
        return "lib", [], ""
    host = os.uname().machine
    folder, machine = min(
        groups, key=lambda key: (key[1] != host, key[0].count("/"), -len(groups[key]))
    )
    paths = [
        find_library(library, [os.path.join(root, folder)]) for library in groups[folder, machine]
    ]
    is_layered = has_layers(list(filter(None, map(read_object, paths))))
    return folder, groups[folder, machine][: 1 if is_layered else None], machine
