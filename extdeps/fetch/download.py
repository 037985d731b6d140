"""One URL to one file: the loop that retries, resumes and checks."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from time import sleep

import requests

from extdeps import events, processes
from extdeps.fetch import limits
from extdeps.fetch.checksums import is_web_page, measure_bytes, mismatch, verify
from extdeps.fetch.client import Client, Hiccup
from extdeps.fetch.credentials import without_credentials
from extdeps.fetch.handles import CHUNK, Handle
from extdeps.fetch.partial import Partial
from extdeps.fetch.pins import Mismatch, Miss, Pin, describe, too_long
from extdeps.settings import Settings

_TRIES_WITHOUT_PROGRESS = 5
_TRIES = 100
_FIRST_PAUSE = 0.25
_LONGEST_WAIT = 60
_BAD_RESUMES = 2
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-\d+/(?:(\d{1,18})|\*)")
_GZIP = b"\x1f\x8b"


def download(url: str, pin: Pin, path: str, settings: Settings, shared: str = "") -> None:
    """Leaves the pinned file at `path`, or raises a Miss and leaves what came at `shared`."""
    client = Client(settings)
    with (
        events.task(f"Downloading {pin.file}") as progress,
        Partial.resume(path, shared) as partial,
    ):
        _Download(client, url, pin, partial, progress).run()


class _BadResume(Exception):
    """What we had and what the server then sent do not make the file."""


class _Download:
    def __init__(
        self, client: Client, url: str, pin: Pin, partial: Partial, progress: events.Progress
    ) -> None:
        self._client = client
        self._url = url
        self._pin = pin
        self._partial = partial
        self._progress = progress
        self._total = pin.size
        self._gzipped = False
        # Without a digest, nothing would tell us that two pieces do not belong together.
        self._bad_resumes_left = _BAD_RESUMES if pin.digest else 0

    def run(self) -> None:
        furthest, fruitless, tries = self._partial.size, 0, 0
        while True:
            try:
                return self._try()
            except _BadResume:
                self._partial.discard()
                self._bad_resumes_left -= 1
                furthest = 0
            except Hiccup as hiccup:
                tries += 1
                fruitless = 1 if self._partial.size > furthest else fruitless + 1
                furthest = max(furthest, self._partial.size)
                reason = f"{hiccup}{self._extent()}"
                if hiccup.wait > _LONGEST_WAIT:
                    reason += f"; the server asks for a wait of {hiccup.wait:.0f} s"
                    raise Miss(reason, "Try again later.") from None
                if fruitless == _TRIES_WITHOUT_PROGRESS or tries == _TRIES:
                    raise Miss(f"{reason} (tried {tries} times)", hiccup.hint) from None
                pause = max(hiccup.wait, _FIRST_PAUSE * 2 ** (fruitless - 1))
                events.note(f"{without_credentials(self._url)}: {reason}; again in {pause:.2g} s")
                sleep(pause)

    def _extent(self) -> str:
        total = f" of {self._total}" if self._total else ""
        return f" after {self._partial.size}{total} bytes" if self._partial.size else ""

    def _try(self) -> None:
        processes.checkpoint()
        if not self._bad_resumes_left:
            self._partial.discard()
        start = self._partial.size
        if start != self._pin.size:
            with self._client.get(self._url, start) as response:
                self._receive(response, start)
        try:
            self._check()
        except Mismatch:
            if start:
                raise _BadResume from None
            self._partial.discard()
            raise

    def _receive(self, response: requests.Response, start: int) -> None:
        offset, length = _span(response)
        if offset is None or offset > start:
            raise _BadResume if start else Miss("it sent part of the file when asked for all")
        self._gzipped = "gzip" in response.headers.get("Content-Encoding", "").lower()
        self._total = length or self._pin.size

        body = self._client.body(response)
        # A page or a longer file is turned away before it can replace a good part.
        first = b"" if offset else _take(body, 1)
        if is_web_page(first):
            page = first + _take(body, CHUNK)
            raise mismatch(self._pin, measure_bytes(page), page)
        self._check_length(length or 0, self._gzipped)
        self._partial.truncate(offset)
        try:
            for chunk in chain([first] if first else [], body):
                self._check_length(self._partial.size + len(chunk), self._gzipped)
                self._partial.append(chunk)
                processes.checkpoint()
                self._progress(self._partial.size, self._total)
        except Mismatch:
            if offset:
                raise _BadResume from None
            self._partial.discard()
            raise

        # With no length and no chunks, only the pinned size tells a cut from the end.
        unframed = not (self._gzipped or response.raw.chunked)
        expected = (self._pin.size if unframed else 0) if length is None else length
        if self._partial.size < (expected or 0):
            raise Hiccup("the connection was cut")

    def _check_length(self, length: int, gzipped: bool = False) -> None:
        size = self._pin.size
        # Compressing an archive again makes it a little longer.
        if size and length > (size + size // 10 + 1024 if gzipped else size):
            raise too_long(length, self._pin)
        if length > limits.MAX_BYTES:
            raise Mismatch(f"it is longer than the limit of {limits.MAX_BYTES >> 30} GiB")

    def _check(self) -> None:
        """Settles on the body as it came or as it decodes, whichever is the pinned file."""
        tally = self._partial.tally
        if self._gzipped and not self._is_wanted_as_sent():
            try:
                if self._decode():
                    return
            except Mismatch as decoded:
                as_sent = describe(*tally.catch_up())
                raise Mismatch(f"{decoded}\nin gzip  {as_sent}", decoded.hint) from None
        tally.check(self._pin)

    def _is_wanted_as_sent(self) -> bool:
        if self._pin.digest:
            return self._partial.tally.catch_up().matches(self._pin)
        # Servers often label a .tar.gz as a tar in gzip encoding.
        return self._pin.file.endswith("gz") and not self._is_gzipped_twice()

    def _is_gzipped_twice(self) -> bool:
        try:
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
            return inflater.decompress(self._partial.tally.handle.read(0, CHUNK), 2) == _GZIP
        except zlib.error:
            return False

    def _decode(self) -> bool:
        """Replaces the body with its decoding, if it has one."""
        encoded = self._partial.tally.handle
        path = f"{encoded.path}.decoded"
        try:
            with gzip.open(encoded.stream()) as source, open(path, "wb") as target:
                while chunk := source.read(CHUNK):
                    self._check_length(target.tell() + len(chunk))
                    target.write(chunk)
            with Handle(path) as decoded:
                verify(decoded, self._pin)
            os.replace(path, encoded.path)
        except (gzip.BadGzipFile, zlib.error, EOFError):
            return False
        return True


def _span(response: requests.Response) -> tuple[int | None, int | None]:
    """Where in the file the body starts, and the whole file's length; None for unknown."""
    if response.status_code == 200:
        return 0, response.raw.length_remaining
    match = _CONTENT_RANGE.match(response.headers.get("Content-Range", ""))
    if not match:
        return None, None
    return int(match[1]), int(match[2]) if match[2] else None


def _take(chunks: Iterator[bytes], count: int) -> bytes:
    """Whole chunks, until they hold `count` bytes or run out."""
    taken = bytearray()
    while len(taken) < count and (chunk := next(chunks, b"")):
        taken += chunk
    return bytes(taken)
