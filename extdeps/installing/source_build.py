"""What a variant does to its unpacked files: patches, links and build steps."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from extdeps import events
from extdeps.build.builder import Builder, Unit
from extdeps.build.compiler import run_tool
from extdeps.build.flags import RunPathBase, compile_flags, link_flags, sort_flags
from extdeps.build.formats import Responses
from extdeps.build.toolchain import Nvcc, Toolchain
from extdeps.errors import ExportError, RecipeError
from extdeps.fetch.fetcher import Fetcher
from extdeps.loading.library import Library, flags_of
from extdeps.platform.hard_links import open_to_change
from extdeps.platform.machine import job_count
from extdeps.prefix.merged import Prefix, write_files
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.schema import BuildStep, Patch, Variant
from extdeps.store.files import files_under, is_inside, link_or_copy

_PREFIX, _SOURCES = "needs", "sources"


class Needs(NamedTuple):
    """What must be installed before a library can be built and tested."""

    libraries: Sequence[Library]
    nvcc: Nvcc | None = None
    tools: Sequence[Library] = ()


def keep_sources(name: str, variant: Variant, folder: str, fetcher: Fetcher) -> None:
    """Keeps the archives in the entry, so that it can be built again without a network."""
    store = fetcher.store
    for earlier in store.libraries_named(f"{name}-{variant.version}-"):
        with suppress(OSError):  # among the downloads, they are checked like any other
            for path in files_under(sources := os.path.join(earlier, _SOURCES)):
                if not os.path.exists(cached := store.downloads + path[len(sources) :]):
                    os.makedirs(os.path.dirname(cached), exist_ok=True)
                    (shutil.copy if store.is_in_base(path) else link_or_copy)(path, cached)
    for archive, path in zip(variant.archive, fetcher.prefetch(variant.archive), strict=True):
        os.makedirs(home := f"{folder}/{_SOURCES}/{archive.digest}", exist_ok=True)
        shutil.copyfile(path, f"{home}/{archive.file}")  # it may be a link to a user's file


def finish_tree(
    root: str,
    file: RecipeFile,
    variant: Variant,
    needs: Needs,
    toolchain: Toolchain,
) -> tuple[str, ...]:
    """Returns the GPU architectures that it compiled for, if any."""
    for index, patch in enumerate(variant.patch):
        _apply(patch, root, f"{file.path}: patch[{index}]")
    archs: tuple[str, ...] = ()
    variables = _offer(needs, root, toolchain) if any(step.run for step in variant.build) else {}
    for step in variant.build:
        with events.task(f"Building {file.name} {variant.version}"):
            if step.run:
                _run_step(_fill(step.run, root, toolchain), root, file, toolchain, variables)
            else:
                archs = (
                    _compile_library(step, root, file, needs.libraries, toolchain, needs.nvcc)
                    or archs
                )
    for index, link in enumerate(variant.links):
        where = f"{file.path}: links[{index}]"
        path, target = _inside(root, link.path, where), _inside(root, link.target, where)
        if os.path.lexists(path) or not os.path.exists(target):
            raise RecipeError(
                f"{where}: '{link.target}' must exist, and '{link.path}' must not",
                "Both paths start from the library's root.",
            )
        try:
            os.makedirs(os.path.dirname(path), exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            raise RecipeError(
                f"{where}: '{link.path}' lies under a file", "Correct the path."
            ) from None
        os.symlink(os.path.relpath(target, os.path.dirname(path)), path)
    return archs


def _offer(needs: Needs, root: str, toolchain: Toolchain) -> dict[str, str]:
    """The variables that lead a step to its needs and tools, through a prefix inside the entry."""
    variables = {"CXX": shlex.join(toolchain.cxx)}
    if toolchain.fetched:
        variables["CC"] = shlex.quote(f"{toolchain.fetched}/bin/gcc")
    if not (needs.libraries or needs.tools):
        return variables
    responses = Responses(os.path.join(os.path.dirname(root), _PREFIX))
    prefix = Prefix([*needs.libraries, *needs.tools])
    try:
        write_files(responses.folder, {**prefix.files(responses), **responses.files})
        environment = prefix.environment(responses.folder)
        if not environment.has_plain_flags:
            del environment.prepended["LDFLAGS"]
        return variables | environment.applied_to(toolchain.settings.environ)
    except ExportError as error:
        events.warn(f"The build steps are not told of their needs: {error.message}")
        return variables


def _run_step(
    command: Sequence[str],
    root: str,
    file: RecipeFile,
    toolchain: Toolchain,
    variables: Mapping[str, str],
) -> None:
    work = f"build {file.name} with `{shlex.join(command)}`"
    with toolchain.store.staging() as temporary:
        run_tool(toolchain, command, root, work, variables={**variables, "TMPDIR": temporary})


def _inside(root: str, relative: str, where: str) -> str:
    path = os.path.realpath(os.path.join(root, relative))
    if not is_inside(path, root):
        raise RecipeError(f"{where}: '{relative}' leads out of the library", "Correct the path.")
    return path


def _apply(patch: Patch, root: str, where: str) -> None:
    path = _inside(root, patch.file, where)
    if not os.path.isfile(path):
        raise RecipeError(f"{where}: the archive has no file {patch.file}", "Correct the path.")
    with open(path, "rb") as file:
        content = file.read()
    found = content.count(patch.old.encode())
    if found != patch.times:
        raise RecipeError(
            f"{where}: its 'old' text stands {found} times in {patch.file}, not {patch.times}",
            "Correct 'old', or set 'times'.",
        )
    with open_to_change(path) as file:
        file.write(content.replace(patch.old.encode(), patch.new.encode()))
        file.truncate()


def _fill(words: Sequence[str], root: str, toolchain: Toolchain) -> list[str]:
    values = {
        "{root}": root,
        "{prefix}": os.path.join(os.path.dirname(root), _PREFIX),
        "{jobs}": str(job_count(toolchain.settings)),
        "{cxx}": shlex.join(toolchain.cxx),
    }
    filled: list[str] = []
    for word in words:
        if word == "{cxx}":
            filled += toolchain.cxx
            continue
        for placeholder, value in values.items():
            word = word.replace(placeholder, value)
        filled.append(word)
    return filled


def _compile_library(
    step: BuildStep,
    root: str,
    file: RecipeFile,
    needs: Sequence[Library],
    toolchain: Toolchain,
    nvcc: Nvcc | None,
) -> tuple[str, ...]:
    provides, linked = file.recipe.provides, flags_of(needs)
    own_headers = [f"-I{os.path.join(root, folder)}" for folder in provides.include_dirs]
    given = _fill(step.flags, root, toolchain)
    flags = [*own_headers, *compile_flags(linked), *given]
    units = [
        Unit(
            f"{name} of {file.name}",
            flags,
            os.path.join(root, name),
            cuda=name in step.cuda_sources,
        )
        for name in (*step.cuda_sources, *step.sources)
    ]
    soname = f"lib{step.library}.so"
    lib_dir = os.path.join(root, next(iter(provides.lib_dirs), "lib"))
    os.makedirs(lib_dir, exist_ok=True)
    with toolchain.store.staging() as folder:
        builder = Builder(toolchain, folder, nvcc)
        linking = ["-shared", f"-Wl,-soname,{soname}", "-Wl,-z,defs", *sort_flags(given).link]
        linking += link_flags(linked, RunPathBase(lib_dir, toolchain.store.root))
        builder.link(builder.compile(units), os.path.join(lib_dir, soname), linking)
        return builder.cuda_archs
