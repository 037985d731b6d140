"""Running a command as on a machine with no compiler, no headers and no OpenMP."""

from support.children import finish, start

# In a mount namespace of its own, where what a compiler needs is hidden.
BARE = """set -e
mkdir upper work
mount -t tmpfs none /usr/include
mount -t tmpfs none /usr/lib/gcc
lib=/usr/lib/$(uname -m)-linux-gnu
for file in "$lib"/libgomp.so* "$lib"/crt*.o "$lib"/libc.so
do mknod "upper/${file##*/}" c 0 0; done
mount -t overlay none -o "lowerdir=$lib,upperdir=upper,workdir=work" "$lib"
PATH=/nowhere exec "$@"
"""


def on_a_bare_machine(folder, *command, **options):
    folder.mkdir()
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", BARE, "sh", *command]
    result = finish(start(words, cwd=folder, **options))
    assert result.returncode == 0, result.stderr
    return result
