"""When an installed library must pass its smoke test again."""

import os
from typing import Literal

from extdeps.library.model import Library
from extdeps.recipe.catalogue import RecipeFile
from extdeps.store.digests import digest_file, stamp_of
from extdeps.toolchain.tools import Toolchain

Retest = Literal["rerun", "rebuild"]


def retest_due(library: Library, file: RecipeFile, toolchain: Toolchain) -> Retest | None:
    receipt = library.receipt
    stamps = [(stamp_of(path), recorded) for path, recorded in receipt.stamps.items()]
    if not toolchain.can_build:
        # An image's layers keep only sizes and times, and a result could not be noted here.
        changed = any(now.split()[:2] != then.split()[:2] for now, then in stamps)
        return "rerun" if changed else None
    record = receipt.smoke
    if record is None or record.source_sha256 != digest_file(file.smoke_source):
        return "rebuild"
    has_needs = all(os.path.isdir(os.path.join(toolchain.store.libraries, n)) for n in record.needs)
    return "rebuild" if not has_needs or any(now != then for now, then in stamps) else None
