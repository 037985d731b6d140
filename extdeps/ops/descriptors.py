"""Kernel descriptors: what it takes to compile a kernel again. A file is a JSON list of them."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from extdeps import records
from extdeps.errors import CompileError, RecipeError
from extdeps.ops.targets import DeviceName, KernelKey, Snippet, attributes_of
from extdeps.recipe.schema import CudaMajor, Sha256, Text
from extdeps.store.digests import digest_key, digest_text
from extdeps.store.files import write_atomically

DESCRIPTOR_SCHEMA = 1
MAX_DESCRIPTOR_BYTES = 64 << 20

_END = "\n]\n"


class RecordedBuffer(NamedTuple):
    name: str
    dtype: Text
    shape: tuple[int, ...]
    bytes: int


class RecordedSource(NamedTuple):
    """Only the first entry of a file that has a given source holds its text."""

    path: str
    sha256: Sha256
    text: str | None = None
    included: bool = False
    """Whether it was only included, and not among the files given."""


class Descriptor(NamedTuple):
    """The op is that of a recipe (`library`), of `sources`, or inline code (`snippet`)."""

    schema: int
    name: Text
    op: Text
    """Empty for a library that was loaded, but not called."""
    device: DeviceName
    inputs: tuple[RecordedBuffer, ...]
    outputs: tuple[RecordedBuffer, ...]
    attributes: Mapping[str, str]
    sources: tuple[RecordedSource, ...]
    flags: tuple[str, ...]
    needs: tuple[Text, ...]
    key: str | None = None
    """As jit_prepare wrote it. An op that overrides run() has none."""
    library: Text = ""
    snippet: Snippet | None = None
    cuda: CudaMajor = ""
    source: Literal["auto", "download", "system"] = "auto"
    headers: tuple[Text, ...] = ()
    """With `defines`, what a binding of `library` was read from."""
    defines: tuple[Text, ...] = ()
    jax: bool = False
    """Stands for the handler through which JAX calls ops, and for no op."""

    @property
    def kernel_key(self) -> KernelKey | None:
        return None if self.key is None else KernelKey(self.op, self.device, self.key)

    @property
    def library_digest(self) -> str:
        """The same for all the kernels of one op library."""
        given = [
            (os.path.basename(source.path), source.sha256)
            for source in self.sources
            if not source.included
        ]
        facts = [self.library, given, self.flags, self.needs, self.cuda, self.source]
        facts += ["handler"] if self.jax else []  # inline code has no library and no sources either
        return digest_key([*facts, self.headers, self.defines] if self.headers else facts)

    def named(self) -> "Descriptor":
        """Sizes have no part in the name, and nor do the folders that the sources lie in."""
        headers = sorted(source.sha256 for source in self.sources if source.included)
        snippet = self.snippet and records.key_of(self.snippet, released=5)
        facts = [self.library_digest, headers, self.device, self.attributes, snippet]
        kind = self.op or ("binding" if self.headers else "handler" if self.jax else "library")
        return self._replace(name=f"{kind}_{digest_key(facts)[:16]}")


def read_entries(path: str) -> list[Any]:
    entries = records.parse_file(path, "JSON", MAX_DESCRIPTOR_BYTES)
    if not isinstance(entries, list):
        raise RecipeError(
            f"{path} is not a JSON list of kernel descriptors", "Record one with EXTDEPS_RECORD."
        )
    return entries


def decode_entries(entries: Sequence[Any], path: str) -> list[Descriptor | RecipeError]:
    """Each entry with its sources' texts filled in, or what is wrong with it."""
    texts = known_texts(entries)
    decoded: list[Descriptor | RecipeError] = []
    for index, entry in enumerate(entries):
        name = entry.get("name") if isinstance(entry, dict) else None
        where = f"{path}: entry {index}" + (f" ({name})" if isinstance(name, str) else "")
        try:
            decoded.append(
                _complete(
                    records.decode_document(Descriptor, entry, where, DESCRIPTOR_SCHEMA),
                    texts,
                    where,
                )
            )
        except RecipeError as error:
            decoded.append(error)
    return decoded


def known_texts(entries: Sequence[Any]) -> dict[str, str]:
    """The texts in a file by digest, also those in entries that are otherwise at fault."""
    listed = (entry.get("sources") for entry in entries if isinstance(entry, dict))
    sources = (source for some in listed if isinstance(some, list) for source in some)
    texts = (source.get("text") for source in sources if isinstance(source, dict))
    return {digest_text(text): text for text in texts if isinstance(text, str)}


def _complete(descriptor: Descriptor, texts: Mapping[str, str], where: str) -> Descriptor:
    again = "Record it again with EXTDEPS_RECORD."
    if (
        sum(map(bool, (descriptor.library, descriptor.sources, descriptor.snippet, descriptor.jax)))
        != 1
    ):
        raise RecipeError(f"{where}: must have one of library, sources and snippet", again)
    if descriptor.headers and not descriptor.library:
        raise RecipeError(f"{where}: headers: are only for a library", again)
    for index, source in enumerate(descriptor.sources):
        name = os.path.basename(source.path)
        if name in ("", ".", "..") or not (os.path.isabs(source.path) or source.path == name):
            raise RecipeError(
                f"{where}: sources[{index}].path: is not a file's absolute path", again
            )
        if source.sha256 not in texts or source.text not in (None, texts[source.sha256]):
            raise RecipeError(f"{where}: sources[{index}].sha256: no text has that digest", again)
    if problem := _key_problem(descriptor):
        raise RecipeError(f"{where}: key: {problem}", again)
    filled = (source._replace(text=texts[source.sha256]) for source in descriptor.sources)
    return descriptor._replace(sources=tuple(filled))


def _key_problem(descriptor: Descriptor) -> str:
    key = descriptor.kernel_key
    if key is None:
        return "is required here" if descriptor.snippet or descriptor.attributes else ""
    if not (key.op.isascii() and key.op.isidentifier()):
        return f"is for the op '{key.op}', which is not a name"
    try:
        attributes = attributes_of(key, descriptor.snippet)
    except (CompileError, KeyError):
        return f"{key.text!r} is malformed"
    return "" if attributes == descriptor.attributes else f"gives the attributes {attributes}"


class DescriptorFile:
    """Remembers what it has read, so that each entry is parsed once however many follow it."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._forget()

    def add(self, new: Descriptor) -> bool:
        """False if it is there already. Entries that we cannot read are kept."""
        self._catch_up()
        if new.name in self._names or (not new.op and new.library_digest in self._libraries):
            return False
        sources = (
            source._replace(text=None) if source.sha256 in self._texts else source
            for source in new.sources
        )
        # The entry of a library that was only loaded says nothing that its first kernel does not.
        spare = self._only_loaded.get(new.library_digest)
        entry = new._replace(sources=tuple(sources)) if spare is None else new
        lines, at = list(self._lines), len(self._lines) if spare is None else spare
        lines[at : at + 1] = [json.dumps(records.encode(entry))]
        text = "[\n" + ",\n".join(lines) + _END
        if len(text) > MAX_DESCRIPTOR_BYTES:
            raise self._too_large(new, len(lines[at]))
        write_atomically(self._path, text)
        return True

    def _forget(self) -> None:
        self._lines: list[str] = []
        self._names: set[str] = set()
        self._libraries: set[str] = set()
        self._only_loaded: dict[str, int] = {}
        self._texts: set[str] = set()

    def _catch_up(self) -> None:
        exists = os.path.exists(self._path)
        text = records.read_text(self._path, MAX_DESCRIPTOR_BYTES) if exists else ""
        entries = self._appended(text)
        if entries is None:
            self._forget()
            entries = read_entries(self._path) if text else []
        self._texts.update(known_texts(entries))
        for entry in entries:
            with suppress(RecipeError):
                self._note(
                    records.decode_document(Descriptor, entry, self._path, DESCRIPTOR_SCHEMA)
                )
            self._lines.append(json.dumps(entry))

    def _appended(self, text: str) -> list[Any] | None:
        """The entries after those that we know, or None if the file has changed otherwise."""
        known = "[\n" + ",\n".join(self._lines)
        if self._lines and text.startswith(known):
            with suppress(ValueError, RecursionError):
                return list(json.loads("[0" + text[len(known) :])[1:])
        return None

    def _note(self, descriptor: Descriptor) -> None:
        self._names.add(descriptor.name)
        self._libraries.add(descriptor.library_digest)
        if not descriptor.op:
            self._only_loaded[descriptor.library_digest] = len(self._lines)

    def _too_large(self, new: Descriptor, size: int) -> RecipeError:
        problem = (
            f"{self._path} would pass the limit of {MAX_DESCRIPTOR_BYTES >> 20} MiB with {new.name}"
        )
        if new.sources and size > MAX_DESCRIPTOR_BYTES // 2:
            largest = max(new.sources, key=lambda source: len(source.text or ""))
            return RecipeError(
                f"{problem}, whose largest file is {largest.path}",
                "Move it out of the op's folder and reach it with -I, so that it is not carried.",
            )
        return RecipeError(
            problem,
            "Record each part of the run to a file of its own; `extdeps build` takes several.",
        )
