import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def kept(shared_store):
    """Where the store, the reference results and the downloads go. Parallel workers share it."""
    folder = Path(os.environ.get("TEST_PACKAGES_DIR") or shared_store.parent / "real_packages")
    folder.mkdir(parents=True, exist_ok=True)
    return folder.resolve()
