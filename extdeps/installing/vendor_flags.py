"""The flags that a package's own .pc and CMake files give its users."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from extdeps.build.flags import for_our_headers, options, unique
from extdeps.prefix.cmake_reader import CONFIG_FILE, read_targets
from extdeps.prefix.pc_reader import Module, read_pc_file
from extdeps.store.receipt import ROOT

_FROM_ANY_MACHINE = ("-lm", "-ldl", "-lrt", "-lpthread", "-lutil", "-pthread", "-fopenmp")
_KEPT = ("-D", "-U", "-f", "-m", "-pthread", "-std=c++2", "-std=gnu++2", "-include")


class VendorFlags(NamedTuple):
    """Folders start from the root."""

    include_dirs: Sequence[str] = ()
    cflags: Sequence[str] = ()
    lib_dirs: Sequence[str] = ()
    libs: Sequence[str] = ()
    """For the libraries of other packages that its headers call."""


class Vendor:
    def __init__(self, root: str, own: Collection[str], others: Iterable[str]) -> None:
        """`own` are the paths of the library's own files, and `others` those of its closure."""
        self._root = root
        paths = [path for path in unique([*own, *others]) if path.endswith((".pc", ".cmake"))]
        paths = [path for path in paths if os.path.isfile(f"{root}/{path}")]
        pc_files = {path: read_pc_file(root, path) for path in paths if path.endswith(".pc")}
        packages = {os.path.dirname(path): path for path in paths if CONFIG_FILE.fullmatch(path)}
        targets = {
            config: read_targets(root, (p for p in paths if os.path.dirname(p) == folder))
            for folder, config in packages.items()
        }
        self._own = (
            [module for path, module in pc_files.items() if path in own],
            [item for path, found in targets.items() if path in own for item in found.values()],
        )
        self._known = (
            {module.name: module for module in reversed(pc_files.values())},
            {name: target for found in targets.values() for name, target in found.items()},
        )

    def flags(
        self,
        files: Sequence[str],
        known_files: Collection[str],
        rank: Callable[[str], tuple[Any, ...]],
    ) -> VendorFlags:
        """`files` are the libraries to link, the main one first, out of all its `known_files`."""
        is_static = any(path.endswith(".a") for path in files)
        folders, cflags, libs = list[str](), list[str](), list[str]()
        for own, known in zip(self._own, self._known, strict=True):
            ranked = sorted(own, key=lambda module: rank(module.name.rpartition("::")[2]))
            used = self._used(ranked, known, files, rank)
            for module in _with_required(used, known, with_private=True):
                cflags += module.cflags
            for module in _with_required(used, known, with_private=is_static):
                libs += [*module.libs, *(module.private_libs if is_static else ())]
            for module in _with_required([*used, *ranked], known, with_private=True):
                folders += self._folders(module.cflags, ("-I", "-isystem", "-idirafter"))
        by_file: dict[str, str] = {}
        for path in self._linked(libs):
            # A program that got another malloc by chance would free the wrong blocks with it.
            is_own = os.path.realpath(path) in (*files, *known_files)
            if not (is_own or "malloc" in os.path.basename(path)):
                by_file.setdefault(os.path.realpath(path), path)
        needed = by_file.values()
        return VendorFlags(
            unique(folders),
            _compiler_flags(cflags),
            unique(os.path.relpath(os.path.dirname(path), self._root) for path in needed),
            unique([*map(_link_flag, needed), *(w for w in libs if w in _FROM_ANY_MACHINE)]),
        )

    def _used(
        self,
        modules: Sequence[Module],
        known: Mapping[str, Module],
        files: Sequence[str],
        rank: Callable[[str], tuple[Any, ...]],
    ) -> list[Module]:
        """The one for the main library, and those for others that are no other flavour of it."""
        linked = {m: [*map(os.path.realpath, self._linked(m.libs))][:1] for m in modules}
        likely = [
            *(module for module in modules if files and linked[module] == files[:1]),
            *(m for m in modules if not (linked[m] or rank(m.name.rpartition("::")[2])[0])),
            *(modules if len(modules) == 1 else ()),
        ]
        used = likely[:1]
        stem = os.path.basename(files[0]).partition(".")[0] if files else ""
        for module in modules:
            for path in {*linked[module]} & {*files[1:]}:
                adds_to_it = {*used[:1]} & {*_with_required([module], known, with_private=True)}
                is_first = all(linked[other] != [path] for other in used)
                if is_first and (adds_to_it or not os.path.basename(path).startswith(stem)):
                    used.append(module)
        return used

    def _folders(self, words: Sequence[str], flags: tuple[str, ...]) -> Iterator[str]:
        """Those that the flags name within the root. Others were on the vendor's machine."""
        for text in map("".join, options(words)):
            for flag in (flag for flag in flags if text.startswith(f"{flag}{ROOT}")):
                folder = os.path.normpath(f".{text[len(flag) + 1 :]}")
                if not folder.startswith("..") and os.path.isdir(f"{self._root}/{folder}"):
                    yield folder

    def _linked(self, words: Sequence[str]) -> Iterator[str]:
        """The files within the root that linker flags stand for."""
        folders = unique([*self._folders(words, ("-L",)), "lib"])
        for word, *_ in options(words):
            names = [word[3:]] if word[2:3] == ":" else [f"lib{word[2:]}{s}" for s in (".so", ".a")]
            paths = [f"{self._root}/{folder}/{name}" for folder in folders for name in names]
            if not word.startswith("-l") or word in _FROM_ANY_MACHINE:
                paths = [os.path.normpath(self._root + word[1:])] if word.startswith(ROOT) else []
            yield from list(map(os.path.normpath, filter(os.path.isfile, paths)))[:1]


def _with_required(
    modules: Sequence[Module], known: Mapping[str, Module], with_private: bool
) -> list[Module]:
    found = list(dict.fromkeys(modules))
    for module in found:
        for name in (*module.requires, *(module.private_requires if with_private else ())):
            if name in known and known[name] not in found:
                found.append(known[name])
    return found


def _compiler_flags(words: Sequence[str]) -> list[str]:
    """The first value of each macro. Warnings and optimisation are for the user to choose."""
    kept: dict[str, tuple[str, ...]] = {}
    for option in options(for_our_headers(words)):
        if option[0].startswith(_KEPT):
            kept.setdefault(" ".join(option).partition("=")[0], option)
    return [word for option in kept.values() for word in option]


def _link_flag(path: str) -> str:
    name = os.path.basename(path)
    return f"-l{name[3:-3]}" if name.startswith("lib") and name.endswith(".so") else f"-l:{name}"
