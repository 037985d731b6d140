"""Sixteen ranks under Open MPI load one library and its ops from a cold store."""

import os
import sys

import pytest
from support import demo_ops
from support.children import finish, start

pytestmark = pytest.mark.tools

RANKS = 16
MPIRUN = (
    *(
        "mpirun",
        "-n",
        RANKS,
        "--oversubscribe",
        "--bind-to",
        "none",
        "--host",
        f"localhost:{RANKS}",
    ),
    *(
        "--mca",
        "btl",
        "self,vader",
        "--mca",
        "oob_tcp_if_include",
        "lo",
        "--mca",
        "plm",
        "isolated",
    ),
    *(["--allow-run-as-root"] if os.geteuid() == 0 else []),
)


@pytest.fixture
def ranks(recipes, server, assert_sound):
    recipes.write(variants=[recipes.variant(server=server)], files=demo_ops.FILES)

    def run(before="", **env):
        result = finish(start([*MPIRUN, sys.executable, "-c", f"{before}\n{demo_ops.USE}"], env))
        assert result.returncode == 0, result.stderr
        assert result.stdout.count(demo_ops.PRINTED) == RANKS
        assert_sound()

    return run


def test_one_download_and_one_compile_of_each_thing(ranks, server, compiler):
    ranks()
    assert len(server.requests) == 1
    assert len(compiler.compiles) == demo_ops.COMPILES


def test_with_locks_that_do_nothing_all_get_the_answer(ranks, server, store):
    # Every rank now compiles everything, and -O0 halves that.
    ranks("import fcntl; fcntl.flock = lambda file, operation: None", CXXFLAGS="-O0")
    assert len(server.requests) > 1, "the ranks never raced"
    assert len(list(store.glob("libraries-v2/*"))) == 1
    assert len(list(store.glob("builds-v1/*/*"))) == demo_ops.COMPILES - 1
