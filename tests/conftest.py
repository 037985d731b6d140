import gc
import os
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import fork_server
from support.known_compiler import remember_compiler

import extdeps
from extdeps.ops.building import OpBuilder
from extdeps.ops.targets import code_project
from extdeps.session import Session
from extdeps.store.layout import Store
from extdeps.store.receipt import installed_entries

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# The developer's own settings must not steer the tests.
for name in list(os.environ):
    if name.startswith("EXTDEPS_"):
        del os.environ[name]

# Idle threads would spin, in every process that a test starts.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_WAIT_POLICY="passive")

# A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


# At the usual threshold, a tenth of the time goes on collections that find nothing.
gc.set_threshold(50_000)


def pytest_runtest_logfinish():
    # What is left after a test is mostly there to stay, and collections would walk it each time.
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def shared_store(tmp_path_factory):
    """The store of every test that does not ask for an empty one. Parallel workers share it."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "store"
    folder = Path(os.environ.get("TEST_STORE", folder))  # a parent test's, for checks in a child
    os.environ["EXTDEPS_HOME"] = str(folder)
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder}-inductor"  # and not what other runs left
    yield folder
    # A download outranks the machine's copy, so it would change libraries under a running test.
    receipts = [one for one in installed_entries(Store(str(folder))).values() if one]
    found = {(one.name, one.cuda) for one in receipts if one.origin in ("system", "conda")}
    downloaded = {(one.name, one.cuda) for one in receipts if one.origin == "download"}
    assert not found & downloaded, "a test that insists on a download needs a store of its own"


@pytest.fixture(scope="session", autouse=True)
def forks():
    with fork_server.serving():
        yield


@pytest.fixture(autouse=True)
def shortcuts(request, monkeypatch):
    """Not for the tests that are about those steps, or about the real thing from end to end."""
    if request.path.parent.name not in ("build", "faults", "fetch", "real_packages"):
        remember_compiler(monkeypatch.setattr)
        fork_server.fork_solvers(monkeypatch.setattr)


@pytest.fixture(scope="session")
def shared_base(shared_store):
    """A base store with what all ops need: the bridge, the runtime, and the op for inline code."""
    folder = shared_store.with_name("base")
    session = Session(EXTDEPS_HOME=str(folder), CXX="", CXXFLAGS="", LDFLAGS="")
    OpBuilder(session).build_ops(code_project())
    return folder


@pytest.fixture(scope="session")
def fill(shared_base):
    """Copies the bridge and the runtime into a store that must hold them itself."""

    def copy(store):
        for label in ("bridge", "runtime"):
            [key] = shared_base.glob(f"builds-v1/{label}-*")
            shutil.copytree(key, store / "builds-v1" / key.name, dirs_exist_ok=True)

    return copy


@pytest.fixture
def base_store(shared_base, monkeypatch):
    """For a test with an empty store that is not about compiling those, or about shipping them."""
    monkeypatch.setenv("EXTDEPS_BASE_STORES", str(shared_base))


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An empty store."""
    folder = tmp_path / "store"
    monkeypatch.setenv("EXTDEPS_HOME", str(folder))
    return folder


@pytest.fixture(scope="session", params=os.environ.get("TEST_MKL_VERSIONS", "3.2.0 2.2.0").split())
def mkl(request, shared_store):
    if request.param == "3.2.0" and os.uname().machine != "x86_64":
        pytest.skip("oneDNN 3.2.0 is published only for x86_64 processors")
    return extdeps.load(f"mkl=={request.param}")


@pytest.fixture(scope="session")
def matmul(shared_store):
    return extdeps.load("mkl").matmul
