"""File systems that are really full, read-only or noexec: a tmpfs in a private mount namespace."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import demo_ops
from support.archives import noise
from support.children import COMMAND, finish, start
from support.libraries import library_files

pytestmark = pytest.mark.tools


class Namespace:
    """Mounts that only the commands run here can see, and that end with it."""

    def __init__(self):
        self.keeper = start(
            ["unshare", "-rm", "sh", "-c", "echo; read line"], stdin=subprocess.PIPE
        )
        assert self.keeper.stdout.readline(), finish(self.keeper).stderr

    def run(self, *command, **options):
        entering = ["nsenter", "-t", self.keeper.pid, "-U", "-m", "--preserve-credentials"]
        return finish(start([*entering, *command], **options))

    def mount(self, folder, options):
        folder.mkdir(exist_ok=True)
        result = self.run("mount", "-t", "tmpfs", "-o", options, "tmpfs", folder)
        assert result.returncode == 0, result.stderr

    def view(self, folder):
        return Path(f"/proc/{self.keeper.pid}/root{folder}")

    def refused(self, *words):
        result = self.run(*COMMAND, *words)
        assert result.returncode == 1 and "EXTDEPS_HOME" in result.stderr, result.stderr
        return result.stderr

    def passes(self, *words, **options):
        result = self.run(*COMMAND, *words, **options)
        assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def namespace():
    private = Namespace()
    yield private
    finish(private.keeper)


@pytest.mark.parametrize(
    "sizes",
    [[f"size={kib}k" for kib in range(4, 200, 8)], [f"nr_inodes={n}" for n in range(1, 60, 2)]],
    ids=["bytes", "inodes"],
)
def test_a_disk_that_fills_at_any_point(sizes, namespace, recipes, server, store):
    recipes.write(variants=[recipes.variant(server=server)])
    for size in sizes:
        namespace.mount(store, size)
        result = namespace.run(*COMMAND, "install", "demo")
        if result.returncode == 0:
            break
        assert "Free space" in result.stderr and f"the store {store}" in result.stderr, (
            result.stderr
        )
        assert list(namespace.view(store).glob("[ls][it]*-v[12]/*")) == []
        namespace.mount(store, "remount,size=8m,nr_inodes=999")
        namespace.passes("install", "demo")
    namespace.passes("verify")
    assert sizes.index(size) > 5 and result.returncode == 0


def test_an_archive_past_the_free_disk_is_refused(namespace, recipes, store):
    recipes.write(variants=[recipes.variant(files={**library_files(), "big": noise(2 << 20)})])
    namespace.mount(store, "size=1m")
    message = namespace.refused("install", "demo")
    assert f"mounted at {store}" in message and "needs at least" in message


@pytest.mark.parametrize("words", [("remove", "demo"), ("gc", "--max-size", "0")], ids=" ".join)
def test_space_can_be_freed_on_a_full_disk(words, namespace, recipes, store):
    recipes.write()
    namespace.mount(store, "size=1m,nr_inodes=99")
    namespace.passes("install", "demo")
    namespace.run("sh", "-c", f"cd {store}; cat /dev/zero >filler; touch $(seq 99)")
    namespace.passes(*words)
    assert list(namespace.view(store).glob("[ls][it]*-v[12]/*")) == []


def test_a_store_that_turns_read_only_or_noexec(namespace, recipes, store):
    recipes.write(files=demo_ops.FILES)
    recipes.write("more")
    namespace.mount(store, "size=64m")

    def use():
        return namespace.run(sys.executable, "-c", demo_ops.USE)

    assert demo_ops.PRINTED in use().stdout
    namespace.mount(store, "remount,ro")
    assert demo_ops.PRINTED in use().stdout
    namespace.passes("verify")
    for words in (("install", "more"), ("remove", "demo"), ("install", "--force", "demo")):
        message = namespace.refused(*words)
        assert "Read-only file system" in message and f"mounted at {store}" in message
    namespace.mount(store, "remount,rw,noexec")
    assert "mounted noexec" in use().stderr
    assert "noexec" in namespace.run(*COMMAND, "verify").stdout
    namespace.mount(store, "remount,exec")
    assert demo_ops.PRINTED in use().stdout


def test_noexec_is_told_before_any_download(namespace, recipes, server, store):
    recipes.write(variants=[recipes.variant(server=server)])
    namespace.mount(store, "noexec")
    assert f"{store} is mounted noexec" in namespace.refused("install", "demo")
    assert server.requests == []


@pytest.mark.parametrize("options", ["size=8m", "noexec", "ro", "nr_inodes=1"])
def test_tmpdir_may_be_any_other_device(options, namespace, recipes, server, tmp_path):
    recipes.write(variants=[recipes.variant(server=server)])
    namespace.mount(tmp_path / "tmp", options)
    for words in (("install", "demo"), ("verify",)):
        namespace.passes(*words, env={"TMPDIR": tmp_path / "tmp"})
    assert list(namespace.view(tmp_path / "tmp").iterdir()) == []


def test_a_user_with_no_passwd_entry_and_no_home(recipes, server, store):
    recipes.write(variants=[recipes.variant(server=server)])
    nameless = ["unshare", "--map-user=54321", "--map-group=54321", *COMMAND]
    unset = dict.fromkeys(("HOME", "USER", "LOGNAME", "XDG_CACHE_HOME"))
    lost = finish(start([*nameless, "install", "demo"], {**unset, "EXTDEPS_HOME": None}))
    assert lost.returncode == 1 and "no home folder" in lost.stderr
    for words in (("install", "demo"), ("doctor",), ("list",), ("gc",)):
        result = finish(start([*nameless, *words], unset))
        assert result.returncode == 0, result.stderr
    assert len(os.listdir(store / "libraries-v2")) == 1
