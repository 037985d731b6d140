"""The one check of whether an entry still holds, and what is due if it does not."""

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

from extdeps import facts
from extdeps.build.toolchain import Toolchain
from extdeps.cuda.driver import capabilities
from extdeps.facts import stamp_of
from extdeps.loading.library import Library, with_needs
from extdeps.loading.options import Options
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.spec import GXX, LIBGOMP
from extdeps.resolving.plan import Candidate
from extdeps.store.digests import digest_file, digest_key, is_same_or_copied
from extdeps.store.files import read_record
from extdeps.store.receipt import TREE, Receipt, files_entry, read_receipt

_SMOKE_TEST_VARIABLES = ("CXXFLAGS", "LDFLAGS", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")

Work = Literal["", "relocate", "rebuild the smoke test", "rerun the smoke test"]


def why_unfit(library: Library, toolchain: Toolchain, options: Options) -> str:
    """Why a whole entry cannot serve here: it must then be built again."""
    receipt = library.receipt
    is_in_base = toolchain.store.is_in_base(library.entry)
    if problem := toolchain.why_not_covered(receipt.cuda_archs, library.libraries, is_in_base):
        return problem
    if is_in_base:
        return "its files have changed since their smoke test" if _is_changed(receipt) else ""
    # An entry of an earlier release may have neither a record nor its sources, and so stays.
    if receipt.built_with is None or not (options.install and toolchain.can_build):
        return ""
    before, now = receipt.built_with, build_conditions(library.needs, toolchain)
    changed = sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
    return f"{changed[0]} has changed since it was built" if changed else ""


def work_due(library: Library, file: RecipeFile, toolchain: Toolchain, options: Options) -> Work:
    """What is to be done before an entry is used. The toolchain is asked last, so that the answer
    seldom depends on it.
    """
    if not options.install:
        return ""
    receipt, store = library.receipt, toolchain.store
    is_ours = not store.is_in_base(library.entry)
    holder = moved_entry(library.entry, receipt)
    if holder and store.is_writable() and not store.is_in_base(holder):
        return "relocate"
    smoke, is_changed = receipt.smoke, _is_changed(receipt)
    is_current = (
        smoke
        and (file.is_saved or smoke.source_sha256 == smoke_digest(file))
        and all(facts.is_folder(store.library(name)) for name in smoke.needs)
    )
    if is_ours and (is_changed or not is_current) and toolchain.can_build:
        return "rebuild the smoke test"
    is_wanted = is_ours and options.fetches_compiler and not is_tool_of_ours(file)
    if smoke is None and is_wanted and toolchain.can_fetch:
        return "rebuild the smoke test"
    lacked_a_gpu = library.smoke == "built" and options.recheck and capabilities()
    is_due = is_changed or lacked_a_gpu or (options.require_gpu and library.smoke != "ran")
    return "rerun the smoke test" if is_due else ""


def _is_changed(receipt: Receipt) -> bool:
    return not all(is_same_or_copied(stamp_of(path), old) for path, old in receipt.stamps.items())


def is_tool_of_ours(file: RecipeFile) -> bool:
    """What a bare machine needs before it can compile is installed without a compiler."""
    return file.name in (GXX.name, LIBGOMP.name)


def moved_entry(entry: str, receipt: Receipt) -> str:
    """The entry with a download's files, if they hold a path that is no longer theirs."""
    if receipt.origin != "download":
        return ""
    holder = files_entry(entry, receipt)
    own = receipt if holder == entry else read_receipt(holder)
    has_moved = own and own.prefixed and own.prefixed.root != os.path.join(holder, TREE)
    return holder if has_moved else ""


def smoke_digest(file: RecipeFile) -> str:
    if file.recipe.is_generated:
        return ""
    facts.note_content(file.smoke_source)
    try:
        return digest_file(file.smoke_source)
    except OSError:
        return ""


def build_conditions(needs: Sequence[Library], toolchain: Toolchain) -> dict[str, str]:
    """What a source build is done again for."""
    size, modified, *_ = stamp_of(toolchain.cxx[0]).split()
    names = ("CC", "CFLAGS", "CXXFLAGS", "LDFLAGS")
    conditions = {
        **toolchain.environment(with_nvcc=False),
        "the compiler's file": f"{size} {int(modified) // 10**9}",
        **{name: toolchain.settings.text(name) for name in names},
        **{f"its {need.name}": need.identity for need in with_needs(needs)},
    }
    return {name: value for name, value in conditions.items() if value}


class Failure(NamedTuple):
    """A found copy failed its smoke test, and is not tested again at each load.

    It counts only while the copy that was taken instead is installed. So it may keep a better copy
    from being tried, but it never leaves the user without the library.
    """

    conditions: str
    reason: str
    instead: str


def failure_path(candidate: Candidate, toolchain: Toolchain) -> str:
    return os.path.join(toolchain.store.logs, f"{os.path.basename(candidate.entry)}.json")


def test_conditions(candidate: Candidate, file: RecipeFile, toolchain: Toolchain) -> str:
    assert candidate.found
    stamps = [stamp_of(path) for path in candidate.found.files]
    variables = [toolchain.settings.text(name) for name in _SMOKE_TEST_VARIABLES]
    return digest_key([stamps, smoke_digest(file), toolchain.environment(False), variables])


def earlier_failure(candidate: Candidate, file: RecipeFile, toolchain: Toolchain) -> str:
    """Why a found copy failed, if nothing that bears on its test has changed since."""
    failure = read_record(Failure, failure_path(candidate, toolchain))
    if (
        failure is None
        or not facts.is_folder(toolchain.store.library(failure.instead))
        or failure.conditions != test_conditions(candidate, file, toolchain)
    ):
        return ""
    return f"{failure.reason} (earlier; `extdeps install {file.name}` tests it again)"
