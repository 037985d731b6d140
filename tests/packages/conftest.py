import os

import pytest
from support.channel import Channel
from support.project_fixtures import *  # noqa: F403


@pytest.fixture(autouse=True)
def quickly(base_store):
    pass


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
