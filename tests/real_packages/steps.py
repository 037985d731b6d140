"""What the tests of real packages share."""

import fcntl
import hashlib
import shlex
import subprocess
from contextlib import contextmanager

import pytest
from support.children import finish, start


def conda_prefix(packages, prefix, kept):
    """Makes it without extdeps. Returns the command that activates it."""
    options = ["--root-prefix", kept / "micromamba", "--prefix", prefix]
    channel = ["--override-channels", "--channel", "conda-forge"]
    with locked(kept / "micromamba.lock"):
        output_of(["micromamba", "create", "-qy", *options, *channel, *packages])
    return ["micromamba", "run", *options]


def output_of(command, **options):
    result = finish(start(command, stdin=subprocess.DEVNULL, errors="replace", **options))
    if result.returncode:
        said = f"{shlex.join(result.args)}\n{result.stdout}{result.stderr}"
        pytest.fail(f"exit status {result.returncode} from {said}", pytrace=False)
    return result.stdout


def digest(*things):
    return hashlib.sha256(repr(things).encode()).hexdigest()[:12]


@contextmanager
def locked(path):
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
