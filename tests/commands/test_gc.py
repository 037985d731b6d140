"""extdeps gc. Whoever installs holds leases, so each test works on a copy of a store."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.archives import noise, tree
from support.children import COMMAND, finish, run_cli, run_python, start, wait_until
from support.compilers import Wrapper
from support.libraries import Recipes, library_files, write_tree

from extdeps.cli.maintenance import parse_age, parse_size
from extdeps.platform import leases, locks
from extdeps.store.files import tree_size

DAY = 86400
OPS = {
    "ops/demo_answer_op.h": """
        #include "op.h"
        namespace jittor {
        struct DemoAnswerOp : Op {
            Var* y;
            DemoAnswerOp();
            const char* name() const override { return "demo_answer"; }
            DECLARE_jit_run;
        };
        }""",
    "ops/demo_answer_op.cc": """
        #include <demo.h>
        #include "var.h"
        #include "demo_answer_op.h"
        namespace jittor {
        #ifndef JIT
        DemoAnswerOp::DemoAnswerOp() { y = create_output({1}, ns_int32); }
        void DemoAnswerOp::jit_prepare(JK& jk) { add_jit_define(jk, "T", "int"); }
        #else
        void DemoAnswerOp::jit_run() { y->ptr<T>()[0] = demo_answer(); }
        #endif
        }""",
}
CALL = "print(extdeps.load('demo', install=False).answer()[0])"


@pytest.fixture(scope="module")
def original(tmp_path_factory, fill):
    """Recipes and a store: demo, with an op and a kernel, needs base; spare stands alone."""
    folder = tmp_path_factory.mktemp("gc")
    recipes = Recipes(folder / "recipes")
    recipes.write("base")
    recipes.write(needs=["base"], files=OPS)
    files = {**library_files("spare"), "bulk": noise(1_000_000)}
    recipes.write("spare", [recipes.variant("spare", files=files)])
    env = {"EXTDEPS_HOME": folder / "store", "EXTDEPS_RECIPES": recipes.folder}
    fill(folder / "store")
    run_python("extdeps.install('spare'); extdeps.load('demo').answer()", env=env)
    return folder


@pytest.fixture(autouse=True)
def filled(request, store, monkeypatch):
    if "gc" in request.fixturenames:
        original = request.getfixturevalue("original")
        shutil.copytree(original / "store", store, symlinks=True)
        shutil.rmtree(store / "loads-v1")  # which are dead in any other place
        monkeypatch.setenv("EXTDEPS_RECIPES", str(original / "recipes"))


@pytest.fixture
def gc(run):
    return lambda *words: json.loads(run("gc", "--json", *words).stdout)


def held(store):
    """The first word of each library's and build's name."""
    return {path.name.partition("-")[0] for path in store.glob("[lb][iu]*-v[12]/*")}


def entry(store, name):
    [found] = [*store.glob(f"libraries-v2/{name}-*"), *store.glob(f"builds-v1/{name}-*/*")]
    return found


def set_last_use(folder, days_ago):
    for path in (path for path in folder.rglob("*") if path.is_file()):
        os.utime(path, ns=(int((time.time() - days_ago * DAY) * 1e9), path.stat().st_mtime_ns))


@contextmanager
def paused(command, **options):
    """A child that has printed a line, and goes on when its input ends."""
    with start(command, stdin=subprocess.PIPE, **options) as child:
        try:
            assert child.stdout.readline(), child.stderr.read()
            yield child
        finally:
            child.kill()


ALL = {"base", "demo", "spare", "demo_answer_ops", "demo_answer", "bridge", "runtime"}


def test_by_default_only_what_is_dead_goes(gc, store):
    litter = {
        f"staging-v1/{os.uname().nodename}.99999999.x/part": "x",
        "downloads-v1/abc/demo.tar.gz.partial": "x",
        "logs-v1/abc/output": "x",
        "locks-v1/idle": "",
        "libraries-v2/torn-1.0-abc/receipt.json": "{",
        "builds-v1/torn-abc/abc/lib.so": "x",
        "kernels-v1/abc/op.so": "x",
        "exports-v1/abc/uses.json": '["libraries-v2/gone"]',
    }
    live = {
        f"staging-v1/{os.uname().nodename}.{os.getpid()}.x/part": "x",
        "downloads-v1/busy/demo.tar.gz.partial": "x",
        "locks-v1/download-busy": "",
        "libraries-v9/torn/receipt.json": "{",
    }
    shutil.rmtree(store / "locks-v1")
    before = tree(write_tree(store, live))
    set_last_use(store, 1000)
    write_tree(store, litter)
    with open(store / "locks-v1/download-busy") as busy:
        fcntl.flock(busy, fcntl.LOCK_EX)
        planned = gc("--dry-run")
        assert tree(store).keys() == {*before, *litter}
        assert gc() == {**planned, "dry_run": False}
    assert len(planned["removed"]) == len(litter)
    assert tree(store) == before


def test_a_damaged_library_takes_its_builds_and_links_along(gc, store):
    (entry(store, "base") / "root/lib/libbase.so.1").write_bytes(b"cut")
    planned = gc("--dry-run")
    assert gc()["removed"] == planned["removed"]
    assert held(store) == ALL - {"base", "demo_answer_ops", "demo_answer"}
    assert not list(store.glob("kernels-v1/*"))


def test_a_found_copy_on_an_absent_disk_is_not_dead(recipes, store, run, tmp_path):
    recipes.write(variants=[])
    prefix = write_tree(tmp_path / "usr", library_files())
    assert run_cli("install", "demo", env={"EXTDEPS_DEMO_ROOT": prefix}).returncode == 0
    prefix.rename(tmp_path / "unmounted")
    run("gc")
    assert held(store) == {"demo"}
    (tmp_path / "unmounted").rename(prefix)
    run("gc", "--max-size", "0")
    assert (held(store), tree(prefix).keys()) == (set(), library_files().keys())


def test_age_spares_the_needs_of_what_stays(gc, store):
    set_last_use(store, 40)
    set_last_use(entry(store, "demo_answer"), 20)
    gc("--older-than", "30d")
    assert held(store) == {"demo_answer", "demo_answer_ops", "demo", "base"}


def test_size_takes_the_least_recently_used_first(gc, store):
    set_last_use(store, 2)
    set_last_use(entry(store, "spare"), 3)
    limit = tree_size(str(store)) - 500_000
    result = gc("--max-size", limit)
    assert held(store) == ALL - {"spare"}
    assert result["remaining_bytes"] == tree_size(str(store)) <= limit


def test_a_load_counts_as_use_and_looking_does_not(gc, store, run):
    set_last_use(store, 40)
    run("list")
    gc("--dry-run")
    assert run_python(CALL) == "42"
    gc("--older-than", "30d")
    keeps_times = not os.statvfs(store).f_flag & os.ST_NOATIME
    assert held(store) == (ALL - {"spare", "runtime"} if keeps_times else set())


def test_gc_spares_a_process_that_runs_an_op(gc, store, run):
    program = """
import extdeps, select, sys
demo = extdeps.load('demo')
print(flush=True)
while not select.select([sys.stdin], [], [], 0.001)[0]:
    assert demo.answer()[0] == 42
print(demo.answer()[0])
"""
    with paused([sys.executable, "-c", program], env={"EXTDEPS_NO_COMPILE": "1"}) as child:
        result = run("gc", "--max-size", "0")
        assert f"process {child.pid} uses it" in result.stdout
        assert "stays above 0 B" in result.stderr
        assert held(store) == ALL - {"spare", "runtime"}
        assert finish(child).stdout == "42\n"
    gc("--max-size", "0")
    assert tree(store) == {}


def test_leases_suffice_where_processes_cannot_be_seen(gc, store, monkeypatch):
    listdir = os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: [] if path == "/proc" else listdir(path))
    program = "import extdeps; extdeps.install('demo'); print(flush=True); input()"
    with paused([sys.executable, "-c", program]):
        gc("--max-size", "0")
    assert held(store) == ALL - {"spare", "runtime"}


def test_a_program_without_python_is_seen(gc, store):
    library = entry(store, "demo") / "root/lib/libdemo.so"
    with paused(["sh", "-c", "echo; read line"], env={"LD_PRELOAD": library}):
        gc("--max-size", "0")
    assert held(store) == {"demo", "base"}


def test_exported_flags_are_spared_until_removed(gc, store, run):
    assert run_cli("flags", "demo").returncode == 0
    spared = gc("--older-than", "0")["spared"]
    assert "exported flags point at it" in {item["reason"] for item in spared}
    assert held(store) >= {"demo", "base"}
    assert "spare" not in held(store)
    run("remove", "demo")
    gc("--older-than", "0")
    assert tree(store) == {}


def test_a_running_compile_keeps_its_libraries(gc, store, tmp_path):
    signal, gate = tmp_path / "compiling", tmp_path / "go"
    waiting = f"touch {signal}; until [ -e {gate} ]; do sleep 0.01; done"
    recipes = Recipes(tmp_path / "more")
    folder = recipes.write("late", needs=["spare"])
    env = {"CXX": Wrapper(tmp_path / "slow", waiting)}
    child = start([*COMMAND, "install", folder], env)
    try:
        wait_until(lambda: signal.exists() or child.poll() is not None)
        gc("--max-size", "0")
    finally:
        gate.touch()
    assert finish(child).returncode == 0
    assert held(store) == {"spare", "late"}


@pytest.mark.parametrize("newcomer", ["lease", "export"])
def test_a_user_that_comes_after_the_survey_is_spared(gc, store, monkeypatch, newcomer):
    def arrive():
        demo = entry(store, "demo")
        if newcomer == "lease":
            leases.lease(str(demo / "receipt.json"))
        else:
            write_tree(store, {"exports-v1/x/uses.json": f'["{demo.relative_to(store)}"]'})

    # gc clears the logs after it has listed the entries, and before it removes any.
    log, unlink = write_tree(store / "logs-v1", {"old.json": ""}) / "old.json", os.unlink
    monkeypatch.setattr(
        os, "unlink", lambda path, **at: (path == str(log) and arrive(), unlink(path, **at))
    )
    gc("--max-size", "0")
    assert held(store) == {"demo", "base"}


def is_waited_for(path):
    inode = f":{path.stat().st_ino} "
    return any("->" in row and inode in row for row in Path("/proc/locks").read_text().split("\n"))


def test_a_user_that_loses_the_race_installs_again(gc, store):
    spare = entry(store, "spare")
    with locks.attempt(str(spare / "receipt.json")):
        child = start([*COMMAND, "install", "spare"])
        wait_until(lambda: is_waited_for(spare / "receipt.json") or child.poll() is not None)
        spare.rename(store / "aside")
    assert "spare 1.0 is ready" in finish(child).stderr
    assert (spare / "root/bulk").exists()


def test_a_lock_that_gc_removed_is_taken_anew(tmp_path):
    path = write_tree(tmp_path, {"lock": ""}) / "lock"
    program = "import logging, sys\nfrom extdeps.platform import leases, locks\n"
    program += "logging.basicConfig(level=logging.INFO)\n"
    program += "with locks.exclusive(sys.argv[1], 'testing'): print(locks.is_held(sys.argv[1]))"
    with locks.attempt(str(path)):
        child = start([sys.executable, "-c", program, path])
        assert "Waiting" in child.stderr.readline()
        path.unlink()
    assert finish(child).stdout == "True\n"


def test_a_kill_at_any_step_leaves_whole_entries(gc, store):
    program = """
import os, sys
from extdeps.commands.gc import Collector
from extdeps.commands.gc_entries import list_entries
from extdeps.store.layout import Store

store = Store(os.environ["EXTDEPS_HOME"])
sizes = {name: entry.size for name, entry in list_entries(store).items()}
kills = 0
while True:
    if os.fork() == 0:
        steps = iter([False, True])
        def die(event, arguments):

            if event in ("os.rename", "os.remove") and next(steps):
                os.kill(os.getpid(), 9)
        sys.addaudithook(die)
        Collector(store).collect(max_size=0)
        os._exit(0)
    status = os.wait()[1]
    stock = list_entries(store)
    for name, entry in stock.items():
        assert entry.size == sizes[name] and stock.keys() >= {*entry.needs, *entry.wants}, name
    if status != 9:
        break
    kills += 1
print(status, kills > len(sizes))
"""
    assert run_python(program) == "0 True"
    assert tree(store) == {}


def test_list_gives_each_copy_s_size(gc, store, run):
    spare = entry(store, "spare")
    size = sum(path.lstat().st_size for path in spare.rglob("*") if not path.is_dir())
    os.link(spare / "root/bulk", spare / "root/same")
    [report] = [one for one in json.loads(run("list", "--json").stdout) if one["name"] == "spare"]
    assert report["copies"][0]["bytes"] == size
    assert "1.0 MB" in run("list").stdout


def test_no_store_is_made(run, store):
    assert "Freed 0 B" in run("gc", "--max-size", "1GB").stderr
    assert not store.exists()


def test_sizes_and_ages_as_people_write_them(run):
    sizes = {"2GB": 2e9, " 2 gb": 2e9, "500M": 5e8, "1.5GiB": 3 << 29, "10 bytes": 10, "0": 0}
    assert {text: parse_size(text) for text in sizes} == sizes
    ages = {"30d": 30 * DAY, "2 Weeks": 14 * DAY, "1d12h": 1.5 * DAY, "90min": 5400, "0": 0}
    assert {text: parse_age(text) for text in ages} == ages
    for text in ("-1", "1,5GB", "big", "", "nan"):
        assert "is not a size" in run("gc", f"--max-size={text}", status=2).stderr
    for text in ("30", "-1d", "5ms", ""):
        assert "is not an age" in run("gc", f"--older-than={text}", status=2).stderr
    assert "minutes or months" in run("gc", "--older-than=6m", status=2).stderr
