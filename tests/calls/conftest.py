import pytest

import extdeps


@pytest.fixture(scope="session")
def matmul(shared_store):
    return extdeps.load("mkl").matmul
