"""Making the platforms, from Debian's and conda-forge's packages."""

import json
import os
import shutil
import subprocess

MACHINE = os.uname().machine
CONDA_PLATFORM = "linux-64" if MACHINE == "x86_64" else f"linux-{MACHINE}"
_CONDA_FORGE = ("--override-channels", "-c", "conda-forge")


def run(*command, **options):
    """What it prints. Its errors go to pytest's report."""
    words = list(map(str, command))
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def made_once(folder, make, *arguments):
    """Makes the folder again if the last try did not end, or had other arguments."""
    mark = folder.with_name(f"{folder.name}.made")
    if not (folder.exists() and mark.exists() and mark.read_text() == repr(arguments)):
        mark.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        make(folder, *arguments)
        mark.write_text(repr(arguments))
    return folder


def install_from_debian(*packages):
    """On this machine, unless it has them."""
    query = ["dpkg-query", "-W", "-f", "${Status}\n", *packages]
    if subprocess.run(query, capture_output=True).stdout.count(b"ok installed") < len(packages):
        run("apt-get", "update", "-qq")
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *packages]
        run("env", "DEBIAN_FRONTEND=noninteractive", *install)


def newest_conda_python():
    found = json.loads(run("micromamba", "search", "--json", *_CONDA_FORGE, "python"))
    versions = (package["version"] for package in found["result"]["pkgs"])
    releases = (version for version in versions if version.replace(".", "").isdecimal())
    return max(releases, key=lambda version: [*map(int, version.split("."))])


def conda_prefix(folder, *specs):
    run("micromamba", "create", "-y", "-q", "-p", folder, *_CONDA_FORGE, *specs)


def debian_root(folder, architecture, *packages):
    """The packages and all that they need, from this machine's apt sources.

    They are only unpacked. None of their scripts runs, so qemu's registers nothing on this machine.
    """
    state = folder / "apt"
    for part in ("lists/partial", "archives/partial"):
        (state / part).mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": architecture,
        "APT::Architectures": architecture,
        "APT::Sandbox::User": "root",  # its own user may not reach this folder
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    for archive in state.glob("archives/*.deb"):
        run("dpkg-deb", "--extract", archive, folder)
    shutil.rmtree(state)


def glibc_root(folder, glibc, *specs):
    """conda-forge's sysroot, which is a distribution's own glibc, with the specs in /opt/conda."""
    prefix = folder / "opt/conda"
    command = ["micromamba", "create", "-y", "-q", "-p", prefix, "--relocate-prefix", "/opt/conda"]
    specs = [f"sysroot_{CONDA_PLATFORM}={glibc}", "bash", "coreutils", *specs]
    run("env", f"CONDA_OVERRIDE_GLIBC={glibc}", *command, *_CONDA_FORGE, *specs)
    sysroot = prefix / f"{MACHINE}-conda-linux-gnu/sysroot"
    shutil.copytree(sysroot, folder, symlinks=True, dirs_exist_ok=True)
    shutil.rmtree(folder / "usr/include")
    (folder / "bin").symlink_to("usr/bin")
    (folder / "usr/bin/sh").symlink_to("/opt/conda/bin/bash")
    (folder / "usr/bin/env").symlink_to("/opt/conda/bin/env")
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):  # every distribution has them
        shutil.copy(prefix / "lib" / name, folder / "usr/lib64")
