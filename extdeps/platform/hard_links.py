"""Files that several entries share."""

import os
import shutil
from typing import BinaryIO


def open_to_change(path: str) -> BinaryIO:
    """Opens a file for reading and writing, after parting it from its hard links."""
    if os.stat(path).st_nlink > 1:
        os.replace(shutil.copy(path, f"{path}.{os.urandom(6).hex()}.tmp"), path)
    return open(path, "r+b")
