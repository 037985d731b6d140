"""Fixtures for tests that start from an empty store and a plain environment."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

import extdeps
from extdeps.cli.app import app
from support.compilers import Wrapper
from support.libraries import Recipes
from support.server import Server

_STEERING = (
    *("CXX", "CXXFLAGS", "LDFLAGS", "MAX_JOBS", "cc_path"),
    *("CONDA_PREFIX", "CMAKE_PREFIX_PATH", "CPATH", "CPLUS_INCLUDE_PATH"),
)


@pytest.fixture(autouse=True)
def plain_environment(store, monkeypatch):
    for name in list(os.environ):
        if name in _STEERING or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def recipes(tmp_path, monkeypatch):
    builder = Recipes(tmp_path / "recipes")
    monkeypatch.setenv("EXTDEPS_RECIPES", str(builder.folder))
    return builder


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def cli():
    """Runs the command in this process."""
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    """The real compiler, as CXX, with its calls noted."""
    wrapper = Wrapper(tmp_path / "noting-g++")
    monkeypatch.setenv("CXX", str(wrapper))
    return wrapper


@pytest.fixture
def refused(store):
    """The words of an install that must fail with `kind`, and leave the store's entries alone."""

    def entries():
        return sorted(Path(store).glob("libraries-v2/*/*")), list(store.glob("staging-v1/*"))

    def install(kind, spec="demo", **options):
        before = entries()
        with pytest.raises(kind) as caught:
            extdeps.install(spec, **options)
        assert caught.value.hint
        assert entries() == before
        return str(caught.value)

    return install
