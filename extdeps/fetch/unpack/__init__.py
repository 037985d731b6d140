"""Verified archives to a tree of files."""

from extdeps.fetch.unpack.unpacker import Unpacker

__all__ = ["Unpacker"]
