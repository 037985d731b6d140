"""Running a command in another root, in namespaces of its own."""

import shutil
from contextlib import suppress
from pathlib import Path

# How this machine reaches the registries.
_SHARED = (
    *("/etc/resolv.conf", "/etc/hosts", "/etc/passwd", "/etc/ssl/certs/ca-certificates.crt"),
    *("/etc/pip.conf", Path.home() / ".config/pip/pip.conf"),
)
# The start of an aarch64 program's ELF header, and which of its bits count.
_MAGIC = r"\x7fELF\x02\x01\x01" + r"\x00" * 9 + r"\x02\x00\xb7\x00"
_MASK = r"\xff" * 7 + r"\x00" + r"\xff" * 8 + r"\xfe\xff\xff\xff"
# Since Linux 6.7 a user namespace has a binfmt_misc of its own. Before that, the mount is refused.
_ENTER = f"""set -e
root=$1 work=$2 qemu=$3
shift 3
if [ -n "$qemu" ]; then
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    printf %s ':aarch64:M::{_MAGIC}:{_MASK}:'"$qemu:FP" >/proc/sys/fs/binfmt_misc/register
    # Each spares qemu a lock of its own, which a fork beside other threads may find taken for ever.
    export QEMU_LD_PREFIX=/ G_SLICE=always-malloc
fi
mkdir -p "$root/tmp"
for folder in /dev /proc /sys "$work"; do
    mkdir -p "$root$folder"
    mount --rbind "$folder" "$root$folder"
done
exec unshare --root "$root" --wd "$work" "$@"
"""


def entering(root, work, qemu=""):
    """The words that start a command there, in this machine's folder `work`."""
    for name in _SHARED:
        copy = Path(f"{root}{name}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy(name, copy)
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", _ENTER, "sh", root, work, qemu]
