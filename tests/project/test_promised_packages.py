"""A release's conda and PyPI packages, and what it locked, bound and built with them, still work.

The release makes them from a loopback server, which is gone when the working tree uses them.
"""

import os
import subprocess
import tomllib

import pytest
from support.archives import File, Symlink, wheel
from support.channel import PLACEHOLDER, Channel, package_files
from support.libraries import shared_object, source_text, write_tree
from support.releases import Release, libraries_in
from support.server import Server

pytestmark = pytest.mark.packaging

RELEASES = ["b303ad3"]
TOP_H = """
#define TOP_LIMIT 7
typedef struct { int low; double high; } top_range;
#ifdef __cplusplus
extern "C"
#endif
int top_answer(void);
"""
MAIN_C = '#include <stdio.h>\n#include <top.h>\nint main(void) { printf("%d", top_answer()); }\n'
BUILD = ["run", "--", "sh", "-c", 'gcc main.c $LDFLAGS -ltop -o "$0"']
PROGRAM = """
import ctypes, extdeps
top = extdeps.bind("conda:top", "top.h", lock=True)
print(top.top_answer(), top.TOP_LIMIT, ctypes.sizeof(top.top_range))
root = extdeps.load("conda:top").library.root
print(open(f"{root}/share/top/prefix").read() == str(root))
print(extdeps.load("pypi:spoke", lock=True).library.cdll.spoke_answer())
"""
PRINTED = "42 7 16\nTrue\n5\n"


def publish(server):
    """Returns the settings that lead to the packages."""
    channel, base = Channel(server), package_files("base", 2)
    subdir = "linux-" + os.uname().machine.replace("x86_64", "64")
    top = package_files("top", 40, base) | {"include/top.h": TOP_H, "share/top/prefix": PLACEHOLDER}
    channel.add("base", files=base, subdir=subdir)
    channel.add("top", "1.0", top, ["base"], subdir, prefixed={"share/top/prefix": "text"})
    channel.add("side", files=package_files("side", 1, base), depends=["base"], subdir=subdir)
    files = package_files("spoke", 5).items()
    entries = {f"spoke/{name}": file for name, file in files if not isinstance(file, Symlink)}
    server.publish("spoke", *wheel("spoke", "1.0", entries))
    unset = dict.fromkeys(os.environ)
    return unset | server.pip_environment() | {"EXTDEPS_CONDA_CHANNEL": channel.url}


@pytest.fixture(scope="module", params=RELEASES)
def release(request, tmp_path_factory):
    made = Release(request.param, tmp_path_factory)
    made.write_project("conda:top", "conda:side", "pypi:spoke")
    write_tree(made.folder, {"main.c": MAIN_C})
    with Server() as server:
        old = publish(server) | made.settings | made.old
        made.command("lock", **old)
        made.command("fetch", "--dest", "mirror", **old)
        made.command("install", **old)
        made.command(*BUILD, "old-main", **old)
        assert made.run("-c", PROGRAM, **old | {"EXTDEPS_RECORD": "kernels.json"}) == PRINTED
        made.sbom = made.command("sbom", **old)
    made.settings["EXTDEPS_OFFLINE"] = 1
    return made


def output_of(program):
    return subprocess.run([program], capture_output=True, text=True, check=True).stdout


def test_its_store_lock_file_and_c_program(release):
    """In place, since a C program holds the store's path."""
    store, lock = release.folder / "store", release.folder / "extdeps.lock"
    before, locked = libraries_in(store), lock.read_text()
    assert tomllib.loads(locked)["schema"] == 2
    for words in (["lock", "--check"], ["lock"], ["install"], ["install", "conda:top"], ["verify"]):
        release.command(*words)
    release.command("install", "conda:side", "conda:top")
    assert not [*store.glob("libraries-v2/*"), *store.glob("prefixes-v1/*")]
    assert release.run("-c", PROGRAM) == PRINTED
    assert release.command("sbom") == release.sbom
    assert (libraries_in(store), lock.read_text()) == (before, locked)

    release.command("gc", "--max-size", "1")  # which must see that an export needs the libraries
    assert output_of(release.folder / "old-main") == "42"
    release.command(*BUILD, "new-main")
    assert output_of(release.folder / "new-main") == "42"


def test_its_store_at_another_path(release, tmp_path):
    assert release.run("-c", PROGRAM, **release.copy_of_store(tmp_path)) == PRINTED


@pytest.mark.parametrize(
    "specs", [[], ["conda:top", "conda:side", "pypi:spoke"]], ids=["locked", "by name"]
)
def test_its_mirror_and_recorded_binding_fill_an_empty_store(specs, release, tmp_path):
    release.command("install", *specs, EXTDEPS_HOME=tmp_path, EXTDEPS_MIRROR="mirror")
    release.command("build", "kernels.json", EXTDEPS_HOME=tmp_path)
    assert release.run("-c", PROGRAM, EXTDEPS_HOME=tmp_path, EXTDEPS_NO_COMPILE=1) == PRINTED


@pytest.mark.parametrize("commit", RELEASES)
def test_a_new_prefix_takes_a_package_from_its_entry(commit, tmp_path_factory):
    """It wrote its private names over the real ones, and over a symbol version of the same name."""
    made, soname = Release(commit, tmp_path_factory), "libbase.so.1"
    data = shared_object(source_text("base", 2), soname, "-Wl,--default-symver")
    base = package_files("base") | {f"lib/{soname}": File(data)}
    subdir = "linux-" + os.uname().machine.replace("x86_64", "64")
    with Server() as server:
        channel = Channel(server)
        path = channel.add("base", "5", base, subdir=subdir)
        for name in ("old", "new"):
            channel.add(name, "1", package_files(name, 40, base), ["base"], subdir)
        made.settings["EXTDEPS_CONDA_CHANNEL"] = channel.url
        made.command("install", "conda:old", **made.old)
        made.command("install", "conda:new")
        assert len(server.asked(path)) == 1
    calls = "[extdeps.load(f'conda:{n}').library.cdll[f'{n}_answer']() for n in ('old', 'new')]"
    assert made.run("-c", f"import extdeps; print({calls})") == "[42, 42]\n"
    made.command("verify")
