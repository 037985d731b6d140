import logging
from pathlib import Path

import pytest

import extdeps


@pytest.fixture(scope="session")
def op_sources():
    return Path(__file__).parent / "sources"


@pytest.fixture(scope="session")
def tour(op_sources, shared_store):
    """One library for many tests, since a compile costs more than all their calls together."""
    return extdeps.compile_custom_ops(sorted((op_sources / "tour").iterdir()))


@pytest.fixture
def compiled_kernels(caplog):
    """A function that lists the kernels that this test has compiled so far."""
    caplog.set_level(logging.INFO, "extdeps")
    return lambda: [
        line for line in caplog.messages if line.startswith("Compiling") and " kernel " in line
    ]
