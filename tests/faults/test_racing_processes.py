"""Waiting for a lock, Ctrl-C while waiting or downloading, and races that no lock prevents."""

import fcntl
import logging
import os
import signal
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest
from support import demo_ops, injection
from support.children import COMMAND, finish, is_running, run_python, start, wait_until
from support.compilers import Wrapper, script
from support.libraries import header_text, source_text
from support.server import Reply

import extdeps
from extdeps.platform import locks

IDLE_LOCKS = "import fcntl; fcntl.flock = lambda file, operation: None\n"

# The thread that installs a need is given some seconds to end.
itself_or_a_need = pytest.mark.parametrize(
    "asked", ["demo", pytest.param("top", marks=pytest.mark.slow)]
)


class Gate:
    """Shell text that holds up the first process to run it, until `open`."""

    def __init__(self, folder):
        self._note, self._key = folder / "held", folder / "open"
        self.text = (
            f"if mkdir {self._note} 2>/dev/null; then echo $$ >{self._note}/pid; "
            f"until [ -e {self._key} ]; do sleep 0.02; done; fi"
        )

    def held_process(self):
        note = self._note / "pid"
        wait_until(lambda: note.exists() and note.read_text())
        return int(note.read_text())

    def open(self):
        self._key.touch()


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path)
    yield gate
    gate.open()


@pytest.fixture
def gated_compiler(gate, tmp_path, monkeypatch):
    wrapper = Wrapper(tmp_path / "gated-g++", gate.text)
    monkeypatch.setenv("CXX", str(wrapper))
    return wrapper


def read_until(child, words):
    return next(line for line in child.stderr if words in line)


def interrupted(child):
    child.send_signal(signal.SIGINT)
    result = finish(child)
    return result.returncode == 130 and "Traceback" not in result.stderr


def test_a_waiter_names_the_holder_and_takes_over_when_it_dies(
    recipes, gate, gated_compiler, assert_sound
):
    recipes.write()
    holder = start([*COMMAND, "install", "demo"])
    gate.held_process()
    waiter = start([*COMMAND, "install", "demo"])
    assert read_until(waiter, "Waiting") == (
        f"Waiting for process {holder.pid} on {os.uname().nodename}, which is installing demo 1.0\n"
    )
    holder.kill()
    assert finish(holder).returncode == -9 and finish(waiter).returncode == 0
    assert extdeps.install("demo", force=True).smoke == "ran"  # which sweeps after the holder
    assert_sound()


def test_a_long_wait_becomes_a_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(locks, "_SECONDS_BEFORE_WARNING", 0)
    path = str(tmp_path / "lock")

    def wait():
        with locks.exclusive(path, "waiting"):
            pass

    waiter = threading.Thread(target=wait)
    with caplog.at_level(logging.WARNING, "extdeps"), locks.exclusive(path, "thinking"):
        waiter.start()
        wait_until(lambda: caplog.messages)
    waiter.join()
    assert f"Still waiting for process {os.getpid()}" in caplog.text and "thinking" in caplog.text


@itself_or_a_need
def test_ctrl_c_ends_a_wait_for_a_lock(asked, recipes, gate, gated_compiler, assert_sound):
    recipes.write()
    recipes.write("top", needs=["demo"])
    holder = start([*COMMAND, "install", "demo"])
    gate.held_process()
    waiter = start([*COMMAND, "install", asked])
    read_until(waiter, "Waiting")
    assert interrupted(waiter)
    gate.open()
    assert finish(holder).returncode == 0
    assert_sound()


@pytest.mark.parametrize(
    "wait",
    [
        "with locks.exclusive(path, 'one'), locks.exclusive(path, 'two'): pass",
        "with tasks.thread_limit('it'), tasks.thread_limit('it'): pass",
        "tasks.run_all([lambda: time.sleep(0.1), lambda: time.sleep(9999)])",
    ],
    ids=["file lock", "thread limit", "worker"],
)
def test_a_ctrl_c_that_interrupts_no_system_call_still_ends_a_wait(wait, tmp_path):
    """So it is with one that comes just before the call, or that another thread receives."""
    program = f"""
        import _thread, threading, time
        from extdeps import tasks
        from extdeps.platform import locks
        path, tasks._SECONDS_TO_TIDY_UP = sys.argv[1], 0
        try:
            threading.Timer(0.3, _thread.interrupt_main).start()
            {wait}
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(program, tmp_path / "lock") == "interrupted"


@itself_or_a_need
def test_ctrl_c_ends_a_download_that_has_stalled(asked, recipes, server, assert_sound):
    recipes.write(variants=[recipes.variant(server=server)])
    recipes.write("top", needs=["demo"])
    data = (recipes.archives / "demo-1.0.tar.gz").read_bytes()
    server.serve("/demo-1.0.tar.gz", Reply(data, stall_at=100), data)
    child = start([*COMMAND, "install", asked], {"EXTDEPS_DOWNLOAD_TIMEOUT": 9999})
    wait_until(server.stalled.is_set)
    assert interrupted(child)
    assert extdeps.install(asked).smoke == "ran"
    assert_sound()


def test_ctrl_c_starts_no_compiler_that_was_waiting_its_turn(recipes, tmp_path, assert_sound):
    notes = tmp_path / "compilers"
    hanging = Wrapper(tmp_path / "hanging-g++", f"echo $$ >>{notes}; exec sleep 600")
    recipes.write(files=demo_ops.FILES)
    child = start([*COMMAND, "install", "demo"], {"CXX": hanging, "MAX_JOBS": 1})
    read_until(child, "Smoke-testing")
    wait_until(lambda: notes.exists() and notes.read_text())
    assert interrupted(child)
    assert len(hanging.compiles) == 1 and not is_running(int(notes.read_text()))
    assert_sound()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_an_install_that_ends_in_its_smoke_test_does_not_count(ending, recipes, gate, tmp_path):
    step = script(tmp_path / "step", gate.text)
    recipes.write(smoke=f'extern "C" int system(const char*);\nint main() {{ system("{step}"); }}')
    child = start([*COMMAND, "install", "demo"])
    held = gate.held_process()
    child.send_signal(ending)
    assert finish(child).returncode in (130, -signal.SIGTERM)
    wait_until(lambda: not is_running(held))
    with pytest.raises(extdeps.NotFoundError):
        extdeps.load("demo", install=False)
    assert extdeps.install("demo").smoke == "ran"


@pytest.mark.parametrize("cause", ["missing", "damaged", "forced"])
def test_without_locks_the_slower_process_keeps_the_faster_ones_entry(
    cause, recipes, gate, tmp_path, assert_sound
):
    # Each build has another size, so the loser must also take the winner's receipt.
    sizes = tmp_path / "sizes"
    step = script(
        tmp_path / "step",
        f'echo "char padding$$[9999] = {{1}};" >>{sizes}; cat {sizes} >>demo.cc\n'
        f"sh {tmp_path}/hook",
    )
    (tmp_path / "hook").touch()
    files = {"include/demo.h": header_text(), "demo.cc": source_text()}
    build = [{"run": [str(step)]}, {"library": "demo", "sources": ["demo.cc"]}]
    recipes.write(variants=[recipes.variant(files=files, build=build)])
    if cause != "missing":
        entry = extdeps.install("demo").entry
    if cause == "damaged":
        Path(entry, "root/include/demo.h").unlink()
    (tmp_path / "hook").write_text(gate.text)
    code = (
        f"import extdeps; print(extdeps.install('demo', force={cause == 'forced'})"
        ".cdll.demo_answer())"
    )
    slower = start([sys.executable, "-c", IDLE_LOCKS + code])
    gate.held_process()
    with injection.idle_locks():
        entry = extdeps.install("demo", force=cause == "forced").entry
    inode = os.stat(entry).st_ino
    gate.open()
    result = finish(slower)
    assert result.stdout == "42\n", result.stderr
    assert os.stat(entry).st_ino == inode
    assert_sound()


@pytest.mark.parametrize("file_system", [nullcontext, injection.no_exchange])
def test_a_damaged_entry_that_another_mends_at_the_last_moment(
    file_system, recipes, assert_sound, monkeypatch
):
    recipes.write()
    entry = extdeps.install("demo").entry
    Path(entry, "root/include/demo.h").unlink()
    inodes = []

    def lose_the_race(file, operation):
        """Locks do nothing. The last one before publishing is the lease on the new receipt."""
        if "staging-v1" in str(getattr(file, "name", "")) and not inodes:
            assert finish(start([*COMMAND, "install", "demo"])).returncode == 0
            inodes.append(os.stat(entry).st_ino)

    monkeypatch.setattr(fcntl, "flock", lose_the_race)
    with file_system():
        extdeps.install("demo")
    assert inodes == [os.stat(entry).st_ino]
    assert_sound()


def test_ctrl_c_while_a_staging_folder_is_being_removed(store):
    program = """
        import os
        from extdeps.store import layout

        def interrupt(folder, real=layout.remove_tree):
            layout.remove_tree = real
            raise KeyboardInterrupt

        try:
            with layout.Store(os.environ["EXTDEPS_HOME"]).staging() as folder:
                layout.remove_tree = interrupt
        except KeyboardInterrupt:
            print(os.path.isdir(folder))
    """
    assert run_python(program) == "True"
    assert list(store.glob("staging-v1/*")) == []
