"""Does the work of the case that the argument names, in this process."""

import sqlite3
import ssl
import sys

import numpy
from bound import BOUND
from table import CASES

import extdeps


def use_pythons_own_libraries():
    assert ssl.create_default_context().get_ciphers()
    assert sqlite3.connect(":memory:").execute("select 6 * 7").fetchone() == (42,)
    assert (numpy.ones((64, 64)) @ numpy.ones((64, 64)))[0, 0] == 64


def work(case):
    if case.name in BOUND:
        BOUND[case.name](*case.needs)
    else:
        extdeps.code(
            (),
            "int32",
            cpu_header=f'#include "{case.path}"',
            cpu_src="::work(); @out() = 0;",
            needs=case.needs,
            extra_flags=case.standard_flags,
        )


if __name__ == "__main__":
    use_pythons_own_libraries()
    work(CASES[sys.argv[1]])
    use_pythons_own_libraries()
