import os
import signal
import threading
import time
import zipfile
from contextlib import nullcontext
from pathlib import Path

import pytest
from isal import igzip
from support.archives import noise, pack, pinned, tree
from support.server import Reply

from extdeps.fetch.cache import forget_downloads

FILES = {"lib": noise(200_000)}
DATA = pack(FILES)
NO_LOCKS = "import fcntl; fcntl.flock = lambda *arguments: None"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def finish(child):
    output = child.communicate(timeout=120)[0]
    assert child.returncode == 0, output
    return output


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_download_is_resumed(fetcher, server, death):
    archive = pinned(DATA, urls=(server.serve("/up", Reply(DATA, stall_at=70_000), DATA),))
    child = fetcher.start(archive)
    wait_until(lambda: fetcher.kept() == {"demo.tar.gz.partial": DATA[:70_000]})
    child.send_signal(death)
    assert child.wait(60) == -death
    assert tree(child.destination) == {}
    assert fetcher.install(archive) == FILES
    assert server.requests[-1].headers["Range"] == "bytes=70000-"
    assert fetcher.kept() == {"demo.tar.gz": DATA}


def test_of_many_processes_one_downloads(fetcher, server):
    archive = pinned(DATA, urls=(server.serve("/up", Reply(DATA, stall_at=1)),))
    talk = "import logging; logging.basicConfig(level=logging.INFO)"
    first = fetcher.start(archive)
    assert server.stalled.wait(60)
    waiters = [fetcher.start(archive, before=talk) for _ in range(3)]
    for waiter in waiters:
        assert f"Waiting for process {first.pid} " in waiter.stdout.readline()
    server.release()
    for child in (first, *waiters):
        finish(child)
        assert tree(child.destination) == FILES
    assert len(server.requests) == 1


def test_with_no_working_locks_every_process_gets_the_file(fetcher, server):
    archive = pinned(DATA, urls=(server.serve("/up", Reply(DATA, stall_at=50_000)),))
    again = (
        "for turn in range(10):\n"
        "    forget_downloads(archives, store)\n"
        "    fetcher.unpack(archives, f'{destination}/{turn}')"
    )
    children = [fetcher.start(archive, before=NO_LOCKS, after=again) for _ in range(4)]
    wait_until(lambda: len(server.requests) == len(children))
    server.release()
    for child in children:
        finish(child)
        assert list(tree(child.destination).values()) == [FILES["lib"]] * 11


@pytest.mark.parametrize("replacement", [None, pack({"lib": "other"})], ids=["gone", "replaced"])
def test_the_verified_bytes_are_the_ones_unpacked(
    fetcher, server, reported, monkeypatch, replacement
):
    archive = pinned(DATA, urls=(server.serve("/up", DATA),))
    path, begun = Path(fetcher.paths(archive)[0]), []

    def meddle(description):
        begun.append(description)
        if description.startswith("Unpacking"):
            forget_downloads([archive], fetcher.store)
            if replacement:
                path.parent.mkdir()
                path.write_bytes(replacement)
        return nullcontext(lambda done, total: None)

    monkeypatch.setattr(reported, "task", meddle)
    assert fetcher.install(archive) == FILES
    assert begun[-1] == "Unpacking demo.tar.gz"


@pytest.mark.parametrize("format", ["zip", "tar.gz"])
def test_ctrl_c_stops_every_thread_that_unpacks(fetcher, reported, monkeypatch, format):
    size, written = 64 << 20, []
    archives = [fetcher.local(pack({name: bytes(size) + name.encode()}, format)) for name in "ab"]

    def progress(done, *rest):
        written.append(done)
        if len(written) == 6:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def task(description):
        return nullcontext(progress if description.startswith("Unpacking") else lambda *state: None)

    monkeypatch.setattr(reported, "task", task)
    with pytest.raises(KeyboardInterrupt):
        fetcher.install(*archives)
    wait_until(lambda: not any("extdeps" in thread.name for thread in threading.enumerate()))
    assert 0 < max(written) < size
    assert os.listdir(fetcher.destination) == []


@pytest.mark.parametrize("format", ["zip", "tar.gz"])
def test_memory_is_flat(fetcher, server, tmp_path, format):
    """Half of the archive does not compress, and half compresses a thousand times."""
    halves = {"noise": noise(1 << 20) * 48, "zeros": bytes(48 << 20)}
    if format == "zip":
        with zipfile.ZipFile(tmp_path / "big", "w") as archive:
            archive.writestr("noise", halves["noise"])
            archive.writestr("zeros", halves["zeros"], zipfile.ZIP_DEFLATED, compresslevel=1)
        data = (tmp_path / "big").read_bytes()
    else:
        data = igzip.compress(pack(halves, "tar"), compresslevel=1)
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    imports = "import extdeps.fetch.download, extdeps.fetch.unpack.formats"
    big = pinned(data, urls=(server.serve("/big", data),))
    child = fetcher.start(big, before=f"{imports}; {peak}", after=peak)
    before, after = map(int, finish(child).split())
    assert after - before < 25_000  # in KiB
    assert tree(child.destination) == halves
