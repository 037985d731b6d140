"""The smoke test: a real program, built with the flags that we export, and run."""

import os
import re
import tempfile
from collections.abc import Sequence
from itertools import product

from extdeps import events, tasks
from extdeps.build.builder import Builder, Job, Unit
from extdeps.build.cache import Build, BuildTarget
from extdeps.build.compiler import Excerpt, RejectedError
from extdeps.build.flags import RunPathBase, compile_flags, link_flags, run_path_flags
from extdeps.build.toolchain import INCLUDE, Nvcc, Toolchain
from extdeps.errors import CompileError, SmokeTestError
from extdeps.installing.opening import smoke_timeout
from extdeps.loading.library import Library, flags_of, nvcc_among, with_needs
from extdeps.loading.loadable import why_unbound
from extdeps.platform.elf import SharedObject
from extdeps.platform.portable_elf import restore_program
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.spec import GXX
from extdeps.resolving.status import smoke_digest
from extdeps.settings import Settings
from extdeps.store.files import is_inside
from extdeps.store.receipt import SMOKE_PROGRAM, SmokeRecord, SmokeResult

NO_GPU_STATUS = 77
_LACKS_ANOTHER = "No such file|file not found|undefined reference|undefined symbol"
_TRY_ANOTHER = (
    "That copy does not work on this machine. Try another version or `--source`; "
    "`extdeps doctor` shows the choices."
)


def build_and_run(
    library: Library,
    file: RecipeFile,
    toolchain: Toolchain,
    nvcc: Nvcc | None,
    prebuilt: Build | None = None,
) -> SmokeRecord:
    """Tests `library`, and leaves the program in its entry so that it can be run again."""
    store = toolchain.store
    if library.name == GXX.name:
        toolchain = toolchain.with_fetched(library.root)
    with events.task(f"Smoke-testing {library.name} {library.version}"), store.staging() as folder:
        # A published entry may be replaced meanwhile, and keeps its program until this one passes.
        is_published = os.path.dirname(library.entry) in store.library_buckets
        base = RunPathBase(folder if is_published else library.entry, store.root)
        try:
            if prebuilt:
                restore_program(prebuilt.path, os.path.join(folder, SMOKE_PROGRAM))
            else:
                builder = Builder(toolchain, folder, nvcc_among([library]) or nvcc)
                _build(builder, library, file, link_flags(flags_of([library]), base))
        except CompileError as error:
            raise SmokeTestError(
                f"{_subject(library)} failed its smoke test: {error.message}", error.hint
            ) from None
        os.replace(
            os.path.join(folder, SMOKE_PROGRAM), trial := os.path.join(base.folder, SMOKE_PROGRAM)
        )
        result, note = run(library, file.recipe.smoke.gpu, toolchain.settings, trial, folder)
        # The linker has left this to the loader, and a run binds only the functions that it calls.
        is_checked = file.recipe.is_generated  # all its libraries have been opened
        if not is_checked and (problem := why_unbound(base.folder, toolchain.settings)):
            raise SmokeTestError(
                f"{_subject(library)} failed its smoke test: {problem}", _TRY_ANOTHER
            )
        if is_published:
            os.replace(trial, os.path.join(library.entry, SMOKE_PROGRAM))
    needs = tuple(need.identity for need in with_needs(library.needs))
    return SmokeRecord(result, smoke_digest(file), needs, note, file.recipe.smoke.gpu)


def smoke_target(
    name: str, needs: Sequence[Library], file: RecipeFile, toolchain: Toolchain
) -> BuildTarget:
    """The program for the entry of that name, as a base store has it."""
    inputs = {"library": name, "source": smoke_digest(file)}
    inputs |= {f"its {need.name}": need.identity for need in with_needs(needs)}
    description = f"the smoke test of {file.name}"
    return BuildTarget(toolchain, "smoke", description, inputs, {"recipe": file.folder})


def smoke_job(library: Library, file: RecipeFile) -> Job:
    """It runs in a staging folder or in the entry, which are equally deep in any store."""

    def link(builder: Builder, objects: list[str]) -> str:
        linked, store = flags_of([library]), builder.toolchain.store
        folders = (folder for usage in linked for folder in usage.lib_dirs)
        paths = [
            os.path.relpath(folder, library.entry)
            if is_inside(folder, library.entry)
            else f"../../{store.name_of(folder)}"
            for folder in folders
        ]
        own = [word for path in paths for word in run_path_flags(f"$ORIGIN/{path}")]
        _build(builder, library, file, [*own, *link_flags(linked)])
        return SMOKE_PROGRAM

    return Job([], link, uses=[item.entry for item in with_needs([library])])


def _build(builder: Builder, library: Library, file: RecipeFile, linking: Sequence[str]) -> None:
    flags = [*compile_flags(flags_of([library])), "-idirafter", INCLUDE]
    if file.recipe.is_generated:
        return _build_generated(builder, library, flags, linking)
    unit = Unit(source := file.smoke_source, flags, source, cuda=source.endswith(".cu"))
    builder.link(builder.compile([unit]), SMOKE_PROGRAM, linking)


def _build_generated(
    builder: Builder, library: Library, flags: Sequence[str], linking: Sequence[str]
) -> None:
    """A program with the first of its headers that builds by itself."""
    files = zip(library.load_order, library.receipt.libraries, strict=True)
    linked = [path for path, file in files if file.linked and file.name][::-1]

    def build(headers: Sequence[str], is_c: bool) -> None:
        text = program_text(headers, linked, is_c)
        unit = Unit("".join(headers) or "its program", flags, text=text, is_c=is_c)
        builder.link(builder.compile([unit]), SMOKE_PROGRAM, linking)

    rejections = []
    for header, is_c in product(library.headers, (False, True)):  # not all of C is C++
        try:
            return build([header], is_c)
        except RejectedError as rejection:
            rejections.append(rejection)
    # A header may need another library, which the package does not depend on.
    if rejections and not re.search(_LACKS_ANOTHER, rejections[0].message):
        raise rejections[0]
    build([], False)
    if rejections:
        lines = rejections[0].message.splitlines()
        lacking = next(line for line in lines if re.search(_LACKS_ANOTHER, line))
        problem = lacking.rpartition("error: ")[2].strip()
        events.warn(f"No header of {library.name} builds by itself: {problem}")


def program_text(headers: Sequence[str], libraries: Sequence[str], is_c: bool = False) -> str:
    """A smoke test that includes the headers, and links to a function of the first library."""
    # Some, such as jpeglib.h, expect the standard ones to come first.
    lines = [f"#include <{header}>" for header in ("stdint.h", "stdio.h", *headers)]
    exported = (name for path in libraries[:1] for name in SharedObject(path).functions())
    function = next(filter(str.isidentifier, exported), "")
    if not function:
        return "\n".join([*lines, "", "int main() { return 0; }", ""])
    linkage = "" if is_c else 'extern "C" '
    lines += [
        "",
        "// One of the library's functions, which the linker and the loader must find.",
        f'{linkage}void from_the_library() __asm__("{function}");',
        "",
        "int main() {",
        "    void (*volatile address)() = from_the_library;",
        "    return address ? 0 : 1;",
        "}",
    ]
    return "\n".join([*lines, ""])


def run(
    library: Library,
    wants_gpu: bool,
    settings: Settings,
    program: str = "",
    scratch: str | None = None,
) -> tuple[SmokeResult, str]:
    """Runs the program in the library's entry. With `built` comes the reason that it gave.

    It runs in a new folder within `scratch`, or else within the system's temporary one.
    """
    program = program or os.path.join(library.entry, SMOKE_PROGRAM)
    excerpt = Excerpt()
    limit = smoke_timeout(settings)
    environ = dict(settings.environ)
    if homes := [os.path.dirname(path) for path in library.programs]:
        environ["PATH"] = os.pathsep.join([*homes, environ.get("PATH", os.defpath)])
    try:
        with tempfile.TemporaryDirectory(
            prefix="extdeps-smoke-", dir=scratch, ignore_cleanup_errors=True
        ) as cwd:
            ended = tasks.run(
                [program], environ=environ, cwd=cwd, timeout=limit, on_line=excerpt.add
            )
    except OSError as error:
        if scratch and error.filename != program:
            raise  # the store's fault, and not the library's
        cause, hint = str(error), f"Run `extdeps install --force {library.name}`."
        if error.filename != program:
            hint = "Set TMPDIR to a folder that you can write to."
        elif os.statvfs(library.entry).f_flag & os.ST_NOEXEC:
            cause = "the store's file system is mounted noexec"
            hint = "Set EXTDEPS_HOME to a folder on another."
        raise SmokeTestError(
            f"cannot start the smoke test of {_subject(library)}: {cause}", hint
        ) from None
    if ended.status == 0:
        return "ran", ""
    if ended.status == NO_GPU_STATUS and wants_gpu:
        return "built", ended.output.strip().rpartition("\n")[2]
    raise SmokeTestError(
        f"{_subject(library)} failed its smoke test: the program {ended.describe()}\n"
        f"{excerpt}".rstrip(),
        "If it needs longer, raise EXTDEPS_SMOKE_TIMEOUT (seconds)."
        if ended.timed_out
        else _TRY_ANOTHER,
    )


def _subject(library: Library) -> str:
    where = "" if library.origin == "download" else f" in {library.root}"
    return f"{library.name} {library.version}{where}"
