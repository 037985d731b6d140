"""Locations, which are folders or URLs."""

import os
from urllib.parse import quote, unquote, unquote_to_bytes, urlsplit


def local_path(location: str) -> str:
    """The path that a location names, or empty if it is on the network."""
    scheme, separator, rest = location.partition("://")
    if not separator:
        return location
    if scheme.lower() != "file":
        return ""
    path = unquote(rest.removeprefix("localhost"), errors="surrogateescape")
    return os.path.abspath(path)


def in_mirror(mirror: str, file: str) -> str:
    if folder := local_path(mirror):
        return os.path.join(folder, file)
    base, question_mark, query = mirror.partition("?")
    return f"{base.rstrip('/')}/{quote(file)}{question_mark}{query}"


def login_in(url: str) -> tuple[bytes, bytes] | None:
    """The URL's user name and password. A token may stand alone as the name.

    Raises ValueError if an unescaped character of the password has cut the URL elsewhere.
    """
    parts = urlsplit(url)
    _ = parts.port  # which checks that it is a number
    if parts.username is None:
        return None
    return unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")
