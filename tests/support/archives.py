"""Small archives made in a test, and their pins."""

import hashlib
import io
import os
import random
import stat
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

from extdeps.recipe.schema import Archive

FORMATS = ("zip", "tar", "tar.gz", "tar.bz2", "tar.xz")


class File(NamedTuple):
    data: bytes
    mode: int = 0o644


class Symlink(NamedTuple):
    target: str


class HardLink(NamedTuple):
    target: str


class Folder(NamedTuple):
    mode: int = 0o755


class Device(NamedTuple):
    kind: bytes = tarfile.CHRTYPE


def noise(size, seed=0):
    """Bytes that do not compress."""
    return random.Random(seed).randbytes(size)


def pack(entries, format="tar.gz"):
    """An archive's bytes. `entries` maps names to text, bytes or one of the classes above."""
    items = [(name, _entry(value)) for name, value in entries.items()]
    return _zip(items) if format == "zip" else _tar(items, format.partition(".")[2])


def wheel(name, version, entries, tags="py3-none-any", needs=(), summary=""):
    """The file name and the bytes of a wheel that pip accepts."""
    stem = f"{name.replace('-', '_')}-{version}"
    requirements = "".join(f"Requires-Dist: {need}\n" for need in needs)
    requirements += f"Summary: {summary}\n" if summary else ""
    metadata = {
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        + requirements,
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n",
        f"{stem}.dist-info/RECORD": "",
    }
    return f"{stem}-{tags}.whl", pack({**entries, **metadata}, "zip")


def digests(data):
    """The `size`, `md5` and `sha256` keys of a recipe."""
    md5 = hashlib.md5(data, usedforsecurity=False).hexdigest()
    return {"size": len(data), "md5": md5, "sha256": hashlib.sha256(data).hexdigest()}


def pinned(data, file="demo.tar.gz", **keys):
    """An Archive that pins `data`."""
    return Archive(**{"file": file, **digests(data), **keys})


def tree(folder):
    """The files and symlinks under `folder`, in the form that `pack` takes."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            name = str(path.relative_to(folder))
            if path.is_symlink():
                found[name] = Symlink(os.readlink(path))
            elif path.is_file():
                found[name] = path.read_bytes()
    return found


def _entry(value):
    if isinstance(value, str):
        value = value.encode()
    return File(value) if isinstance(value, bytes) else value


def _zip(items):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, entry in items:
            match entry:
                case File(data, mode):
                    mode |= stat.S_IFREG
                case Symlink(target):
                    data, mode = target.encode(), stat.S_IFLNK | 0o777
                case Folder(mode):
                    name, data, mode = f"{name}/", b"", stat.S_IFDIR | mode
                case Device():
                    data, mode = b"", stat.S_IFCHR | 0o644
                case _:
                    raise TypeError(f"a zip cannot hold {entry}")
            info = zipfile.ZipInfo(name)
            info.external_attr = mode << 16
            archive.writestr(info, data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def _tar(items, compression):
    buffer = io.BytesIO()
    level = {"": {}, "xz": {"preset": 0}}.get(compression, {"compresslevel": 1})
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}", **level) as archive:
        for name, entry in items:
            info, data = tarfile.TarInfo(name), b""
            match entry:
                case File(data, mode):
                    info.size, info.mode = len(data), mode
                case Symlink(target):
                    info.type, info.linkname = tarfile.SYMTYPE, target
                case HardLink(target):
                    info.type, info.linkname = tarfile.LNKTYPE, target
                case Folder(mode):
                    info.type, info.mode = tarfile.DIRTYPE, mode
                case Device(kind):
                    info.type = kind
            archive.addfile(info, io.BytesIO(data))
    packed = buffer.getvalue()
    # Without gzip's time, so that equal entries give equal digests in another second too.
    return packed[:4] + bytes(4) + packed[8:] if compression == "gz" else packed
