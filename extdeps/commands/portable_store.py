"""`build --dest`: compiled code as a base store that can travel in a wheel."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from extdeps import events
from extdeps.build.cache import MANIFEST_FILE, Build, Portable, Roots, read_build
from extdeps.build.toolchain import Toolchain
from extdeps.commands.planning import task_of
from extdeps.errors import ExportError, ToolchainError
from extdeps.installing.smoke import smoke_job, smoke_target
from extdeps.loading.library import Library
from extdeps.loading.options import LOCK_FILE, Options, read_lock_text
from extdeps.ops.targets import snippet_note
from extdeps.platform.elf import read_object
from extdeps.platform.loader import is_everywhere
from extdeps.platform.portable_elf import portable_bytes
from extdeps.recipe.catalogue import SAVED, SHIPPED
from extdeps.recipe.spec import GXX, Spec
from extdeps.resolving.project import is_in_project
from extdeps.session import Session
from extdeps.store.digests import Fingerprint, digest_file
from extdeps.store.files import list_folder, remove_tree, write_record
from extdeps.store.layout import Store

OLDEST_GLIBC = (2, 28)  # that of the fetched compiler


class PortableStore:
    """Gives out the sessions that build for it, and then writes all that they have used."""

    def __init__(self, folder: str, glibc: tuple[int, ...] | None = None) -> None:
        self._dest = Store(folder)
        self._used: set[str] = set()
        self._sessions: list[Session] = []
        if any(map(os.path.exists, (*self._dest.library_buckets, self._dest.locks))) or (
            self._dest.root == Session().store.root
        ):
            raise ExportError(f"{folder} is a store that is in use", "Name a folder of its own.")
        if glibc and glibc < OLDEST_GLIBC:
            raise ToolchainError(
                "the fetched compiler builds for glibc {}.{} and later".format(*OLDEST_GLIBC),
                "For an older one, leave out --glibc and build on a machine that has it.",
            )
        beside = os.path.join(os.path.dirname(self._dest.root), LOCK_FILE)
        self._lock = read_lock_text(is_in_project() or (os.path.exists(beside) and beside))
        self._compiler = Session(Options("download")).libraries([GXX])[0].root if glibc else ""

    def open_session(self, options: Options, **environ: str) -> Session:
        lock = self._lock and self._lock._replace(allows_others=True)  # such as nvcc
        session = Session(options._replace(source="download", lock=lock), **environ)
        session.toolchain = Toolchain(session.settings, session.store, self._compiler, self._used)
        self._sessions.append(session)
        return session

    def write(self, with_runtime: bool = False) -> None:
        """The op runtime is only for compiling more op libraries."""
        session = self.open_session(Options())
        libraries = {item.entry: item for other in self._sessions for item in other.chosen.values()}
        for library in libraries.values():
            self._add_smoke_test(library, session)
        builds = [built for built in map(read_build, sorted(self._used)) if built]
        builds = [built for built in builds if with_runtime or not built.path.endswith(".o")]
        for built in builds:
            _require_portable(built)
        try:
            os.makedirs(self._dest.root, exist_ok=True)
            for built in builds:
                self._copy(built, session.store)
            self._save_lock(session)
        except OSError as error:
            raise ExportError(
                f"cannot write to {self._dest.root}: {error}",
                "Name a folder that you can write to.",
            ) from None
        if not self._lock and any(library.receipt.is_solved for library in libraries.values()):
            events.warn(
                "There is no lock file, so other machines may get other packages, for which this "
                "code is not built. Run `extdeps add` for each library, and build again."
            )

    def _add_smoke_test(self, library: Library, session: Session) -> None:
        if library.receipt.built_with is not None:
            raise ExportError(
                f"{library.name} is built from source on each machine, so no compiled code that "
                "uses it can be shipped",
                "Use a prebuilt library, such as a conda: package.",
            )
        file = task_of(session).catalogue.find(library.located(Spec(library.name)))
        if not (file.smoke_source.endswith(".cu") or library.name in (GXX.name, "nvcc")):
            target = smoke_target(library.identity, library.needs, file, session.toolchain)
            session.build(target, lambda: smoke_job(library, file))

    def _copy(self, built: Build, store: Store) -> None:
        manifest, shared, roots = built.manifest, read_object(built.path), Roots(store, {})
        compiler = f"/{GXX.name}-"
        portable = Portable()
        if shared and not all(map(is_everywhere, shared.needed)):
            folders = (roots.portable(path) for path in shared.run_paths if compiler not in path)
            kept = tuple(dict.fromkeys(path for path in folders if path.startswith("store:")))
            portable = Portable(tuple(shared.needed), kept)
        # What its key names is pinned, and what another Python package has is not checked.
        sources = {
            name: file for name, file in manifest.inputs.items() if name.startswith("source")
        }
        copy = Build(
            os.path.join(self._dest.root, store.name_of(built.folder)),
            manifest._replace(
                inputs=dict(_without_stamps(sources)),
                toolchain=dict(_without_stamps(manifest.our_files)),
                environment={},
                absent_inputs=tuple(n for n in manifest.absent_inputs if n.startswith("source")),
                uses=tuple(name for name in manifest.uses if compiler not in name),
                portable=portable,
            ),
        )
        for other in list_folder(key := os.path.dirname(copy.folder)):
            if os.path.join(store.builds, os.path.basename(key), other) not in self._used:
                remove_tree(os.path.join(key, other))
        os.makedirs(copy.folder, exist_ok=True)
        content = portable_bytes(shared, compiler) if shared else Path(built.path).read_bytes()
        Path(copy.path).write_bytes(content)
        output = Fingerprint(str(len(content)), digest_file(copy.path))
        write_record(f"{copy.folder}/{MANIFEST_FILE}", copy.manifest._replace(output_file=output))
        if "body" in manifest.key:
            note = Path(self._dest.root, snippet_note(manifest.key["body"], manifest.key["header"]))
            note.parent.mkdir(exist_ok=True)
            [name] = (item for item in manifest.uses if item.endswith(manifest.key["op library"]))
            note.write_text(f"{name}\n")

    def _save_lock(self, session: Session) -> None:
        """With our recipes as they are today, which the lock file and the code go by."""
        if not (self._lock and (lock := task_of(session).lock)):
            return
        Path(self._dest.root, LOCK_FILE).write_text(self._lock.text or "", "utf-8")
        files = {planned.file.path: planned.file for planned in lock.libraries.values()}
        for file in (file for file in files.values() if file.path.startswith(SHIPPED)):
            remove_tree(saved := os.path.join(self._dest.root, SAVED, file.name))
            shutil.copytree(file.folder, saved, copy_function=shutil.copyfile)


def _without_stamps(files: Mapping[str, Fingerprint]) -> Iterator[tuple[str, Fingerprint]]:
    return ((name, Fingerprint(str(file.size), file.sha256)) for name, file in files.items())


def _require_portable(built: Build) -> None:
    flags: Sequence[str] = built.manifest.key.get("flags", ())
    outside = [name for name in built.manifest.inputs if os.path.isabs(name)]
    paths = (flag for flag in flags if re.match(r"(-[IL]|-Wl,.*[,=])?/", flag))
    for path in (*paths, *outside):
        raise ExportError(
            f"cannot ship {built.manifest.output}: it is built with {path}, which other machines "
            "do not have there",
            "Include a header of yours by its path from the op's sources, or give inline code its "
            "text in cpu_header. Name a library in `needs`.",
        )
