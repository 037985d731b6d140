"""Sizes and digests, and their comparison with a pin."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from extdeps.errors import FetchError
from extdeps.fetch.open_file import OpenFile
from extdeps.fetch.pins import ExpectedFile, MismatchError, SourceError, describe_file

_WORTH_A_THREAD = 1 << 20
_SLICE = 32 << 20  # Ctrl-C waits for one slice
_WEB_PAGE = re.compile(
    rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?"
    rb"(<!doctype html|<!--|<(html|head|body|meta|script)[\s>])",
    re.I,
)


class Measurement(NamedTuple):
    size: int
    md5: str
    sha256: str

    def matches(self, pin: ExpectedFile) -> bool:
        return (
            pin.size in (None, self.size)
            and pin.md5 in ("", self.md5)
            and pin.sha256 in ("", self.sha256)
        )


class Hasher:
    """The digests of a file that may still be growing."""

    def __init__(self, handle: OpenFile, with_md5: bool = True) -> None:
        self.handle = handle
        self.size = 0
        self._sha256 = hashlib.sha256()
        self._md5 = hashlib.md5(usedforsecurity=False) if with_md5 else None

    def step(self) -> bool:
        """Hashes one more slice, if the file has one."""
        end = min(self.handle.size(), self.size + _SLICE)
        if end <= self.size:
            return False
        self._add(self.size, end)
        return True

    def catch_up(self) -> Measurement:
        while self.step():
            pass
        md5 = self._md5.hexdigest() if self._md5 else ""
        return Measurement(self.size, md5, self._sha256.hexdigest())

    def check(self, pin: ExpectedFile) -> None:
        """With no digest to go by, only a web page is refused."""
        actual, start = self.catch_up(), self.handle.read(0, 1024)
        if not actual.matches(pin) or (not pin.digest and is_web_page(start)):
            raise mismatch(pin, actual, start)

    def _add(self, start: int, end: int) -> None:
        def feed(digest: "hashlib._Hash") -> None:
            for chunk in self.handle.chunks(start, end):
                digest.update(chunk)

        if self._md5 and end - start >= _WORTH_A_THREAD:
            with ThreadPoolExecutor(1, "extdeps-fetch") as beside:
                md5_done = beside.submit(feed, self._md5)
                feed(self._sha256)
                md5_done.result()
        else:
            for digest in filter(None, (self._md5, self._sha256)):
                feed(digest)
        self.size = end


def check_file(handle: OpenFile, pin: ExpectedFile) -> None:
    Hasher(handle, with_md5=bool(pin.md5)).check(pin)


def measure(path: str) -> Measurement:
    """What a recipe pins of the file at `path`."""
    try:
        with OpenFile(path) as handle:
            return Hasher(handle).catch_up()
    except SourceError as error:
        raise FetchError(f"cannot measure {path}: {error}", "Check the path.") from None


def measure_bytes(data: bytes) -> Measurement:
    md5 = hashlib.md5(data, usedforsecurity=False)
    return Measurement(len(data), md5.hexdigest(), hashlib.sha256(data).hexdigest())


def is_web_page(start: bytes) -> bool:
    return bool(_WEB_PAGE.match(start[:1024]))


def mismatch(pin: ExpectedFile, actual: Measurement, start: bytes) -> MismatchError:
    """Says how a file that begins with `start` differs from the pinned one."""
    hint = ""
    if is_web_page(start):
        cause = "this is HTML, not an archive"
        hint = "A login page, a proxy or an error page may stand in the file's place."
    elif start.startswith(b"version https://git-lfs"):
        cause = "this is a Git LFS pointer, not the file"
    elif pin.size is not None and actual.size < pin.size:
        cause = f"it has only {actual.size} of {pin.size} bytes"
    elif pin.size is not None and actual.size > pin.size:
        cause = "it is longer than the pinned size"
    else:
        cause = "its digest is wrong"
    expected = f"\nexpected {pin.describe()}" if pin.digest else ""
    return MismatchError(f"{cause}{expected}\nactual   {describe_file(*actual)}", hint)
