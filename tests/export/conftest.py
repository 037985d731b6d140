import pytest
from export_support import PROGRAM
from support.libraries import Recipes, write_tree

_STEERING = (
    *("CXX", "CXXFLAGS", "CFLAGS", "CPPFLAGS", "LDFLAGS", "MAX_JOBS", "LD_LIBRARY_PATH"),
    *("CMAKE_PREFIX_PATH", "PKG_CONFIG_PATH", "GITHUB_ENV", "GITHUB_PATH", "TORCH_CUDA_ARCH_LIST"),
)


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """The current folder, with main.cc in it."""
    for name in _STEERING:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(write_tree(tmp_path / "work", {"main.cc": PROGRAM}))
    return tmp_path / "work"


@pytest.fixture
def recipes(store, tmp_path, monkeypatch):
    """Recipes that include demo's, with an empty store and an empty cache folder."""
    builder = Recipes(tmp_path / "recipes")
    builder.write()
    monkeypatch.setenv("EXTDEPS_RECIPES", str(builder.folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return builder
