"""What a user does first, run on a platform by the Python that extdeps is installed in.

It works in the current folder, by the lock file if there is one, and writes what it found out
about the platform into `platform.json`. That Python also has pyodbc, which needs unixODBC.
"""

import json
import math
import os
import platform
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import references

import extdeps

LOCK = True if Path("extdeps.lock").exists() else None
STORE = os.environ["EXTDEPS_HOME"]


def python(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def command(name, spec):
    """Without a SPEC, a command takes all that the lock file pins."""
    python("-m", "extdeps", name, *([] if LOCK else [spec]))


def install_mkl():
    command("install", "mkl")
    library = extdeps.load("mkl", lock=LOCK, install=False).library
    assert (library.origin, library.smoke) == ("download", "ran"), library.smoke


def call_its_ops():
    installed = {*Path(STORE).glob("builds-*/*/*")}
    mkl = extdeps.load("mkl", lock=LOCK)
    random = np.random.default_rng(0)
    a, b, x, w, dy = (
        random.standard_normal(shape, dtype="f4")
        for shape in [(33, 65), (17, 65), (2, 8, 9, 7), (16, 8, 3, 3), (2, 16, 5, 7)]
    )
    options = {"strideh": 2, "paddingh": 1, "paddingw": 1}
    same = (2, 1), (1, 1), (1, 1)
    for got, expected in [
        (mkl.matmul(a, b, trans_b=True), references.matmul(a, b, trans_b=True)),
        (mkl.conv(x, w, **options), references.conv(x, w, *same)),
        (
            mkl.conv_backward_x(w, dy, height=9, width=7, **options),
            references.conv_backward_x(w, dy, (9, 7), *same),
        ),
        (
            mkl.conv_backward_w(x, dy, kh=3, kw=3, **options),
            references.conv_backward_w(x, dy, (3, 3), *same),
        ),
    ]:
        np.testing.assert_allclose(got, expected, atol=1e-3)
    assert installed and {*Path(STORE).glob("builds-*/*/*")} == installed, "compiled again"


def text_from(source, *inputs, header="", **options):
    """What inline code writes to the stream `text`."""
    source = f"std::ostringstream text;\n{source}\ntext.str().copy((char*)out0_p, out0_shape0);"
    header = f"#include <sstream>\n{header}"
    written = np.zeros(200, "u1")
    extdeps.code(list(inputs), [written], cpu_src=source, cpu_header=header, lock=LOCK, **options)
    return written.tobytes().rstrip(b"\0").decode()


def use_streams():
    header = "#include <fstream>\n#include <iomanip>\n#include <iostream>"
    source = """
        double sum = 0;
        #pragma omp parallel for reduction(+ : sum)
        for (index_t i = 0; i < in0_shape0; i++) sum += @in0(i);
        std::ofstream("sum.txt") << sum;
        double read = 0;
        std::ifstream("sum.txt") >> read;
        std::cout << "The sum is " << read << std::endl;
        text << std::fixed << std::setprecision(2) << read << " " << std::cout.good();
    """
    values = np.arange(100) / 8
    text = text_from(source, values, header=header)
    assert text == f"{values.sum():.2f} 1", text

    try:
        text_from('text << std::stoi("no number");')
    except extdeps.Error as error:
        assert "stoi" in str(error), error
    else:
        raise AssertionError("the standard library's exception was lost")


def use_a_package():
    command("install", "conda:gsl")
    header = "#include <gsl/gsl_sf_gamma.h>"
    text = text_from("text << gsl_sf_gamma(4.5);", header=header, needs=["conda:gsl"])
    assert text == f"{math.gamma(4.5):g}", text


def bind():
    gsl = extdeps.bind("conda:gsl", "gsl/gsl_sf_gamma.h", lock=LOCK)
    assert math.isclose(gsl.gsl_sf_gamma(4.5), math.gamma(4.5))

    truth = extdeps.bind("conda:gsl", str(Path(__file__).with_name("truth.h")), lock=LOCK)
    result = truth.signed_value()
    assert truth.j0_has_sign(0.0, True, result) is True
    assert result.is_positive is True and math.isclose(result.value, 1)
    assert truth.j0_has_sign(3.0, True, result) is False  # its first zero is near 2.4
    assert result.is_positive is False


def sync():
    command("sync", "conda:unixodbc")
    Path("odbcinst.ini").write_text("[Made up]\nDriver = none.so\n")
    os.environ["ODBCSYSINI"] = os.getcwd()
    code = "import pyodbc; print(pyodbc.drivers(), open('/proc/self/maps').read())"
    drivers, _, maps = python("-c", code).partition("] ")
    assert "'Made up'" in drivers, drivers
    # The machine may have a copy too.
    copies = {line.split()[-1] for line in maps.splitlines() if "/libodbc" in line}
    assert copies and all(path.startswith(STORE) for path in copies), copies


def describe_the_platform():
    source = """
        #ifdef __clang__
        text << "clang " << __clang_major__ << "." << __clang_minor__;
        #else
        text << "gcc " << __GNUC__ << "." << __GNUC_MINOR__;
        #endif
    """
    found = {
        "processor": platform.machine(),
        "python": platform.python_version(),
        "python_prefix": sys.base_prefix,
        "glibc": os.confstr("CS_GNU_LIBC_VERSION").split()[1],
        "compiler": text_from(source),
        "fetched_compiler": any(Path(STORE).glob("libraries-*/gxx-*")),
    }
    Path("platform.json").write_text(json.dumps(found))
    print(found)


if __name__ == "__main__":
    assert Path(extdeps.__file__).is_relative_to(sys.prefix), extdeps.__file__
    steps = install_mkl, call_its_ops, use_streams, use_a_package, bind, sync, describe_the_platform
    for step in steps:
        began = time.monotonic()
        step()
        print(f"{step.__name__}: {time.monotonic() - began:.0f} s", flush=True)
