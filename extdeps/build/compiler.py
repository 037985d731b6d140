"""Running a compiler, and making sense of what it says."""

import os
import re
import shlex
import shutil
import signal
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import NamedTuple
from weakref import WeakKeyDictionary

from extdeps import events, tasks
from extdeps.build.toolchain import Toolchain
from extdeps.credentials import scrub_urls
from extdeps.errors import CompileError, Error, StoreError, ToolchainError
from extdeps.platform.machine import job_count, which
from extdeps.settings import Settings
from extdeps.store.files import remove_tree, unique_name

WORKING_COMPILER_HINT = "Set CXX to a working g++ or clang++."

_DEFAULT_TIMEOUT_SECONDS = 30 * 60
_LINKERS_OWN_DIRS = ("/usr/local/lib64", "/usr/local/lib")
_SHOWN_LINES = 25
_LINES_BEFORE_ERROR = 8
_SHOWN_COLUMNS = 400
_ERROR_LINE = re.compile(r"\b(error|fatal)\b ?[:#]|undefined reference|cannot find|multiple def")
_KILLED = re.compile(
    r"Killed signal terminated|internal compiler error: Killed|died due to signal 9"
)
_WIDE_TEXT = re.compile(r"null character\S* ignored|UTF-(16|32) .* byte order mark")
_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded")
_FAILING_DISK = re.compile(r".*: (Read-only file system|Stale file handle|Input/output error)$")


class CompilerFacts(NamedTuple):
    version: str
    is_clang: bool
    programs: tuple[str, ...]
    """The files that do the work, behind any wrapper."""
    system_dirs: tuple[str, ...]
    library_dirs: tuple[str, ...]
    """Where the linker looks after the -L folders."""


class RejectedError(CompileError):
    """The compiler ran to its end, and refused the source."""

    log_folder = ""
    output = ""
    """What it printed. The copy in `log_folder` is for people, and gc may take it at any time."""


_probed: WeakKeyDictionary[Settings, dict[tuple[str, ...], CompilerFacts]] = WeakKeyDictionary()


def run_tool(
    toolchain: Toolchain,
    command: Sequence[str],
    folder: str,
    work: str,
    aliases: Mapping[str, str] | None = None,
    is_quick: bool = False,
    variables: Mapping[str, str] | None = None,
) -> str:
    """Runs a compiler or a build step in `folder`, and returns what it printed.

    `work` completes "cannot ..."; `aliases` maps the paths that the tool saw to the user's.
    A quick run does not queue behind compilers.
    """
    settings = toolchain.settings
    limit = settings.number("EXTDEPS_COMPILE_TIMEOUT", _DEFAULT_TIMEOUT_SECONDS)
    # Errors are found by their English words. TMPDIR keeps a killed compiler's files in staging.
    # nvcc and gcc's -flto hand it to a shell, so it is relative if it would need quotes there.
    temporary = folder if shlex.quote(folder) == folder else "."
    environ = {**settings.environ, "LC_ALL": "C", "LANGUAGE": "C", "TMPDIR": temporary}
    environ.update(variables or {})
    events.detail(f"Running {shlex.join(command)}")
    excerpt = Excerpt()
    try:
        with nullcontext() if is_quick else tasks.thread_limit("compilers", job_count(settings)):
            result = tasks.run(
                command, environ=environ, cwd=folder, timeout=limit, on_line=excerpt.add
            )
    except OSError as error:
        raise ToolchainError(
            f"cannot {work}: {command[0]} does not start: {error.strerror}",
            "Install it, or correct the setting or recipe that names it.",
        ) from None
    output = result.output
    if result.status == 0:
        return output
    shown = str(excerpt)
    for alias, path in (aliases or {}).items():
        output, shown = output.replace(alias, path), shown.replace(alias, path)
    tool = f"cannot {work}: {os.path.basename(command[0])}"
    if result.timed_out:
        raise ToolchainError(
            f"{tool} ran past the limit of {limit} s, and was stopped",
            "If it needs longer, raise EXTDEPS_COMPILE_TIMEOUT (seconds).",
        )
    if result.status in (-signal.SIGKILL, 128 + signal.SIGKILL) or _KILLED.search(output):
        raise ToolchainError(
            f"{tool} was killed, most likely for lack of memory",
            "Set MAX_JOBS=1, or give this process more memory.",
        )
    if full := _FULL_DISK.search(output):
        raise StoreError(
            f"{tool} cannot write in the store {toolchain.store.root}: {full[0]}",
            "Free space there, or set EXTDEPS_HOME to another folder.",
        )
    if failing := next(filter(_FAILING_DISK.match, shown.splitlines()), ""):
        raise StoreError(
            f"{tool} met a failing file system, in or near {toolchain.store.root}: {failing}",
            "Try again, or set EXTDEPS_HOME to another folder.",
        )
    kept = os.path.join(toolchain.store.logs, unique_name())
    is_scratch = os.path.dirname(folder) == toolchain.store.staging_area
    hint = _keep_log(command, folder, output, kept, is_scratch)
    if _WIDE_TEXT.search(output):
        hint = f"If a source or header is in UTF-16, save it as UTF-8. {hint}"
    rejection = RejectedError(f"{tool} {result.describe()}:\n{shown}", hint)
    rejection.log_folder, rejection.output = kept, output
    raise rejection


class Excerpt:
    """The first real error with the lines around it, or else the end, of what may be megabytes."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_SHOWN_LINES)
        self._has_error = False

    def add(self, line: str) -> None:
        if not self._has_error and _ERROR_LINE.search(line):
            self._has_error = True
            while len(self._lines) > _LINES_BEFORE_ERROR:
                self._lines.popleft()
        if not self._has_error or len(self._lines) < _SHOWN_LINES:
            self._lines.append(line[:_SHOWN_COLUMNS])

    def __str__(self) -> str:
        return "\n".join(self._lines).strip()


def _keep_log(command: Sequence[str], folder: str, output: str, kept: str, is_scratch: bool) -> str:
    """Saves the output and the generated sources, and says how to use them."""
    with suppress(OSError):
        os.makedirs(kept)
        for name in os.listdir(folder) if is_scratch else ():
            if name.startswith(("unit-", "link-")) or name.endswith(".h"):
                with suppress(FileNotFoundError):  # other compilers are at work in the folder
                    shutil.copy(f"{folder}/{name}", kept, follow_symlinks=False)
        with open(os.path.join(kept, "output.log"), "w", encoding="utf-8") as log:
            log.write(scrub_urls(output))  # a build step may print its environment
        with open(os.path.join(kept, "rerun.sh"), "w", errors="surrogateescape") as script:
            place = '"$(dirname "$0")"' if is_scratch else shlex.quote(folder)
            script.write(f"cd {place} && {shlex.join(command)}\n")
        rerun = shlex.join(["sh", os.path.join(kept, "rerun.sh")])
        return f"The output is in {kept}/output.log. To run it again: {rerun}"
    return f"The command was: {shlex.join(command)}"


def keep_for_rerun(error: Error, staged: str, kept: str) -> None:
    """Moves a staging folder to `kept`, if the command that caused `error` needs it."""
    rejection = error if isinstance(error, RejectedError) else error.__context__
    if not isinstance(rejection, RejectedError):
        return
    # Only the last two names differ, and a shell's quoting leaves those as they are.
    old, new = ("/".join(path.split("/")[-2:]) for path in (staged, kept))
    with suppress(OSError), open(os.path.join(rejection.log_folder, "rerun.sh"), "r+b") as script:
        command = script.read()
        if os.fsencode(old) in command:
            remove_tree(kept)
            os.rename(staged, kept)
            error.message = error.message.replace(old, new)
            error.args = error.message, error.hint
            script.seek(0)
            script.write(command.replace(os.fsencode(old), os.fsencode(new)))
            script.truncate()


def probe(toolchain: Toolchain, folder: str) -> CompilerFacts:
    """Asks the C++ compiler what it is and where it looks, once for each command or API call."""
    # One call can meet two: a fetched compiler is tested in staging, and then used from its entry.
    known = _probed.setdefault(toolchain.settings, {})
    if toolchain.cxx not in known:
        known[toolchain.cxx] = _probe(toolchain, folder)
    return known[toolchain.cxx]


def _probe(toolchain: Toolchain, folder: str) -> CompilerFacts:
    command = [*toolchain.cxx, "-E", "-v", "-x", "c++", os.devnull]
    try:
        output = run_tool(toolchain, command, folder, "use the C++ compiler", is_quick=True)
    except RejectedError as error:
        raise ToolchainError(error.message, WORKING_COMPILER_HINT) from None
    if not output.strip():
        raise ToolchainError(
            f"{shlex.join(toolchain.cxx)} is not a C++ compiler: it prints nothing for -v",
            WORKING_COMPILER_HINT,
        )
    version = re.search(r"^.*\b(?:gcc|clang) version \S+", output, re.MULTILINE)
    front_ends = re.findall(r'^ "?(/[^"\n]*?(?:cc1plus|clang[^/"\s]*))"? -', output, re.MULTILINE)
    linker_path = "".join(re.findall(r"^LIBRARY_PATH=(.*)", output, re.MULTILINE)[:1]).split(":")
    workers = (which(name, toolchain.settings) for name in (*toolchain.cxx, "as", "ld"))
    return CompilerFacts(
        version=version[0] if version else "unknown",
        is_clang="clang version" in output,
        programs=tuple(os.path.realpath(path) for path in (*workers, *front_ends) if path),
        system_dirs=tuple(  # an empty item of CPATH is the compiler's current folder, and not ours
            os.path.realpath(os.path.join(folder, path)) for path in _search_list(output)
        ),
        library_dirs=(*map(os.path.realpath, filter(None, linker_path)), *_LINKERS_OWN_DIRS),
    )


def include_path(toolchain: Toolchain, flags: Sequence[str], folder: str) -> list[str]:
    """Where the compiler looks for headers under these flags, with missing and repeated folders."""
    command = [*toolchain.cxx, *flags, "-E", "-v", "-o", os.devnull, os.devnull]
    environ = {**toolchain.settings.environ, "LC_ALL": "C", "LANGUAGE": "C"}
    limit = toolchain.settings.number("EXTDEPS_COMPILE_TIMEOUT", _DEFAULT_TIMEOUT_SECONDS)
    # Its status does not count: the compile itself says what is wrong with the flags.
    output = tasks.run(command, environ=environ, cwd=folder, timeout=limit).output
    left_out = re.findall(r'^ignoring \w+ directory "(.*)"$', output, re.MULTILINE)
    return [*_search_list(output), *left_out]


def _search_list(output: str) -> list[str]:
    listed = output.partition("search starts here:")[2].partition("End of search list")[0]
    return [line[1:] for line in listed.split("\n") if line.startswith(" ")]


def read_depfile(path: str) -> list[str]:
    """The prerequisites in a makefile rule that a compiler wrote."""
    with open(path, "rb") as file:
        rule = os.fsdecode(file.read()).replace(" \\\n", " ").partition(":")[2].removesuffix("\n")
    # Backslashes are doubled only before a blank, and one more makes the blank part of the name.
    rule = re.sub(r"(\\*)([ \t])", _unescape_blank, rule)
    return [name.replace("\\#", "#").replace("$$", "$") for name in rule.split("\0") if name]


def _unescape_blank(match: re.Match[str]) -> str:
    backslashes, is_escaped = divmod(len(match[1]), 2)
    return "\\" * backslashes + (match[2] if is_escaped else "\0")
