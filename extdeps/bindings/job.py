"""Building a binding: a small library with the declarations and the compiler's answers."""

import json
import os
import re
from collections.abc import Sequence

from extdeps.bindings.declarations import Declarations
from extdeps.bindings.macros import add_macros
from extdeps.bindings.preprocessed import Preprocessed
from extdeps.build import flags
from extdeps.build.builder import Builder, Job, Unit
from extdeps.build.compiler import RejectedError
from extdeps.errors import CompileError
from extdeps.loading.library import Library, flags_of, with_needs
from extdeps.platform import elf

_FOLDER = os.path.dirname(os.path.realpath(__file__))
_OUTPUT = "binding.so"
_CXX = re.compile(
    r"\b(class|namespace|template|using|extern \"C)\b|C\+\+|: \w+: No such file|'\w+' file not"
)
_EMBEDDING = r"""
__asm__(".pushsection .rodata; .globl extdeps_declarations; extdeps_declarations:"
        ".incbin \"declarations.json\"; .byte 0; .popsection");
"""
# The errors are read for their line numbers, and there may be thousands.
_TERSE_GCC = ("-fmax-errors=0", "-fno-diagnostics-show-caret", "-ftrack-macro-expansion=0")
_TERSE_CLANG = ("-ferror-limit=0", "-fno-caret-diagnostics", "-fno-spell-checking")


def binding_job(library: Library, headers: Sequence[str], defines: Sequence[str]) -> Job:
    used = flags_of([library])
    plain = ["-O0", "-w", "-fno-lto", "-fdiagnostics-color=never"]
    # CFLAGS may ask for runtimes that the link lacks, and a weak import of one would crash.
    plain += ["-fno-profile-arcs", "-fno-profile-generate", "-fno-sanitize=all"]
    given = [*flags.compile_flags(used), *(f"-D{define}" for define in defines), *plain]
    # Some, such as jpeglib.h, expect the standard ones to come first.
    includes = [f"#include <{name}>\n" for name in ("stddef.h", "stdint.h", "stdio.h", *headers)]
    unit = Unit(
        ", ".join(headers),
        given,
        text="".join(includes),
        is_c=True,
        first_dirs=flags.include_order(used),
    )
    support = Unit(
        "a binding's support", [*plain, "-std=gnu11"], path=f"{_FOLDER}/support.c", is_c=True
    )

    def link(builder: Builder, objects: list[str]) -> str:
        try:
            _build(builder, unit, objects, used)
        except RejectedError as error:
            if _CXX.search(error.message):
                raise CompileError(
                    f"{unit.name} is C++, and only C can be bound: {error.message}",
                    f"Call it through extdeps.code(..., needs=['{library.name}']).",
                ) from None
            raise
        return _OUTPUT

    entries = [needed.entry for needed in with_needs([library])]
    return Job([support], link, ["bindings/*.*"], uses=entries)


def _build(
    builder: Builder, unit: Unit, objects: Sequence[str], used: Sequence[flags.LibraryFlags]
) -> None:
    terse = _TERSE_CLANG if builder.compiler.is_clang else _TERSE_GCC

    def preprocess(text: str, *more: str) -> str:
        given = [*unit.flags, *terse, "-E", *more]
        [name] = builder.compile([unit._replace(text=unit.text + text, flags=given)])
        with open(os.path.join(builder.folder, name), errors="surrogateescape") as file:
            return file.read()

    source = Preprocessed(preprocess("", "-dD"), builder.compiler.system_dirs)
    found = Declarations(source.declarations)
    add_macros(found, source, preprocess)
    with open(f"{_FOLDER}/probe.h") as header:
        start = header.read() + unit.text + _EMBEDDING
    # The questions are in expanded words, and a macro may have the name of any of those.
    start += "".join(f"#undef {name}\n" for name in sorted(source.all_macros) if name[:2] != "__")
    base = flags.RunPathBase(builder.inputs.destination, builder.toolchain.store.root)
    linking = ["-shared", "-Wl,--as-needed", *flags.link_flags(used, base), "-ldl", "-pthread"]

    def build(questions: str) -> None:
        with open(os.path.join(builder.folder, "declarations.json"), "w") as file:
            file.write(json.dumps(found.as_data()))
        asking = unit._replace(text=start + questions, flags=[*unit.flags, *terse])
        builder.link([*builder.compile([asking]), *objects], _OUTPUT, linking)

    found.questions.put(build, found.bodies)
    _weaken_imports(os.path.join(builder.folder, _OUTPUT))


def _weaken_imports(path: str) -> None:
    """Lets it load although its headers declare what the library lacks, as most do.

    The linker must not see them as weak, or it would leave out the binaries that have them.
    """
    with open(path, "r+b") as file:
        data = bytearray(file.read())
        _, _, sections_at, _, count = elf.HEADER.unpack_from(data)
        sections = elf.read_sections(bytes(data), sections_at, count)
        table = next(section for section in sections if section.kind == elf.SHT_DYNSYM)
        for at in range(table.offset, table.offset + table.size, elf.SYMBOL.size)[1:]:
            _, kind, _, section, _, _ = elf.SYMBOL.unpack_from(data, at)
            if not section:
                data[at + 4] = elf.WEAK | kind & 0xF
        file.seek(0)
        file.write(data)
