import pytest
from support.libraries import detection, library_files, write_tree
from support.store_fixtures import *  # noqa: F403


@pytest.fixture
def assert_sound(cli, store):
    """Checks that whatever is published is whole, and that no work is left lying about."""

    def check():
        verdict = cli("verify")
        assert verdict.exit_code == 0, verdict.output
        assert list(store.glob("staging-v1/*")) == []
        assert list(store.glob("libraries-v2/*/*.tmp")) == []

    return check


@pytest.fixture
def found_copy(recipes, tmp_path, monkeypatch):
    """A function that puts a copy of `demo` on the machine, after those that are there."""
    recipes.write(variants=[], detect=detection())
    folders = []

    def add(name, **keys):
        folders.append(write_tree(tmp_path / name, library_files(**keys)))
        monkeypatch.setenv("CMAKE_PREFIX_PATH", ":".join(map(str, folders)))
        return folders[-1]

    return add
