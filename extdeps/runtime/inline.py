"""Inline code that is ready to call. Each gradient source is a snippet of its own."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, starmap
from typing import Any, NamedTuple

from extdeps import records
from extdeps.build.anchoring import depend_on_files
from extdeps.build.cache import Build, Roots, searched_in_vain, why_shadowed
from extdeps.build.flags import links_files
from extdeps.build.toolchain import STEERING
from extdeps.cxx.sources import OpSources, read_source_text
from extdeps.errors import CompileError, OpError
from extdeps.forks import cached_property
from extdeps.loading.options import Options, project_beside, read_lock_text
from extdeps.loading.warm_call import change_times, variables
from extdeps.ops.building import OpBuilder
from extdeps.ops.implied import Built
from extdeps.ops.snapshot import header_paths
from extdeps.ops.targets import DeviceName, Snippet
from extdeps.recipe.spec import Spec
from extdeps.runtime.calls import ARRAY, ON_ZEROS, Dispatcher, GradientOf, OpCall
from extdeps.runtime.descriptions import CUDA, CallDescription, Device
from extdeps.runtime.functions import load_libraries, publish
from extdeps.runtime.provider import OpProvider, kernel_key_of, load_builds
from extdeps.session import Session
from extdeps.settings import Settings, added_bases
from extdeps.store.digests import Fingerprint, digest_key, fingerprint, is_unchanged
from extdeps.store.layout import Store

_OWN_INCLUDE = re.compile(r'include\s*("|</)|\.incbin')
_ANY_INCLUDE = re.compile(r'include\s*["<]|\.incbin')

_revisions = count(1)


class Program(NamedTuple):
    snippets: Mapping[DeviceName, Snippet]
    needs: tuple[Spec, ...]
    lock: str | None = None
    offline: bool = False
    variables: Mapping[str, str] = {}
    """COMPILER_VARIABLES at its first call. Its later kernels and its gradients keep them."""
    revision: int = 0
    """Tells it from the same program with other headers, libraries, variables or options."""
    files: dict[str, Fingerprint] | None = None
    """The user's files that its kernels and their gradients' have read, if they can read any."""
    libraries: list[str] | None = None
    """The entries that `needs` stood for when its last kernel was found."""
    kernels: list[Build] | None = None
    folders: list[str] | None = None
    """The user's folders in which a new file could hide one of `files`."""

    def session(self) -> Session:
        options = Options(offline=self.offline, lock=read_lock_text(self.lock))
        return Session(options, **self.variables)

    @property
    def name(self) -> str:
        """It stands in a kernel's key, and so in descriptors. A lock may choose other libraries."""
        snippets = {
            device: records.key_of(snippet, released=5) for device, snippet in self.snippets.items()
        }
        needs = [records.key_of(spec, released=3) for spec in self.needs]
        return digest_key([snippets, needs, *filter(None, (self.lock, self.revision))])


_programs: dict[str, Program] = {}
"""By the name that stands for each in a kernel's key."""


_global_kernels: dict[str, tuple[bool, Build]] = {}
"""Those with GLOBAL_VAR, by path, and whether each was only compiled and not called."""


class _SnippetProvider(OpProvider):
    def build_kernel(self, call: CallDescription, is_called: bool = True) -> Built:
        key = kernel_key_of(call)
        program = _programs[key.pairs["snippet"]]
        snippet = program.snippets[key.device]
        builder = OpBuilder(self.session(**program.variables))
        project = builder.project(OpSources((), snippet.flags), program.needs)
        if program.libraries is not None:
            program.libraries[:] = [library.entry for library in project.libraries]
        project = builder.for_device(project, key)
        load_libraries(project.libraries)
        project, kernel = builder.kernel(project, self.op_library, key, snippet, self._earlier())
        _note_files(program, kernel)
        if self.recorder:
            self.recorder.call(project, [], call, key, snippet)
        is_global = any(flag.partition("=")[0] == "-DGLOBAL_VAR" for flag in snippet.flags)
        if is_global and (is_called or kernel.path not in _global_kernels):
            _global_kernels[kernel.path] = not is_called, kernel
        return project, kernel

    def _earlier(self) -> list[Build]:
        """In the order in which they are searched: those that were called, and the latest first."""
        latest_first = list(_global_kernels.values())[::-1]
        kernels = (kernel for _, kernel in sorted(latest_first, key=lambda pair: pair[0]))
        return [
            kernel
            for kernel in kernels
            if kernel.manifest.key["op library"] == self.op_library.identity
        ]


def _note_files(program: Program, kernel: Build) -> None:
    if program.files is None or program.kernels is None or program.folders is None:
        return
    # A manifest counts those on CPATH among the compiler's own.
    named = _header_folders(program)
    folders = tuple(os.path.join(folder, "") for folder in (*named, *map(os.path.realpath, named)))
    searched = (path for path in kernel.manifest.toolchain if path.startswith(folders))
    for path in (*kernel.manifest.users_files, *searched):
        # Not the manifest's, which never holds for a file whose clock is ahead of ours.
        with suppress(OSError):
            if not is_unchanged(path, program.files.setdefault(path, fingerprint(path))):
                raise CompileError(
                    f"cannot compile a kernel of inline code: {path} has changed since the call",
                    "Run the forward pass again, or trace the graph again.",
                )
    program.kernels.append(kernel)
    # An include in quotes looks beside its own file, and any may name a subfolder or `..`.
    paths = (*program.files, *kernel.manifest.absent_inputs)
    prefixes = (*folders, *(os.path.join(os.path.dirname(path), "") for path in paths))
    for folder in {*(searched_in_vain(kernel) or ())} - {*program.folders}:
        if f"{folder}/".startswith(prefixes):
            program.folders.append(folder)


Gradients = tuple[tuple[str, ...], tuple[str, ...]]
"""The gradient sources for the CPU, and those for CUDA."""


class InlineDispatcher(Dispatcher):
    """The op that runs snippets, for one program."""

    has_op_gradient = False

    def __init__(self, program: Program, gradients: Gradients = ((), ())) -> None:
        name = program.name
        _programs[name] = program
        session = program.session()
        builds = OpBuilder(session).code_op(program.snippets.values())
        op = load_builds(session, builds, None, _SnippetProvider)["code"]
        super().__init__(op.dispatcher.library, "code")
        self._program = program
        self._gradients: dict[DeviceName, Sequence[str]] = {
            "cpu": gradients[0],
            "cuda": gradients[1],
        }
        self._gradient_ops: dict[tuple[int, ...], InlineDispatcher] = {}
        self.key = f"{digest_key([program._replace(revision=0).name, gradients])}/code"
        self.build_key = name
        self.first_arguments = name, "cpu" in program.snippets, "cuda" in program.snippets
        publish(self)

    @cached_property
    def writes_inputs(self) -> bool:
        from extdeps.cxx.writes import assigns_to_an_input

        snippets = self._program.snippets.values()
        return any(assigns_to_an_input(f"{snippet.header}\n{snippet.body}") for snippet in snippets)

    @property
    def dout_position(self) -> int:
        """In a gradient source's inputs, counted from their end."""
        return -len(next(iter(self._program.snippets.values())).extra_inputs)

    def own_arguments(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return (self.first_arguments[0], *arguments[1:])

    def saves_outputs(self, gradient_reads_outputs: bool) -> bool:
        sources = [text for texts in self._gradients.values() for text in texts]
        headers = [snippet.header for snippet in self._program.snippets.values()]
        return bool(sources) and any("pout" in text for text in (*sources, *headers))

    def gradient_call(
        self, call: OpCall, of: GradientOf, arrays: Sequence[Any], device: Device
    ) -> tuple[OpCall, Sequence[Any]] | None:
        from extdeps.runtime.gradients import layout_of

        snippets = self._program.snippets
        if any(snippet.argument != "src" for snippet in snippets.values()):
            raise OpError(
                "the gradient of inline code cannot be differentiated again",
                "Write an op whose grad() calls other ops, or detach the gradient.",
            )
        sources = self._gradients["cuda" if device[0] == CUDA or "cpu" not in snippets else "cpu"]
        if not sources:  # the op says so when it runs, which a traced backward pass may never do
            return super().gradient_call(call, of, arrays[: of.input_count + 1], device)
        if of.input >= len(sources) or not sources[of.input].strip():
            return None
        outputs = arrays[of.input_count + 1 :]
        arrays = [*arrays, outputs[of.output]] if outputs else arrays
        op = self._gradient_op(of.input, len(outputs))
        dtype, shape = layout_of(arrays[of.input])
        arguments = (ARRAY,) * len(arrays), (shape,), (dtype,), *call.arguments[-2:]
        # Zeros, for a source that adds into only some of the elements.
        return OpCall(op, 0, (*op.first_arguments, *arguments), mode=ON_ZEROS), arrays

    def _gradient_op(self, wanted: int, output_count: int) -> "InlineDispatcher":
        if (wanted, output_count) not in self._gradient_ops:
            pouts = [*(f"pout{index}" for index in range(output_count)), "pout"]
            extra, argument = ("dout", *(pouts if output_count else ())), f"grad_src[{wanted}]"
            snippets = {
                device: forward._replace(
                    body=read_source_text(f"code: {device}_{argument}", body),
                    argument=argument,
                    extra_inputs=extra,
                )
                for device, forward in self._program.snippets.items()
                for body in self._gradients[device][wanted : wanted + 1]
            }
            op = InlineDispatcher(self._program._replace(snippets=snippets))
            self._gradient_ops[wanted, output_count] = op
        return self._gradient_ops[wanted, output_count]


def prepare(program: Program, gradients: Gradients) -> Callable[..., Any]:
    """A function of the inputs, the shapes, the dtypes, and the data's names and values."""
    snippets, first = program.snippets.values(), _programs.get(program.name, program)
    if (first.offline, first.variables) != (program.offline, program.variables):
        program = program._replace(revision=next(_revisions))
    include = _ANY_INCLUDE if any(program.variables.values()) else _OWN_INCLUDE
    has_files = any(item.flags or include.search(item.header + item.body) for item in snippets)
    has_files = (
        has_files or depend_on_files(given := _steering_flags(program)) or links_files(given)
    )
    has_libraries = bool(program.needs or program.lock)
    if not (has_files or has_libraries):
        return _function(program, gradients)

    def afresh(program: Program) -> Program:
        folders = _header_folders(program) if has_files else []
        return program._replace(
            files={} if has_files else None, libraries=[], kernels=[], folders=folders
        )

    # With other gradient sources it has the same name, and so the same kernels and files.
    program = _programs.setdefault(program.name, afresh(program))
    function = _function(program, gradients)
    watched: list[str] = []  # until the first call
    seen, seen_folders = object(), None

    def as_of_today(*arguments: Any, **keywords: Any) -> Any:
        nonlocal program, function, watched, seen, seen_folders
        is_stale = program.files and not all(starmap(is_unchanged, list(program.files.items())))
        if program.folders and (times := change_times(program.folders)) != seen_folders:
            is_stale, seen_folders = is_stale or _has_hidden_header(program), times
        if has_libraries and _surroundings(watched) != seen:
            now = _surroundings(watched := _watched_files(program))
            is_stale, seen = is_stale or _has_other_libraries(program), now
        if is_stale:
            program = afresh(program._replace(revision=next(_revisions)))
            function = _function(program, gradients)
        return function(*arguments, **keywords)

    return as_of_today


def _steering_flags(program: Program) -> list[str]:
    settings = Settings(program.variables)
    return [word for name in STEERING for word in settings.words(name)]


def _header_folders(program: Program) -> list[str]:
    settings = Settings(program.variables)
    flags = [*settings.words("CXXFLAGS"), *next(iter(program.snippets.values())).flags]
    return [*header_paths(flags), *settings.paths("CPATH"), *settings.paths("CPLUS_INCLUDE_PATH")]


def _has_hidden_header(program: Program) -> bool:
    """Whether a new file would now be found before one that a kernel has read."""
    return any(why_shadowed(kernel, Roots(Session().store, {})) for kernel in program.kernels or ())


def _watched_files(program: Program) -> list[str]:
    if program.lock:
        return [program.lock, project_beside(program.lock)]
    settings = Settings()
    roots = [settings.home, *settings.paths("EXTDEPS_BASE_STORES"), *added_bases]
    return [Store(root).solutions for root in roots]


def _surroundings(files: Sequence[str]) -> object:
    """Changes with a variable or one of the files. Checking a load record takes too long here."""
    return change_times(files), variables(), len(added_bases)


def _has_other_libraries(program: Program) -> bool:
    """Raises if the lock file is stale."""
    if not (program.libraries or program.lock):
        return False
    entries = [library.entry for library in program.session().libraries(program.needs)]
    return bool(program.libraries) and entries != program.libraries


def _function(program: Program, gradients: Gradients) -> Callable[..., Any]:
    op = InlineDispatcher(program, gradients)
    vars(function := partial(op.function, *op.first_arguments))["op"] = op
    return function
