"""Loading what was built."""

import ctypes
import os

from extdeps.build.cache import MANIFEST_FILE, Build
from extdeps.platform import locks
from extdeps.platform.loader import load_error, open_library
from extdeps.store.receipt import read_receipt


def open_build(built: Build, kind: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
    locks.lease(os.path.join(built.folder, MANIFEST_FILE))
    return open_library(built.path, built.manifest.output_file.size, kind, _is_isolated(built))


def _is_isolated(built: Build) -> bool:
    """Whether it is linked with a library that has private names. Release 0.1 did not note that."""
    store = os.path.join(built.folder, "../../..")
    receipts = (read_receipt(f"{store}/{entry}") for entry in built.manifest.uses)
    return built.manifest.is_isolated or any(
        receipt and receipt.is_isolated for receipt in receipts
    )


def open_kernel(kernel: Build, op_library: Build) -> ctypes.CDLL:
    """A kernel that was linked with another compiler's build of the op library is bound to this."""
    linked_with = kernel.manifest.key["op library"]
    if linked_with == op_library.identity:
        return open_build(kernel)
    name = os.fsencode(op_library.manifest.output)
    other_name = name.replace(op_library.identity.encode(), linked_with.encode())
    try:
        copy = os.memfd_create(kernel.manifest.output)  # stays open: the loader knows it by number
        with open(kernel.path, "rb") as source, open(copy, "wb", closefd=False) as target:
            target.write(source.read().replace(other_name, name))
    except OSError as error:
        raise load_error(kernel.path, str(error)) from None
    return open_library(f"/proc/self/fd/{copy}", kernel.manifest.output_file.size)
