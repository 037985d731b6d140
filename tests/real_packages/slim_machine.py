"""This machine as a slim container image: only the libraries that Python and its tools need."""

import os
import re
import shutil
import stat
import subprocess
import sys
import sysconfig
from pathlib import Path

from support.children import DEBIAN_PYTHON

LIB = Path(f"/usr/lib/{os.uname().machine}-linux-gnu")
PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
# extdeps builds a smoke test, and find_library asks the compiler and ldconfig.
_TOOLS = ("sh", "bash", "env", "mount", "grep", "sed", "tar", "g++", "as", "ld", "objdump")
_GLIBC = r"ld-|lib(c|m|mvec|dl|rt|pthread|util|resolv|nsl|anl|nss_\w+|stdc\+\+|gcc_s)\.so"
# What a prefix's libraries could lean on unnoticed.
_DATA = (
    *("/etc/fonts", "/usr/share/fonts", "/usr/share/alsa", "/usr/share/X11", "/usr/share/glvnd"),
    *("/usr/lib/file", "/usr/share/ghostscript", "/usr/share/tesseract-ocr", f"{LIB}/dri"),
)
_ENTER = f"""set -e
cd "$0"
mount -t overlay none -o lowerdir=lib:{LIB} {LIB}
mount -t overlay none -o lowerdir=bin:/usr/bin /usr/bin
for folder in {" ".join(_DATA)}; do [ ! -d $folder ] || mount -t tmpfs none $folder; done
[ -e ld.so.cache ] || {{ mount -t tmpfs none /var/cache; ldconfig -X -C "$PWD/ld.so.cache"; }}
mount --bind ld.so.cache /etc/ld.so.cache
cd "$OLDPWD"
unset OLDPWD
exec "$@"
"""


def make(folder, programs):
    """Returns the words that start a command there. It has none of those programs."""
    needed = {os.path.realpath(path) for path in _needed_libraries()}
    hidden = [
        f"lib/{path.name}"
        for path in LIB.glob("*.so*")
        if os.path.realpath(path) not in needed and not re.match(_GLIBC, path.name)
    ]
    for name in {*hidden, *(f"bin/{program}" for program in programs)}:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.mknod(folder / name, stat.S_IFCHR)  # an overlay takes it for a deleted file
    entering = ["unshare", "--map-root-user", "--mount", "sh", "-c", _ENTER, folder]
    return ["env", f"PATH={PATH}", *entering]


def _needed_libraries():
    files = [sys.executable, DEBIAN_PYTHON, *(shutil.which(tool, path=PATH) for tool in _TOOLS)]
    files += Path("/usr/lib/gcc").glob("*/*/cc1plus")
    files += Path("/usr/libexec/gcc").glob("*/*/cc1plus")
    modules = Path(sysconfig.get_config_var("DESTSHARED")).glob("*.so")
    # These two would keep X11 and Kerberos.
    files += [path for path in modules if not path.name.startswith(("_tkinter.", "nis."))]
    said = subprocess.run(["ldd", *filter(None, files)], capture_output=True, text=True).stdout
    return re.findall(r"=> (/\S+)", said)
