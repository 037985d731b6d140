"""Linking with the fetched compiler, for machines whose libstdc++ is as old as glibc 2.28.

The code is linked against a stub that has only the old symbols. What is newer comes from the static
library, and stays hidden. So a process keeps one libstdc++, and the code stays small.
"""

import os
import re
from collections.abc import Sequence

from extdeps import tasks
from extdeps.build.compiler import run_tool
from extdeps.build.runtime_versions import LIBSTDCXX, is_recent
from extdeps.build.toolchain import Toolchain

_SYMBOL = re.compile(r"(\w+) +(FUNC|OBJECT|TLS) +\w+ +\w+ +\d+ (\w+)@@((?:GLIBCXX|CXXABI)_[\d.]+)$")
_SECTIONS = {"FUNC": ".text", "OBJECT": ".bss", "TLS": '.section .tbss,"awT",@nobits'}
_TYPES = {"FUNC": "function", "OBJECT": "object", "TLS": "tls_object"}
_STREAMS_SYMBOL = b"_ZSt21ios_base_library_initv"
_STREAMS_SOURCE = os.path.join(os.path.dirname(__file__), "start_streams.cc")


def old_runtime_flags(toolchain: Toolchain, folder: str, objects: Sequence[str]) -> list[str]:
    """They come last. What they name is made in `folder`."""
    if not os.path.exists(stub := os.path.join(folder, "old-libstdc++.so")):
        _write_stub(toolchain, stub)
    starts_streams = any(_holds(os.path.join(folder, name), _STREAMS_SYMBOL) for name in objects)
    return [
        *(["-fPIC", _STREAMS_SOURCE] if starts_streams else []),
        *("-nostdlib++", "-Wl,--as-needed", stub, "-l:libstdc++.a", stub, "-lm", "-lgcc"),
        *("-Wl,--exclude-libs,libstdc++.a:libgcc.a", "-Wl,--gc-sections"),
    ]


def _holds(path: str, text: bytes) -> bool:
    with open(path, "rb") as file:
        return text in file.read()


def _write_stub(toolchain: Toolchain, stub: str) -> None:
    readelf = f"{toolchain.fetched}/bin/{toolchain.machine}-conda-linux-gnu-readelf"
    lines: list[str] = []
    command = [readelf, "--wide", "--dyn-syms", f"{toolchain.fetched}/lib/{LIBSTDCXX}"]
    tasks.run(command, environ=toolchain.settings.environ, on_line=lines.append)
    source, versions = [], dict[str, list[str]]()
    for size, kind, name, version in (m.groups() for m in map(_SYMBOL.search, lines) if m):
        if not is_recent(version):
            source += [_SECTIONS[kind], f".globl {name}", f".type {name}, %{_TYPES[kind]}"]
            source += [".balign 16", f"{name}: .zero {size}", f".size {name}, {size}"]
            versions.setdefault(version, []).append(f"{name};")
    script = (f"{version} {{ global: {' '.join(names)} }};" for version, names in versions.items())
    for suffix, text in ((".s", source), (".map", script)):
        with open(stub + suffix, "w") as file:
            file.write("\n".join([*text, ""]))
    folder, name = os.path.split(stub)
    options = [f"-Wl,-soname,{LIBSTDCXX},--version-script={name}.map,-z,noexecstack", "-o", name]
    command = [*toolchain.cxx, "-shared", "-nostdlib", f"{name}.s", *options]
    run_tool(toolchain, command, folder, "link against an old libstdc++")
