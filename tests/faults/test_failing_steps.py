"""Every step that changes the store goes wrong in turn."""

import errno
import itertools
import os
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from support import injection
from support.injection import CHANGES, LOCKS, Injection
from support.libraries import write_tree

import extdeps
from extdeps.build.builder import Job, Unit
from extdeps.build.cache import BuildTarget, read_build
from extdeps.installing.removal import remove_entry
from extdeps.session import Session

REMEDIES = {errno.ENOSPC: "Free space", errno.EROFS: "writable", errno.ESTALE: "try again"}


class Install:
    """From a loopback server into an empty store."""

    least_steps = 25

    def __init__(self, request):
        self.store, self.recipes = map(request.getfixturevalue, ("store", "recipes"))
        self.request = request
        self.prepare()

    def prepare(self):
        server = self.request.getfixturevalue("server")
        self.recipes.write(variants=[self.recipes.variant(server=server)])

    def reset(self):
        shutil.rmtree(self.store, ignore_errors=True)

    def act(self):
        assert Path(extdeps.install("demo").entry, "smoke").exists()

    def check_failed(self):
        assert list(self.store.glob("libraries-v2/*")) == []


class Adopt(Install):
    least_steps = 12

    def prepare(self):
        self.request.getfixturevalue("found_copy")("copy")


class Compile(Install):
    least_steps = 10

    def prepare(self):
        self.recipes.write()

    def act(self, force=False):
        libraries = list(map(str, self.store.glob("libraries-v2/*")))
        job = Job([Unit("it", text="int answer = 42;")], uses=libraries)
        session = Session()
        built = session.build(BuildTarget(session.toolchain, "it", "it", {}), lambda: job, force)
        assert read_build(built.folder) == built
        return built

    def check_failed(self):
        assert all(read_build(str(folder)) for folder in self.store.glob("builds-v1/*/*"))


class Recompile(Compile):
    """With `force`, on a file system where replacing takes two renames."""

    least_steps = 8

    def reset(self):
        self.earlier = super().act()

    def act(self):
        with injection.no_exchange():
            super().act(force=True)

    def check_failed(self):
        assert read_build(self.earlier.folder) or self.is_lasting


class Remove(Compile):
    least_steps = 3

    def reset(self):
        self.entry = extdeps.install("demo").entry
        write_tree(self.store / "kernels-v1" / super().act().identity, {"link": ""})

    def act(self):
        remove_entry(self.entry, Session().store)
        assert [*self.store.glob("[lk][ie]*-v[12]/*"), *self.store.glob("builds-v1/*/*")] == []

    def check_failed(self):
        super().check_failed()
        assert extdeps.install("demo", offline=True).entry == self.entry


def slowly(kind):
    return pytest.param(kind, marks=pytest.mark.slow)


@pytest.fixture(
    params=[Install, slowly(Adopt), Compile, Recompile, Remove], ids=lambda kind: kind.__name__
)
def work(request, monkeypatch):
    monkeypatch.setenv("CXX", "gcc")  # linking without libstdc++ takes a third of the time
    return request.param(request)


def test_a_failing_step_is_named_and_a_rerun_recovers(work, store, assert_sound):
    """The failures take turns. Only a stale handle passes by itself."""
    refusals = 0
    for at, code in enumerate(itertools.cycle(REMEDIES), 1):
        work.reset()
        work.is_lasting = code != errno.ESTALE
        with Injection(store, at, injection.failure(code), lasting=work.is_lasting) as injected:
            try:
                work.act()
                error = None
            except extdeps.StoreError as raised:
                error = raised
        if not injected.hit:
            break
        if error:  # some steps, such as naming a lock's holder, can be done without
            refusals += 1
            assert os.strerror(code) in error.message, injected.hit
            assert f"store {store}, on the file system mounted at /" in error.message
            assert REMEDIES[code] in error.hint and "EXTDEPS_HOME" in error.hint
            work.check_failed()
            work.act()
        assert_sound()
    assert refusals >= work.least_steps


@pytest.mark.parametrize("work", [slowly(Install), Compile, Remove], indirect=True)
def test_ctrl_c_at_any_step(work, store, assert_sound):
    for at in itertools.count(1):
        work.reset()
        injected = Injection(store, at, injection.interrupt, CHANGES | LOCKS)
        try:
            with injected:
                work.act()
        except KeyboardInterrupt:
            assert_sound()
            work.act()
        else:
            assert not injected.hit, "the Ctrl-C was swallowed"
            break
    assert at > work.least_steps


@pytest.mark.parametrize("work", [slowly(Install), Compile], indirect=True)
def test_a_failing_lock_stops_nothing(work, store, assert_sound):
    for at, code in enumerate(itertools.cycle([errno.ENOLCK, errno.ESTALE, errno.ENOSYS]), 1):
        work.reset()
        with Injection(store, at, injection.failure(code), LOCKS, at % 2 == 1) as injected:
            work.act()
        assert_sound()
        if not injected.hit:
            break
    assert at > 3


@pytest.mark.parametrize("file_system", [nullcontext, injection.no_exchange])
def test_force_keeps_the_old_copy_if_the_new_cannot_take_its_place(file_system, recipes, store):
    recipes.write()
    entry = extdeps.install("demo").entry
    inode = os.stat(entry).st_ino
    for at in itertools.count(1):
        fault = Injection(entry, at, injection.failure(errno.ENOSPC), {"rename"})
        try:
            with fault, file_system():
                extdeps.install("demo", force=True)
        except extdeps.StoreError:
            assert os.stat(entry).st_ino == inode
        else:
            break
    assert at == 2 and os.stat(entry).st_ino != inode
