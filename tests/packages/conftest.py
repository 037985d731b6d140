import os
from types import SimpleNamespace

import pytest
from support.channel import Channel
from support.fork_server import run_forked
from support.project_fixtures import *  # noqa: F403

from extdeps import tasks
from extdeps.fetch import conda


@pytest.fixture(autouse=True)
def quickly(base_store, monkeypatch):
    """With the shared base store, and a solver whose process has its imports already."""

    def run(command, environ, timeout):
        ended = run_forked(command[2:], environ, timeout=timeout)
        return tasks.ProcessResult(ended.returncode, ended.stdout + ended.stderr, False)

    monkeypatch.setattr(conda, "tasks", SimpleNamespace(run=run))


@pytest.fixture
def channel(server, monkeypatch):
    if os.uname().machine != "x86_64":
        pytest.skip("its packages are published for x86_64 processors")
    made = Channel(server)
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", made.url)
    return made


@pytest.fixture
def index(server, monkeypatch):
    """The server, as pip's only index."""
    wanted = server.pip_environment()
    for name in os.environ.keys() - wanted.keys():
        monkeypatch.delenv(name)
    for name, value in wanted.items():
        monkeypatch.setenv(name, value)
    return server
