"""EXTDEPS_RECORD: noting the kernels that a run uses."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from extdeps.build.cache import Build, Roots
from extdeps.cxx.sources import OpSources, read_text_file
from extdeps.errors import SettingsError
from extdeps.loading.library import Library, with_needs
from extdeps.ops.descriptors import (
    DESCRIPTOR_SCHEMA,
    Descriptor,
    DescriptorFile,
    RecordedBuffer,
    RecordedSource,
)
from extdeps.ops.targets import KernelKey, OpProject, Snippet, attributes_of
from extdeps.platform import locks
from extdeps.recipe.spec import CUDA_RUNTIME, Spec
from extdeps.runtime import descriptions
from extdeps.runtime.descriptions import CallDescription
from extdeps.session import Session
from extdeps.store.digests import digest_text
from extdeps.tasks import thread_limit

_ATTEMPTS = 20

_file = cache(DescriptorFile)
os.register_at_fork(after_in_child=_file.cache_clear)  # another thread may be changing one


class Recorder:
    def __init__(self, path: str, session: Session) -> None:
        self._path, self._session = path, session
        self._store, self._options = session.store, session.options
        self._seen: set[object] = set()

    def library(self, project: OpProject, builds: Sequence[Build] = ()) -> None:
        """A run needs a library that it loads, even if it calls nothing."""
        self._add(self._describe(project, builds, "cpu"))

    def binding(
        self, spec: Spec, library: Library, headers: Sequence[str], defines: Sequence[str]
    ) -> None:
        descriptor = self._describe(OpProject(OpSources(()), [library], recipe=spec), (), "cpu")
        self._add(descriptor._replace(headers=tuple(headers), defines=tuple(defines)))

    def jax(self) -> None:
        """The ops ran in a graph of JAX's, which takes a handler."""
        if Recorder.jax not in self._seen:
            self._add(self._describe(OpProject(OpSources(()), []), (), "cpu")._replace(jax=True))
            self._seen.add(Recorder.jax)

    def call(
        self,
        project: OpProject,
        builds: Sequence[Build],
        call: CallDescription,
        key: KernelKey,
        snippet: Snippet | None = None,
    ) -> None:
        """`builds` are the op library and the kernel, whose manifests name the headers read."""
        if (identity := (key, *(built.folder for built in builds))) in self._seen:
            return
        descriptor = self._describe(project, builds, key.device)._replace(
            op=call.op,
            key=call.key,
            attributes=attributes_of(key, snippet),
            inputs=tuple(map(_buffer, call.inputs)),
            outputs=tuple(map(_buffer, call.outputs)),
            snippet=snippet and snippet._replace(flags=()),
        )
        self._add(descriptor)
        self._seen.add(identity)

    def _describe(self, project: OpProject, builds: Sequence[Build], device: Any) -> Descriptor:
        majors = [
            library.receipt.cuda
            for library in with_needs(project.libraries)
            if library.receipt.cuda
        ]
        if device == "cuda" and not majors:
            majors = [self._session.need(CUDA_RUNTIME).receipt.cuda]
        spec_text = self._options.spec_text
        return Descriptor(
            schema=DESCRIPTOR_SCHEMA,
            name="",
            op="",
            device=device,
            inputs=(),
            outputs=(),
            attributes={},
            sources=() if project.recipe else tuple(self._sources(project, builds)),
            flags=project.sources.flags,
            needs=tuple(map(spec_text, project.needs, project.libraries)),
            library=spec_text(project.recipe, project.libraries[0]) if project.recipe else "",
            cuda=majors[0] if majors else "",
            source=self._options.source,
        )

    def _sources(self, project: OpProject, builds: Sequence[Build]) -> Iterator[RecordedSource]:
        given = {file.path: file.text for file in project.sources.files}
        yield from (RecordedSource(path, digest_text(text), text) for path, text in given.items())
        roots = Roots(self._store, project.folders(self._store))
        names = {name for built in builds for name in built.manifest.inputs}
        paths = {
            os.path.normpath(roots.actual(name)) for name in names if name.startswith("source")
        }
        for path in sorted(paths - given.keys()):
            # Objects and archives beside the sources are named by the flags, and not carried.
            if not path.endswith((".a", ".o")) and ".so" not in os.path.basename(path):
                text = read_text_file(path)
                yield RecordedSource(path, digest_text(text), text, included=True)

    def _add(self, descriptor: Descriptor) -> None:
        folder, name = os.path.split(os.path.realpath(self._path))
        lock = locks.exclusive(os.path.join(folder, f".{name}.lock"), f"recording to {name}")
        try:
            with thread_limit(os.path.join(folder, name)), lock:
                # Reading it back catches most of what is lost where locks do nothing.
                for _ in range(_ATTEMPTS):
                    if not _file(os.path.join(folder, name)).add(descriptor.named()):
                        return
        except OSError as error:
            raise SettingsError(
                f"cannot record to {self._path}: {error.strerror}",
                "Set EXTDEPS_RECORD to a file that can be written.",
            ) from None


def _buffer(buffer: descriptions.Buffer) -> RecordedBuffer:
    return RecordedBuffer(buffer.name, buffer.dtype, buffer.shape, buffer.bytes)
