"""A warm store whose files cannot be read, as under a stale NFS mount."""

import builtins
import errno
import itertools
import os
import shutil
from contextlib import contextmanager
from unittest import mock

import pytest

import extdeps
from extdeps.loading.options import Options
from extdeps.recipe.spec import Spec
from extdeps.session import Session


@contextmanager
def failing_reads(folders, at, code, lasting):
    """Fails the `at`th look at a path in `folders`. Yields the paths that were failed."""
    counter, failed = itertools.count(1), []

    def watch(owner, name):
        call = getattr(owner, name)

        def watched(path, *arguments, **keywords):
            if str(path).startswith(folders) and (next(counter) == at or (lasting and failed)):
                failed.append(path)
                raise OSError(code, os.strerror(code), path)
            return call(path, *arguments, **keywords)

        return mock.patch.object(owner, name, watched)

    with watch(os, "stat"), watch(os, "listdir"), watch(builtins, "open"):
        yield failed


@pytest.mark.parametrize(("code", "install"), [(errno.ESTALE, True), (errno.EIO, False)])
@pytest.mark.parametrize("lasting", [False, True], ids=["once", "lasting"])
@pytest.mark.parametrize("is_found", [False, True], ids=["download", "found"])
def test_any_failing_read_gives_the_library_or_our_error(
    is_found, lasting, code, install, recipes, store, tmp_path, request
):
    request.getfixturevalue("found_copy")("copy") if is_found else recipes.write()
    entry = extdeps.install("demo").entry
    folders = (f"{store}/", f"{tmp_path}/copy/")
    diagnosed = 0
    for at in itertools.count(1):
        if not lasting:  # one failure only sends a load record's reader the long way
            shutil.rmtree(store / "loads-v1", ignore_errors=True)
        with failing_reads(folders, at, code, lasting) as failed:
            try:
                assert Session(Options(install=install)).need(Spec("demo")).entry == entry
            except extdeps.Error as error:
                assert error.hint
                diagnosed += os.strerror(code) in error.message
        if not failed:
            break
    assert at > 5 and diagnosed


def test_an_entry_that_cannot_be_read_is_not_taken_for_damaged(recipes, store):
    recipes.write()
    entry = extdeps.install("demo").entry
    inode = os.stat(entry).st_ino
    with (
        failing_reads(entry, 1, errno.ESTALE, lasting=True),
        pytest.raises(extdeps.StoreError, match=r"cannot read .*receipt.json: Stale file handle"),
    ):
        extdeps.install("demo")
    assert os.stat(entry).st_ino == inode
