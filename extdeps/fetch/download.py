"""One URL to one file: the loop that retries, resumes and checks."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from time import sleep
from typing import BinaryIO

import requests

from extdeps import events, tasks
from extdeps.credentials import shown_url
from extdeps.fetch.cache import move_in, take_out
from extdeps.fetch.checksums import Hasher, check_file, is_web_page, measure_bytes, mismatch
from extdeps.fetch.http import Client, RetryableError
from extdeps.fetch.open_file import CHUNK, OpenFile
from extdeps.fetch.pins import ExpectedFile, MismatchError, SourceError, describe_file, too_long
from extdeps.fetch.unpack.members import MAX_BYTES

_HASH_EVERY = 4 << 20

_TRIES_WITHOUT_PROGRESS = 5
_TRIES = 100
_FIRST_PAUSE = 0.25
_LONGEST_WAIT = 60
_BAD_RESUMES = 2
_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-\d+/(?:(\d{1,18})|\*)")
_GZIP = b"\x1f\x8b"


class PartialFile:
    """A private file, hashed as it grows, with a hard link at `shared` that outlives a SIGKILL.

    A later run copies that link and never appends to it. So each file has one writer, even where
    locks do nothing.
    """

    def __init__(self, file: BinaryIO, handle: OpenFile, shared: str) -> None:
        self.size = 0
        self.hasher = Hasher(handle)
        self._file = file
        self._shared = shared
        self._is_shared = not shared

    @classmethod
    @contextmanager
    def resume(cls, path: str, shared: str) -> Iterator["PartialFile"]:
        """Starts `path` with what `shared` holds. With no `shared`, nothing outlives the run."""
        with open(path, "xb") as file, OpenFile(path) as handle:
            partial = cls(file, handle, shared)
            try:
                partial._adopt()
                yield partial
            except BaseException:
                partial._leave_for_later()
                raise

    def append(self, data: bytes) -> None:
        self._write(data)
        if not self._is_shared:
            self._share()
        if self.size - self.hasher.size >= _HASH_EVERY:
            self.hasher.catch_up()

    def truncate(self, size: int) -> None:
        if size < self.size:
            self._file.truncate(size)
            self._file.seek(size)
            self.size = size
            self.hasher = Hasher(self.hasher.handle)

    def discard(self) -> None:
        self.truncate(0)
        if self._shared:
            take_out(self._shared)
            self._is_shared = False

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
        self.size += len(data)

    def _adopt(self) -> None:
        with suppress(SourceError), OpenFile(self._shared) as earlier:
            for chunk in earlier.chunks(0, earlier.size()):
                self._write(chunk)

    def _share(self) -> None:
        self._is_shared = True
        link = f"{self.hasher.handle.path}.link"
        with suppress(OSError):  # without hard links, only a SIGKILL loses the part
            os.link(self.hasher.handle.path, link)
            move_in(link, self._shared)

    def _leave_for_later(self) -> None:
        path = self.hasher.handle.path
        with suppress(OSError):
            if self._shared and self._is_shared and self.size:
                move_in(path, self._shared)
        with suppress(OSError):
            os.unlink(path)


def download(
    url: str,
    pin: ExpectedFile,
    path: str,
    client: Client,
    shared: str = "",
    task: events.StartTask = events.task,
) -> None:
    """Leaves the pinned file at `path`, or raises and leaves what came at `shared`."""
    with (
        task(f"Downloading {pin.file}") as progress,
        PartialFile.resume(path, shared) as partial,
    ):
        _Download(client, url, pin, partial, progress).run()


class _BadResume(Exception):
    """What we had and what the server then sent do not make the file."""


class _Download:
    def __init__(
        self,
        client: Client,
        url: str,
        pin: ExpectedFile,
        partial: PartialFile,
        progress: events.OnProgress,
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
            except RetryableError as error:
                tries += 1
                fruitless = 1 if self._partial.size > furthest else fruitless + 1
                furthest = max(furthest, self._partial.size)
                reason = f"{error}{self._extent()}"
                if error.wait > _LONGEST_WAIT:
                    reason += f"; the server asks for a wait of {error.wait:.0f} s"
                    raise SourceError(reason, "Try again later.") from None
                if fruitless == _TRIES_WITHOUT_PROGRESS or tries == _TRIES:
                    raise SourceError(f"{reason} (tried {tries} times)", error.hint) from None
                pause = max(error.wait, _FIRST_PAUSE * 2 ** (fruitless - 1))
                events.note(f"{shown_url(self._url)}: {reason}; again in {pause:.2g} s")
                sleep(pause)

    def _extent(self) -> str:
        total = f" of {self._total}" if self._total else ""
        return f" after {self._partial.size}{total} bytes" if self._partial.size else ""

    def _try(self) -> None:
        tasks.checkpoint()
        if not self._bad_resumes_left:
            self._partial.discard()
        start = self._partial.size
        if start != self._pin.size:
            with self._client.get(self._url, start) as response:
                self._receive(response, start)
        try:
            self._check()
        except MismatchError:
            if start:
                raise _BadResume from None
            self._partial.discard()
            raise

    def _receive(self, response: requests.Response, start: int) -> None:
        offset, length = _span(response)
        if offset is None or offset > start:
            raise (
                _BadResume if start else SourceError("it sent part of the file when asked for all")
            )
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
                tasks.checkpoint()
                self._progress(self._partial.size, self._total)
        except MismatchError:
            if offset:
                raise _BadResume from None
            self._partial.discard()
            raise

        # With no length and no chunks, only the pinned size tells a cut from the end.
        unframed = not (self._gzipped or response.raw.chunked)
        expected = (self._pin.size if unframed else 0) if length is None else length
        if self._partial.size < (expected or 0):
            raise RetryableError("the connection was cut")

    def _check_length(self, length: int, gzipped: bool = False) -> None:
        size = self._pin.size
        # Compressing an archive again makes it a little longer.
        if size and length > (size + size // 10 + 1024 if gzipped else size):
            raise too_long(length, self._pin)
        if length > MAX_BYTES:
            raise MismatchError(f"it is longer than the limit of {MAX_BYTES >> 30} GiB")

    def _check(self) -> None:
        """Settles on the body as it came or as it decodes, whichever is the pinned file."""
        hasher = self._partial.hasher
        if self._gzipped and not self._is_wanted_as_sent():
            try:
                if self._decode():
                    return
            except MismatchError as decoded:
                as_sent = describe_file(*hasher.catch_up())
                raise MismatchError(f"{decoded}\nin gzip  {as_sent}", decoded.hint) from None
        hasher.check(self._pin)

    def _is_wanted_as_sent(self) -> bool:
        if self._pin.digest:
            return self._partial.hasher.catch_up().matches(self._pin)
        # Servers often label a .tar.gz as a tar in gzip encoding.
        return self._pin.file.endswith("gz") and not self._is_gzipped_twice()

    def _is_gzipped_twice(self) -> bool:
        try:
            inflater = zlib.decompressobj(zlib.MAX_WBITS | 16)
            return inflater.decompress(self._partial.hasher.handle.read(0, CHUNK), 2) == _GZIP
        except zlib.error:
            return False

    def _decode(self) -> bool:
        """Replaces the body with its decoding, if it has one."""
        encoded = self._partial.hasher.handle
        path = f"{encoded.path}.decoded"
        try:
            with gzip.open(encoded.stream()) as source, open(path, "wb") as target:
                while chunk := source.read(CHUNK):
                    self._check_length(target.tell() + len(chunk))
                    target.write(chunk)
            with OpenFile(path) as decoded:
                check_file(decoded, self._pin)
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
