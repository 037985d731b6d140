"""extdeps inside programs that reap children, fork, patch the library or close their streams."""

import subprocess

import pytest
from support.children import COMMAND, run_python
from support.compilers import Wrapper

import extdeps

REAPERS = {
    "ignores SIGCHLD": "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
    "reaps in a handler": "signal.signal(signal.SIGCHLD, reap)",
    "runs under eventlet": "import eventlet; eventlet.monkey_patch()",
}
OUTCOMES = """
    import os, signal

    def reap(*_):
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            pass

    {}
    for name in ("good", "exits", "crashes", "broken"):
        try:
            print(extdeps.install(name).smoke)
        except extdeps.SmokeTestError as error:
            print(error.message.splitlines()[0])
"""


@pytest.mark.parametrize("host", REAPERS)
def test_every_exit_status_is_the_true_one(host, recipes):
    recipes.write("good")
    recipes.write("exits", smoke="int main() { return 3; }")
    recipes.write("crashes", smoke='extern "C" int raise(int); int main() { raise(11); }')
    recipes.write("broken", smoke="not C++")
    good, exits, crashes, broken = run_python(OUTCOMES.format(REAPERS[host])).splitlines()
    assert good == "ran"
    assert exits.endswith("exited with status 3")
    assert "killed by signal 11" in crashes
    assert "cannot compile" in broken


def test_a_lost_status_is_a_failure(recipes, refused):
    killer = 'extern "C" int getppid(), kill(int, int); int main() { kill(getppid(), 9); }'
    recipes.write(smoke=killer)
    assert "killed by signal 9" in refused(extdeps.SmokeTestError)


@pytest.mark.parametrize("closed", ["2>&-", ">&-", "<&- >&- 2>&-"])
def test_closed_streams(closed, recipes):
    recipes.write()
    for words in ("install demo", "install demo", "verify", "list --json"):
        assert (
            subprocess.run(["sh", "-c", f'"$@" {words} {closed}', "sh", *COMMAND]).returncode == 0
        )


FORKS = """
    import os, threading, time
    import numpy as np

    def work(_=None):
        ones = np.ones((300, 300), "f4")
        number = extdeps.code((1,), "int32", cpu_src=f"@out(0) = {os.environ['NUMBER']};")
        return int(number[0] + extdeps.load("mkl").matmul(ones, ones)[0, 0])

    thread = threading.Thread(target=work)
    thread.start()
    children = []
    while not children or (thread.is_alive() and len(children) < 12):
        if (child := os.fork()) == 0:
            os._exit(work() != int(os.environ["NUMBER"]) + 300)
        children.append(child)
        time.sleep(0.01 * len(children))
    thread.join()
    print({os.waitpid(child, 0)[1] for child in children})
"""


def test_forks_while_another_thread_imports_compiles_and_first_calls(shared_store):
    env = {"EXTDEPS_HOME": shared_store, "NUMBER": 7, "OMP_WAIT_POLICY": "passive"}
    run_python("extdeps.install('mkl')", env=env)
    assert run_python(FORKS, env=env) == "{0}"


def test_a_pool_forked_in_the_middle_of_a_compile(recipes, tmp_path):
    recipes.write()
    held, key = tmp_path / "held", tmp_path / "open"
    gate = f"touch {held}; until [ -e {key} ]; do sleep 0.02; done"
    program = """
        import multiprocessing, os, threading, time

        def work(_=None):
            return extdeps.install("demo").smoke

        thread = threading.Thread(target=work)
        thread.start()
        while not os.path.exists(sys.argv[1]):
            time.sleep(0.01)
        with multiprocessing.get_context("fork").Pool(8) as pool:
            results = pool.map_async(work, range(8), 1)
            open(sys.argv[2], "w").close()
            thread.join()
            print(*set(results.get()))
    """
    assert run_python(program, held, key, env={"CXX": Wrapper(tmp_path / "g++", gate)}) == "ran"


def test_a_spawn_that_returns_before_its_child_has_a_group():
    """As under qemu, where vfork is a plain fork. The late child only sleeps: it is no watchdog."""
    code = """
        import os, time
        from extdeps import tasks

        def spawn(*arguments, real=os.posix_spawn, **options):
            if options["setpgroup"]:
                return real(*arguments, **options)
            if child := os.fork():
                return child
            time.sleep(5)
            os._exit(0)

        os.posix_spawn = spawn
        print(tasks.run(["/bin/true"], environ={}).status)
    """
    assert run_python(code) == "0"
