"""`remove` and `install --force`, while another process uses the library."""

import subprocess
import sys

import pytest
from support.children import finish, run_cli, run_python, start

import extdeps

USER = """
import extdeps, sys
library = extdeps.load("demo").library
print("loaded", flush=True)
sys.stdin.readline()
print(open(library.include_dirs[0] + "/demo.h").read().split()[-1])
"""


@pytest.mark.parametrize("is_replaced", [False, True])
def test_remove_names_the_user_and_leaves_it_undisturbed(is_replaced, recipes, cli, store):
    recipes.write()
    user = start([sys.executable, "-c", USER], stdin=subprocess.PIPE)
    assert user.stdout.readline() == "loaded\n"
    for _ in range(2 * is_replaced):
        assert cli("install", "--force", "demo").exit_code == 0
    refusal = cli("remove", "demo")
    assert refusal.exit_code == 1 and f"in use by process {user.pid} (python" in refusal.stderr
    assert finish(user).stdout == "demo_answer();\n"
    assert cli("remove", "demo").exit_code == 0
    assert list(store.glob("libraries-v2/*")) == []


@pytest.mark.slow
def test_loads_and_checks_go_on_while_it_is_replaced_again_and_again(recipes, tmp_path):
    smoke = recipes.write() / "smoke.cc"
    extdeps.install("demo")
    loop = "import extdeps\nfor _ in range(20): extdeps.install('demo', force=True)"
    forcing = start([sys.executable, "-c", loop])
    while forcing.poll() is None:
        edited = tmp_path / "edited.cc"  # so that the test is built and run again
        edited.write_text(smoke.read_text() + "\n")
        edited.replace(smoke)
        assert run_python("print(extdeps.load('demo').library.cdll.demo_answer())") == "42"
        assert (result := run_cli("verify")).returncode == 0, result.stdout
    assert (result := finish(forcing)).returncode == 0, result.stderr
