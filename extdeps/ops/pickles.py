"""What a pickle of ops holds: how to get them again, on any machine."""

import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

from extdeps import records
from extdeps.build import flags as compiler_flags
from extdeps.cxx.sources import OpSources, SourceFile
from extdeps.errors import RecipeError
from extdeps.loading.options import Options, SourceChoice
from extdeps.ops.saved_sources import SavedFile, restore_sources, write_files
from extdeps.ops.snapshot import follow_includes, header_paths, read_if_present
from extdeps.ops.targets import OpProject
from extdeps.settings import added_bases
from extdeps.store.files import is_inside

PICKLE_SCHEMA = 1


class Pickled(NamedTuple):
    schema: int
    op: str
    """Empty for all the ops."""
    library: str = ""
    """The SPEC that was loaded. Without one, the ops are compiled from `files`."""
    files: tuple[SavedFile, ...] = ()
    flags: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    source: SourceChoice = "auto"
    offline: bool = False
    install: bool = True
    lock: str = ""
    other_headers: tuple[SavedFile, ...] = ()
    """Those that the flags led to, by their absolute paths."""
    base_stores: tuple[str, ...] = ()
    """Those that packages had added. A worker may get the op without importing its package."""

    @property
    def lock_if_present(self) -> str | None:
        """Elsewhere, the SPECs still have the versions that it chose."""
        return self.lock if os.path.exists(self.lock) else None


def pickled(project: OpProject, options: Options, op: str, headers: Mapping[str, str]) -> object:
    """`headers` are by path, as they were when the op was built."""
    lock = options.lock.path if options.lock else ""
    saved = Pickled(PICKLE_SCHEMA, op, lock=lock)._replace(
        source=options.source,
        offline=options.offline,
        install=options.install,
        base_stores=tuple(added_bases),
    )
    if project.recipe:
        saved = saved._replace(library=options.spec_text(project.recipe, project.libraries[0]))
    else:
        needs = tuple(map(options.spec_text, project.needs, project.libraries))
        sources = project.sources
        beside = _headers_beside(sources, headers)
        searched = header_paths(sources.flags)
        others = tuple(
            SavedFile(path, text)
            for path, text in sorted(headers.items())
            if path not in beside or any(is_inside(path, folder) for folder in searched)
        )
        saved = saved._replace(
            files=_files(sources, beside), flags=sources.flags, needs=needs, other_headers=others
        )
    return records.encode(saved)


def read_pickle(fields: object) -> Pickled:
    saved = records.decode_document(Pickled, fields, "a pickled op", PICKLE_SCHEMA)
    added_bases.extend(path for path in saved.base_stores if _is_still_the_packages(path))
    return saved


def _is_still_the_packages(path: str) -> bool:
    """A pickle may come from another machine, where anyone could have made that path here."""
    is_importable = any(folder and is_inside(path, os.path.abspath(folder)) for folder in sys.path)
    return is_importable and path not in added_bases


def _headers_beside(sources: OpSources, headers: Mapping[str, str]) -> dict[str, str]:
    """Those that the sources find without any flag."""
    inside = {
        path: text
        for path, text in headers.items()
        if any(is_inside(path, folder) for folder in sources.folders)
    }
    return inside | follow_includes(dict(sources.files) | inside, sources.folders, headers.get)


def _files(sources: OpSources, headers: Mapping[str, str]) -> tuple[SavedFile, ...]:
    given = dict(sources.files)
    files = [SourceFile(*item) for item in sorted((dict(headers) | given).items())]
    folders = [os.path.dirname(file.path) for file in files if not file.is_bare]
    root = os.path.commonpath(folders) if folders else ""
    return tuple(
        SavedFile(
            file.path if file.is_bare else os.path.relpath(file.path, root),
            file.text,
            file.is_bare,
            file.path not in given,
        )
        for file in files
    )


def pickled_sources(saved: Pickled) -> OpSources:
    return restore_sources(saved.files, _flags(saved))


def _flags(saved: Pickled) -> tuple[str, ...]:
    """The op's own; but if the headers that they led to have changed, they lead to copies."""
    headers = saved.other_headers
    if all(read_if_present(file.path) == file.text for file in headers):
        return saved.flags
    root = write_files(tuple(file._replace(path=file.path.lstrip("/")) for file in headers))
    flags: list[str] = []
    for option in compiler_flags.options(saved.flags):
        paths = [path for path in header_paths(option) if os.path.exists(root + path)]
        name, *value = compiler_flags.usual_spelling(option)
        if paths:
            flags += [name if value else "-I", root + paths[0]]
        if not (paths and name in compiler_flags.INCLUDING):
            flags += option
    return tuple(flags)


def require_pickled_headers(saved: Pickled, headers: Mapping[str, str]) -> None:
    """An include by absolute path, or through CPATH, cannot be led to a copy."""
    texts = {file.text for file in (*saved.files, *saved.other_headers)}
    strangers = {
        os.path.basename(path): path for path, text in headers.items() if text not in texts
    }
    for file in saved.other_headers:
        is_read_in_place = file.path in headers and not any(
            path != file.path and path.endswith(file.path) for path in headers
        )
        if is_read_in_place and headers[file.path] != file.text:
            raise RecipeError(
                f"{file.path} has changed since the op was pickled",
                "Put the earlier header back, or compile the op again from its sources.",
            )
        stranger = strangers.get(os.path.basename(file.path))
        if stranger and not any(path.endswith(file.path) for path in headers):
            raise RecipeError(
                f"{stranger} is not the header that the op was pickled with, {file.path}",
                "Lead CXXFLAGS and CPATH to that one, or compile the op again from its sources.",
            )
