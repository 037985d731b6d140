import pytest
from support.traced_ops import compiled_ops, stateful_ops, writing_ops

import extdeps


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.fixture(scope="session")
def ops(shared_store):
    return compiled_ops()


@pytest.fixture
def stateful(shared_store):
    ops = stateful_ops()
    ops.restart()
    return ops


@pytest.fixture(scope="session")
def writing(shared_store):
    return writing_ops()


@pytest.fixture(scope="session")
def conv(shared_store):
    return extdeps.load("mkl").conv
