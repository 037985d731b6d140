"""The digest of every file of a download, kept so that it can be verified later."""

import json
import os
import re
from collections.abc import Sequence
from functools import partial

from extdeps import tasks
from extdeps.store.digests import digest_file
from extdeps.store.files import files_under
from extdeps.store.receipt import TREE

DIGESTS_FILE = "files.json"

_HASHING_THREADS, _LARGE = 3, 1 << 18
_CODE = re.compile(r"(s?bin|include)/.*|.*~.*|.*\.(a|so[.\d]*|h|hpp|py|pth|pc|cmake)", re.DOTALL)


def write_digests(entry: str, changed: Sequence[str] | None = None) -> None:
    """`entry` is still in staging. With `changed`, the other files keep the digests they have."""
    if changed is None:
        digests = _take(entry)
    else:
        digests = read_digests(entry)
        digests |= {name: digest_or_target(f"{entry}/{TREE}/{name}") for name in changed}
        os.unlink(os.path.join(entry, DIGESTS_FILE))  # it may be a link
    with open(os.path.join(entry, DIGESTS_FILE), "w", encoding="ascii") as file:
        json.dump(digests, file, indent=0)  # in pieces, since it can be long


def read_digests(entry: str) -> dict[str, str]:
    with open(os.path.join(entry, DIGESTS_FILE), "rb") as file:
        return dict(json.load(file))


def digest_or_target(path: str) -> str:
    return f"-> {os.readlink(path)}" if os.path.islink(path) else digest_file(path)


def intact_files(entry: str, names: Sequence[str]) -> list[str]:
    recorded, paths = read_digests(entry), {name: f"{entry}/{TREE}/{name}" for name in names}
    present = (name for name, path in paths.items() if os.path.lexists(path))
    return [name for name in present if digest_or_target(paths[name]) == recorded.get(name)]


def changed_files(entry: str) -> list[str]:
    """One line for each file that is not as it was installed, but for what ordinary use writes."""
    try:
        recorded, present = read_digests(entry), _take(entry)
    except (OSError, ValueError, TypeError) as error:
        return [f"the files of {entry} cannot be checked: {error}"]
    lines = []
    for name in sorted({*recorded, *present}):
        is_state = name not in recorded or name.startswith("var/") or name.endswith(".pyc")
        if recorded.get(name) != present.get(name) and (not is_state or is_code(name)):
            change = "changed" if name in recorded else "was added"
            lines.append(f"{entry}/{TREE}/{name} {change if name in present else 'is missing'}")
    return lines


def is_code(name: str) -> bool:
    """Whether a compiler, the loader or a shell would take it, so that it is no cache."""
    return not name.startswith("var/") and bool(_CODE.fullmatch(name))


def _take(entry: str) -> dict[str, str]:
    root = os.path.join(entry, TREE)
    found = dict.fromkeys(sorted(path[len(root) + 1 :] for path in files_under(root)), "")

    def describe(names: list[str]) -> None:
        for name in names:
            found[name] = digest_or_target(f"{root}/{name}")

    # Threads pay only for large files. Over small ones they would only take turns at the GIL.
    sizes = {name: os.lstat(f"{root}/{name}").st_size for name in found}
    large = sorted((name for name in found if sizes[name] >= _LARGE), key=sizes.__getitem__)
    shares = [large[at::_HASHING_THREADS] for at in range(_HASHING_THREADS)]
    shares.append([name for name in found if sizes[name] < _LARGE])
    tasks.run_all([partial(describe, names) for names in shares])
    return found
