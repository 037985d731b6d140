"""HTTP requests, and what their failures mean."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPException, responses
from typing import Any

import requests
import truststore
import urllib3

from extdeps.credentials import scrub
from extdeps.fetch.open_file import CHUNK
from extdeps.fetch.pins import SOCKS_HINT, MissingError, SourceError, authorities, download_timeout
from extdeps.fetch.urls import login_in
from extdeps.settings import Settings

_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_NETWORK_ERRORS = (OSError, HTTPException, urllib3.exceptions.HTTPError)
_PROXY_HINT = "Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."


class RetryableError(SourceError):
    """A failure that may pass. `wait` is how many seconds the server asked us to stay away."""

    def __init__(self, reason: str, hint: str = "", wait: float = 0) -> None:
        super().__init__(reason, hint)
        self.wait = wait


class _SystemTrust(requests.adapters.HTTPAdapter):
    """A company's CA is among the system's, and not among those that come with requests."""

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        super().cert_verify(conn, url, verify, cert)  # type: ignore[no-untyped-call]
        conn.conn_kw["ssl_context"] = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


class Client:
    """Turns every failure of the network into a SourceError, so that an OSError means the disk."""

    def __init__(self, settings: Settings) -> None:
        self._timeout = download_timeout(settings)
        self._variable, self._authorities = authorities(settings)
        self._idle: list[requests.Session] = []

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _session(self) -> Iterator[requests.Session]:
        """Its connection serves the next file too: a new one costs more than a small file does."""
        try:
            session = self._idle.pop()
        except IndexError:
            session = requests.Session()
            if self._variable in ("", "SSL_CERT_FILE"):  # which OpenSSL adds to SSL_CERT_DIR
                session.mount("https://", _SystemTrust())
        try:
            yield session
        except BaseException:
            session.close()
            raise
        session.cookies.clear()
        self._idle.append(session)

    @contextmanager
    def get(self, url: str, start: int) -> Iterator[requests.Response]:
        """Asks for the bytes from `start` on. The status is 200, 206, or 416 if `start` is set."""
        headers = {"Accept-Encoding": "identity"}
        if start:
            headers["Range"] = f"bytes={start}-"
        with self._session() as session:
            try:
                login: Any = login_in(url)  # requests takes bytes, though its stubs do not
                response = session.get(
                    url,
                    headers=headers,
                    auth=login,  # else .netrc would win
                    stream=True,
                    timeout=self._timeout,
                    verify=self._authorities or True,
                )
            except (*_NETWORK_ERRORS, ValueError) as error:
                raise self._explain(error) from None
            with response:
                if response.status_code not in (200, 206, 416 if start else 200):
                    raise _refusal(response)
                yield response

    def body(self, response: requests.Response) -> Iterator[bytes]:
        """The bytes as they were sent, with no content encoding undone."""
        # read1, new in urllib3 2.2, loses nothing when the connection stalls.
        read = getattr(response.raw, "read1", response.raw.read)
        try:
            while chunk := read(CHUNK, decode_content=False):
                yield chunk
        except _NETWORK_ERRORS as error:
            stalled = any(isinstance(cause, TimeoutError) for cause in _causes(error))
            raise (self._stall() if stalled else RetryableError("the connection was cut")) from None

    def _stall(self) -> RetryableError:
        return RetryableError(
            f"the server sent nothing for {self._timeout} s",
            "On a slow network, raise EXTDEPS_DOWNLOAD_TIMEOUT.",
        )

    def _explain(self, error: Exception) -> SourceError:
        causes = _causes(error)
        for cause in causes:
            if isinstance(cause, ssl.SSLCertVerificationError):
                return SourceError(
                    f"its TLS certificate is not trusted: {cause.verify_message}",
                    "For a private CA, set SSL_CERT_FILE to a file with its certificate.",
                )
        words = scrub(getattr(causes[-1], "strerror", None) or str(causes[-1]))
        if isinstance(error, requests.exceptions.ProxyError):
            kind = SourceError if "407" in words.split() else RetryableError
            return kind(f"the proxy failed: {words}", _PROXY_HINT)
        if isinstance(error, requests.Timeout):
            return self._stall()
        if isinstance(error, requests.TooManyRedirects):
            return SourceError("it redirects without end")
        if isinstance(error, requests.exceptions.InvalidSchema) and "SOCKS" in words:
            return SourceError("the proxy is a SOCKS one, and PySocks is not installed", SOCKS_HINT)
        if isinstance(error, ValueError):
            # Its text quotes the URL in pieces, which scrub would not recognise.
            return SourceError(
                "this URL, its proxy's or one that it redirects to is not a valid HTTP URL",
                "In a password, write special characters as %XX.",
            )
        return RetryableError(f"cannot connect: {words}")


def _causes(error: BaseException) -> list[BaseException]:
    """`error` and what it wraps, from the outside in."""
    chain = [error]
    while True:
        last = chain[-1]
        inner = (getattr(last, "reason", None), *last.args, last.__cause__)
        found = [cause for cause in inner if isinstance(cause, Exception) and cause not in chain]
        if not found:
            return chain
        chain.append(found[0])


def _refusal(response: requests.Response) -> SourceError:
    status = response.status_code
    reason = f"HTTP {status} {responses.get(status, '')}".rstrip()
    if status in _PASSING_STATUSES:
        return RetryableError(
            reason, wait=_seconds(response.headers.get("Retry-After", "").strip())
        )
    if status in (404, 410):
        return MissingError(reason)
    if status in (401, 403):
        return SourceError(reason, "If the server needs a login, put it in ~/.netrc or in the URL.")
    return SourceError(reason, _PROXY_HINT if status == 407 else "")


def _seconds(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        date = parsedate_tz(retry_after)
        return max(0, mktime_tz(date) - time.time()) if date else 0
    except (ValueError, OverflowError):
        return 0
