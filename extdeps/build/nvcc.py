"""Compiling with nvcc.

nvcc passes its arguments through a shell and splits some at commas, so it is given only plain
relative names: links in the staging folder.
"""

import os
import re
import shlex
import threading
from collections.abc import Sequence

from extdeps.build.compiler import CompilerFacts, RejectedError, run_tool
from extdeps.build.flags import INCLUDING, SortedFlags, options, usual_spelling
from extdeps.build.toolchain import Nvcc, Toolchain
from extdeps.cuda import archs
from extdeps.cuda.driver import driver
from extdeps.errors import ToolchainError
from extdeps.platform.machine import job_count

_PROGRAMS = ("bin/nvcc", "bin/ptxas", "bin/cudafe++", "nvvm/bin/cicc")
_RUNTIME_HEADERS = ("cuda_runtime.h", "crt/host_config.h")
_UNDERSTOOD = ("-D", "-U", "-std=", "-O0", "-O1", "-O2", "-O3")
_ARCH_OPTIONS = ("-gencode", "--generate-code", "-arch", "--gpu-architecture")
_HOST_COMPILER_REFUSALS = ("unsupported GNU version", "unsupported clang version", "Host compiler")


class NvccRunner:
    def __init__(self, toolchain: Toolchain, nvcc: Nvcc, folder: str, host: CompilerFacts) -> None:
        root = os.path.dirname(os.path.dirname(nvcc.program))
        self._toolchain, self._folder, self._host, self._nvcc = toolchain, folder, host, nvcc
        self._links: dict[str, str] = {}
        self._lock = threading.Lock()
        self._command = f"{self._link(root)}/bin/{os.path.basename(nvcc.program)}"
        self._host_command = self._host_compiler()
        self.dirs = tuple(os.path.realpath(folder) for folder in nvcc.include_dirs)
        programs = (nvcc.program, *(os.path.join(root, name) for name in _PROGRAMS))
        self.programs = [os.path.realpath(path) for path in programs if os.path.isfile(path)]
        wanted = archs.archs_to_build(toolchain.settings)
        self.archs = self._supported((*wanted, *self._in_place_of_ptx(wanted)))

    def compile(
        self,
        source: str,
        given: SortedFlags,
        outputs: Sequence[str],
        work: str,
        own: Sequence[str] = (),
    ) -> None:
        if os.path.isabs(source):
            source = f"{self._link(os.path.dirname(source))}/{os.path.basename(source)}"
        command = [self._command, "-ccbin", self._host_command, "--expt-relaxed-constexpr"]
        command += ["--extended-lambda", "-Wno-deprecated-gpu-targets"]
        if not any(flag.startswith(_ARCH_OPTIONS) for flag in own):
            command += self._arch_flags()
        for option in self._with_own_headers([*map(usual_spelling, options(given.compile))]):
            command += self._translate(*option)
        command += [*given.nvcc, *own, *outputs, "-x", "cu", source]
        aliases = {f"{link}/": f"{path}/" for path, link in self._links.items()}
        try:
            run_tool(self._toolchain, command, self._folder, work, aliases)
        except RejectedError as error:
            if any(refusal in error.message for refusal in _HOST_COMPILER_REFUSALS):
                raise ToolchainError(
                    f"{self._nvcc.program} does not support the host compiler, "
                    f"{self._host.version}; {error.message}",
                    "Set CXX to a version that it supports, such as CXX=g++-12.",
                ) from None
            raise

    def _with_own_headers(self, given: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
        """Its runtime's headers belong to nvcc. Of any other library, the chosen copy wins."""
        runtimes = [
            option
            for option in given
            if option[0].startswith("-I")
            and any(os.path.exists(f"{option[0][2:]}/{name}") for name in _RUNTIME_HEADERS)
        ]
        own_headers = [(f"-I{folder}",) for folder in self._nvcc.include_dirs]
        return [*(option for option in given if option not in runtimes), *own_headers, *runtimes]

    def _translate(self, flag: str, *value: str) -> list[str]:
        if flag.startswith("-I"):
            return [f"-I{self._link(flag[2:])}"]
        if flag in ("-iquote", "-isystem", "-idirafter"):
            return ["-I" if flag == "-iquote" else "-isystem", self._link(value[0])]
        if flag in INCLUDING:
            path = self._link(value[0]) if os.path.isabs(value[0]) else value[0]
            return [flag, path] if flag == "-include" else ["-Xcompiler", flag + path]
        if value and flag in ("-B", "-Xpreprocessor"):
            return self._translate(flag + value[0] if flag == "-B" else f"-Wp,{value[0]}")
        escaped = flag.replace(",", "\\,")
        return [escaped] if flag.startswith(_UNDERSTOOD) else ["-Xcompiler", escaped]

    def _arch_flags(self) -> list[str]:
        flags = []
        for arch in self.archs:
            name = arch.removesuffix("+PTX")
            codes = f"[sm_{name},compute_{name}]" if arch != name else f"sm_{name}"
            flags.append(f"-gencode=arch=compute_{name},code={codes}")
        if len(self.archs) > 1:
            flags.append(f"--threads={job_count(self._toolchain.settings)}")
        return flags

    def _ask(self, option: str) -> str:
        return run_tool(self._toolchain, [self._command, option], self._folder, "use nvcc")

    def _in_place_of_ptx(self, wanted: Sequence[str]) -> list[str]:
        """A driver runs the machine code of a newer nvcc, but cannot compile its PTX."""
        left = archs.gpus_left_to_ptx(wanted)
        supported = driver().version if left else None
        release = supported and re.search(r"release (\d+)\.(\d+)", self._ask("--version"))
        is_newer = supported and release and (int(release[1]), int(release[2])) > supported
        return left if is_newer else []

    def _supported(self, wanted: tuple[str, ...]) -> tuple[str, ...]:
        listing = self._ask("--list-gpu-code")
        known = sorted(archs.capability(word[3:]) for word in listing.split() if word[:3] == "sm_")
        for arch in wanted:
            if archs.capability(arch) not in known:
                is_old = bool(known) and archs.capability(arch) < known[0]
                raise ToolchainError(
                    f"{self._nvcc.program} cannot build for the GPU architecture sm_{arch}; "
                    f"it knows {';'.join(map(str, known))}",
                    "Set EXTDEPS_CUDA_ARCHS to some of those. "
                    + (
                        "Older GPUs need CUDA 12: set EXTDEPS_CUDA=12 and CUDA_HOME."
                        if is_old
                        else "An older one with +PTX also runs on newer GPUs."
                    ),
                )
        return wanted

    def _host_compiler(self) -> str:
        """A script that stands for our C++ compiler, whose command may be several words."""
        name = "link-to-clang++" if self._host.is_clang else "link-to-g++"
        descriptor = os.open(os.path.join(self._folder, name), os.O_WRONLY | os.O_CREAT, 0o777)
        with open(descriptor, "wb") as script:
            script.write(os.fsencode(f'#!/bin/sh\nexec {shlex.join(self._toolchain.cxx)} "$@"\n'))
        return f"./{name}"

    def _link(self, path: str) -> str:
        with self._lock:
            if path not in self._links:
                self._links[path] = f"link-{len(self._links)}"
                os.symlink(path, os.path.join(self._folder, self._links[path]))
            return self._links[path]
