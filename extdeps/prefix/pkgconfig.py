"""pkg-config files: ours for each library, and the vendors' made right for where they lie."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from string import Template

from extdeps.build.flags import LEAVE_NEEDS_TO_LOADER
from extdeps.build.formats import Format, Responses
from extdeps.loading.library import Library, linker_flags, with_needs
from extdeps.recipe.names import file_name_of
from extdeps.store.files import is_inside, list_folder

FOLDER = "lib/pkgconfig"

# It prints these unquoted however they are written, so that make would expand or run them.
_FLAGS = Format("pkg-config's output", r"[$()\n\r]")
# It joins some neighbours, such as two -Wl flags, and then leaves the spaces in them unquoted too.
_JOINED = Format("pkg-config's output", r"^(?!-[ILD]|--for-linker=).* ")
PC_FILE = Format("a pkg-config file", r"[\n\r]")


def include_dir(folder: str) -> str:
    return os.path.join(folder, "include")


def pc_files(
    libraries: Sequence[Library], responses: Responses, hidden: Collection[str]
) -> dict[str, str]:
    _FLAGS.check([responses.folder])
    files = {}
    for library in reversed(with_needs(libraries)):  # the first one's win
        ours = _pc_text(library, responses)
        files[f"extdeps-{file_name_of(library.name)}.pc"] = ours
        package = library.name.partition(":")[2]
        usual = {library.receipt.main_library or package or library.name, package} - {""}
        if library.receipt.headers or library.receipt.libraries:
            files |= {f"{name}.pc": files.get(f"{name}.pc", ours) for name in usual}
            for path in (path for path in _vendors_files(library, usual) if path not in hidden):
                files[os.path.basename(path)] = _corrected(path, library, responses)
    return {f"{FOLDER}/{name}": text for name, text in files.items()}


def _vendors_files(library: Library, usual: set[str]) -> Iterator[str]:
    for home in (*library.lib_dirs, f"{library.root}/lib", f"{library.root}/share"):
        for name in list_folder(folder := os.path.join(home, "pkgconfig")):
            is_its_own = not library.has_shared_prefix or name[:-3] in usual
            if name.endswith(".pc") and is_its_own and os.path.isfile(f"{folder}/{name}"):
                yield f"{folder}/{name}"


def _corrected(path: str, library: Library, responses: Responses) -> str:
    """With the folders that it really has, and a run path."""
    with open(path, errors="surrogateescape") as file:
        text = file.read().replace("${pcfiledir}", os.path.dirname(path))
    real = {
        "prefix": [library.root],
        "includedir": library.own_flags.include_dirs,
        "libdir": library.lib_dirs,
    }
    values: dict[str, str] = {}
    lines = []
    for line in text.splitlines():
        name, equals, value = map(str.strip, line.partition("="))
        if equals and name.isidentifier():
            folder = values[name] = Template(value).safe_substitute(values).strip('"')
            is_right = os.path.isdir(folder) and is_inside(os.path.realpath(folder), library.root)
            if real.get(name) and not is_right:
                values[name] = real[name][0]
                line = f"{name}={values[name]}"
        line = line.replace(library.root, _words([library.root]))
        if line.lower().startswith("libs:") and line[5:].strip():
            finding = ("-L", "-Wl,-rpath,", "--for-linker=", "-Wl,--disable-new-dtags")
            kept = (*finding, LEAVE_NEEDS_TO_LOADER)
            own = [flag for flag in linker_flags([library]) if flag.startswith(kept)]
            line = f"Libs: {_flags(own, responses)} {line[5:].strip()}"
        lines.append(line)
    return "".join(f"{line}\n" for line in lines)


def _flags(words: Sequence[str], responses: Responses) -> str:
    PC_FILE.check(words)
    words = [re.sub(r"^-Wl,-rpath,(?=[^,]* [^,]*$)", "--for-linker=-rpath=", w) for w in words]
    is_held = _FLAGS.holds(words) and _JOINED.holds(words)
    return _words(words if is_held else [responses.stand_in(words)])


def _pc_text(library: Library, responses: Responses) -> str:
    folders = {
        "prefix": [library.root],
        "includedir": library.include_dirs,
        "libdir": library.own_flags.link_dirs,
    }
    needs = ", ".join(
        f"extdeps-{file_name_of(need.name)} = {need.version}" for need in library.needs
    )
    # The flags of what it needs are repeated here, since their order picks among copies.
    lines = [
        *(f"{name}={_words(paths[:1])}" for name, paths in folders.items() if paths),
        "",
        f"Name: {library.name}",
        f"Description: {library.name} ({library.origin}), exported by extdeps",
        f"Version: {library.version}",
        f"Requires: {needs}",
        f"Cflags: {_flags([*library.cflags, f'-I{include_dir(responses.folder)}'], responses)}",
        f"Libs: {_flags(linker_flags([library]), responses)}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _words(words: Sequence[str]) -> str:
    PC_FILE.check(words)
    return " ".join(map(_escape, words))


def _escape(word: str) -> str:
    escaped = re.sub(r"""([ \t\v\f\\'"#{])""", r"\\\1", word)
    # White space at the end of a line is cut off, even behind a backslash.
    return f"{escaped}''" if word[-1:].isspace() else escaped
