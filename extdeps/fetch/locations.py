"""Folders, file:// URLs and network URLs."""

import os
from urllib.parse import quote, unquote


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
