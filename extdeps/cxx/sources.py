"""The sources of one op library, read once so that its kernels are made from the same text."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from extdeps import facts
from extdeps.errors import ArgumentTypeError, ArgumentValueError, CompileError
from extdeps.store.digests import digest_text

HEADER_SUFFIXES = (".h", ".hpp", ".cuh")
SOURCE_SUFFIXES = (".cc", ".cpp", ".cu")

_UTF16_MARKS = ("\udcff\udcfe", "\udcfe\udcff")  # as read_text_file gives those bytes


class SourceFile(NamedTuple):
    path: str
    """Absolute; or only a name, for text that lies in no file."""
    text: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return os.path.splitext(self.name)[0]

    @property
    def is_bare(self) -> bool:
        """Whether it was given as text, without the includes and the namespace."""
        return not os.path.isabs(self.path)


class OpSources(NamedTuple):
    files: tuple[SourceFile, ...]
    flags: tuple[str, ...] = ()

    @property
    def folders(self) -> list[str]:
        return list(
            dict.fromkeys(os.path.dirname(file.path) for file in self.files if not file.is_bare)
        )

    @property
    def op_headers(self) -> list[SourceFile]:
        return [file for file in self.files if file.name.endswith("_op.h")]

    @property
    def compiled(self) -> list[SourceFile]:
        return [file for file in self.files if file.name.endswith(SOURCE_SUFFIXES)]

    @property
    def label(self) -> str:
        """A name for the library, fit for a file."""
        names = [header.stem.removesuffix("_op") for header in self.op_headers]
        prefixes = {name.partition("_")[0] for name in names}
        stem = names[0] if len(names) == 1 else prefixes.pop() if len(prefixes) == 1 else ""
        plain = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in stem)
        return plain[:40].strip("_") or "custom"

    @property
    def may_use_cuda(self) -> bool:
        """False for the usual sources, which then need no parsing to tell."""
        hints = ("cuda", ".cu", "cub/", "thrust/", "__global__", "__device__")
        return any(hint in file.name or hint in file.text for file in self.files for hint in hints)

    def header_of(self, file: SourceFile) -> str:
        return next((header.name for header in self.op_headers if header.stem == file.stem), "")

    def digests(self) -> dict[str, str]:
        """Other headers are left out: they count if they are included, whether given or not."""
        folders = self.folders
        return {
            f"{folders.index(os.path.dirname(file.path))}/{file.name}"
            if len(folders) > 1
            else file.name: digest_text(file.text)
            for file in (*self.op_headers, *self.compiled)
        }

    def source_of(self, header: SourceFile) -> SourceFile:
        return next(file for file in self.compiled if file.stem == header.stem)


def read_sources(paths: Iterable[str], flags: Sequence[str] = ()) -> OpSources:
    """Reads files, and the files in folders."""
    files: list[str] = []
    for path in map(facts.real_path, paths):
        if facts.is_folder(path):
            suffixes = HEADER_SUFFIXES + SOURCE_SUFFIXES
            names = (
                name
                for name in facts.names_in(path, "")
                if name.endswith(suffixes) and name[0] != "."
            )
            files += [os.path.join(path, name) for name in names]
        else:
            files.append(path)
    ordered = sorted(set(files), key=lambda path: (os.path.basename(path), path))
    return paired(OpSources(tuple(map(_read, ordered)), tuple(flags)))


def _read(path: str) -> SourceFile:
    if not path.endswith(HEADER_SUFFIXES + SOURCE_SUFFIXES):
        raise CompileError(
            f"{path} is neither a header nor a source",
            f"Give files that end in {', '.join(HEADER_SUFFIXES + SOURCE_SUFFIXES)}; "
            "link others through extra_flags.",
        )
    return SourceFile(path, read_text_file(path))


def read_text_file(path: str) -> str:
    """The text exactly, so that writing it back gives the same bytes."""
    facts.note_content(path)
    try:
        with open(path, encoding="utf-8", errors="surrogateescape", newline="") as file:
            return file.read()
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}", "Check the path.") from None


def paired(sources: OpSources) -> OpSources:
    """Checks that the texts can be compiled, and that each op has one header and one source."""
    for file in (*sources.op_headers, *sources.compiled):
        if "\0" in file.text[:4] or file.text.startswith(_UTF16_MARKS):
            raise CompileError(f"{file.path} is in UTF-16 or UTF-32", "Save it as UTF-8.")
    headers = [file.stem for file in sources.op_headers]
    bodies = [file.stem for file in sources.compiled]
    for file in sources.op_headers + [
        file for file in sources.compiled if file.stem.endswith("_op")
    ]:
        if headers.count(file.stem) > 1 or bodies.count(file.stem) > 1:
            raise CompileError(f"{file.path}: two files are named {file.stem}", "Rename one.")
        if file.stem not in headers or file.stem not in bodies:
            other = file.stem + (".cc" if file.stem in headers else ".h")
            raise CompileError(
                f"{file.path} is unpaired: {other} is not among the files", "Add it."
            )
    if not headers:
        given = ", ".join(file.path for file in sources.files) or "nothing"
        raise CompileError(f"there is no op among {given}", "An op is NAME_op.h with NAME_op.cc.")
    return sources


def read_source_text(name: str, text: str) -> str:
    """Checks that an argument can be written to a source file."""
    if not isinstance(text, str):
        raise ArgumentTypeError(f"{name} must be a string, not {type(text).__name__}")
    try:
        text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise ArgumentValueError(f"{name} holds a lone surrogate", "Take it out.") from None
    return text
