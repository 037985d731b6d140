"""Response files: a compiler reads `@file` itself, so no build system can misread what is in it."""

import os
import re
from collections.abc import Sequence

from extdeps.store.digests import digest_key


class Responses:
    """Collects the response files of the export that will lie in `folder`."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.files: dict[str, str] = {}

    def stand_in(self, flags: Sequence[str]) -> str:
        name = f"lib/flags/{digest_key(list(flags))}.rsp"
        self.files[name] = "".join(f"{quoted(flag)}\n" for flag in flags)
        return f"@{os.path.join(self.folder, name)}"


def quoted(word: str) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'
