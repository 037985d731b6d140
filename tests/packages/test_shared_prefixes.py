"""Conda packages that are solved together share one prefix, and each SPEC is a view of it."""

import json
import subprocess
from pathlib import Path

import pytest
from support.archives import File, Symlink, noise
from support.channel import PLACEHOLDER, package_files
from support.children import read_only, run_cli, run_python
from support.libraries import header_text, shared_object

import extdeps
from extdeps.store.files import tree_size

COUNT = """
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
extern "C" int host_answer() {
    char path[4096];
    %s
    int count = 0;
    if (DIR* folder = opendir(path))
        while (dirent* entry = readdir(folder)) count += entry->d_name[0] != '.';
    return count;
}
"""
WAYS = {
    "by its prefix": f'snprintf(path, sizeof path, "%s", "{PLACEHOLDER}/lib/plugins");',
    "beside itself": "Dl_info self; dladdr((void*)host_answer, &self);"
    "strcpy(path, self.dli_fname); strcpy(strrchr(path, '/'), \"/plugins\");",
}


def add_host(channel, way="by its prefix"):
    """A library that counts its plugins, and a plugin."""
    data = shared_object(COUNT % WAYS[way], "libhost.so.1", "-fno-builtin", "-ldl", "-lc")
    files = {
        "include/host.h": header_text("host"),
        "lib/libhost.so.1": File(data, 0o755),
        "lib/libhost.so": Symlink("libhost.so.1"),
    }
    channel.add(
        "host", files=files, prefixed={"lib/libhost.so.1": "binary"} if "prefix" in way else {}
    )
    channel.add("plugin", files={"lib/plugins/a": "a"})
    return files


def answers(*specs, **options):
    program = f"""
        for spec in sys.argv[1:]:
            print(extdeps.load(spec, **{options}).library.cdll[spec[6:] + "_answer"]())
    """
    return list(map(int, run_python(program, *specs, warm=True).split()))


@pytest.mark.parametrize("way", WAYS)
def test_each_sees_its_own_prefix_through_a_library_that_both_have(channel, run, way):
    host = add_host(channel, way)
    channel.add("bare", files=package_files("bare", 0, host), depends=["host"])
    channel.add("full", files=package_files("full", 0, host), depends=["host", "plugin"])
    for spec in ("conda:bare", "conda:full"):
        run("install", spec)
    assert answers("conda:bare", "conda:full") == [0, 1]
    assert answers("conda:full", "conda:bare") == [1, 0]


def test_a_library_finds_the_plugin_that_it_was_installed_with(channel, run):
    add_host(channel)
    reports = json.loads(run("install", "--json", "conda:host", "conda:plugin").stdout)
    assert reports[0]["root"] == reports[1]["root"]
    assert [report["packages"] for report in reports] == [["host==1.0"], ["plugin==1.0"]]
    assert len([asked for asked in channel.server.requests if asked.path.endswith(".conda")]) == 2
    assert answers("conda:host", offline=True) == [1]
    Path("main.cc").write_text("#include <host.h>\nint main() { return host_answer(); }\n")
    build = f"g++ main.cc {run('flags', 'conda:host').stdout.strip()} && ./a.out"
    assert subprocess.run(build, shell=True).returncode == 1
    run("gc", "--max-size", "1")
    assert subprocess.run("./a.out").returncode == 1


def test_only_an_explicit_install_changes_what_a_spec_alone_means(channel, run):
    add_host(channel)
    channel.add("other")
    run("install", "conda:host")
    run("install", "conda:plugin")
    assert answers("conda:host") == [0]
    channel.server.requests.clear()
    run("install", "--offline", "conda:host", "conda:plugin")
    assert (answers("conda:host"), channel.server.requests) == ([1], [])
    run("flags", "conda:host", "conda:other")
    assert answers("conda:host") == [1]
    run("install", "conda:host", "conda:other")
    assert answers("conda:host") == [0]
    run("install", "conda:host", "conda:plugin")
    assert answers("conda:host") == [1]


def test_list_tells_the_copies_in_two_prefixes_apart(channel, run):
    add_host(channel)
    run("install", "conda:host", "conda:plugin")
    assert "INSTALLED WITH" not in run("list").stdout
    channel.add("other")
    run("install", "conda:host", "conda:other")
    rows = [line for line in run("list").stdout.splitlines() if line.startswith("conda:host")]
    assert sorted(row.split()[3] for row in rows) == ["conda:other", "conda:plugin"]


def test_a_project_has_one_prefix_whichever_library_is_asked_for(channel, lock):
    add_host(channel)
    lock("conda:host", "conda:plugin", platforms=["x86_64"])
    assert answers("conda:host", lock=True) == [1]


def test_a_mirror_keeps_the_prefix(channel, run, monkeypatch):
    add_host(channel)
    run("fetch", "conda:host", "conda:plugin", "--dest", "mirror")
    monkeypatch.setenv("EXTDEPS_MIRROR", "mirror")
    assert answers("conda:host", offline=True) == [1]


def test_offline_a_spec_finds_the_prefix_that_has_it_as_a_need(channel, run):
    channel.add("base", files=(base := package_files("base", 2)))
    channel.add("top", files=package_files("top", 40, base), depends=["base"])
    root = extdeps.install("conda:top").root
    assert extdeps.install("conda:base", offline=True).root == root
    assert answers("conda:base") == [2]


def test_a_store_that_cannot_be_written_serves_two_prefixes_as_they_are(channel, store):
    for name in ("one", "two"):
        channel.add(name)
        extdeps.install(f"conda:{name}")
    with read_only(store):
        result = run_cli("flags", "--libs", "conda:one", "conda:two", unprivileged=True)
    assert {"-lone", "-ltwo"} <= {*result.stdout.split()}


def test_a_prefix_goes_with_its_last_library(channel, run, store):
    channel.add("one", files={**package_files("one"), "share/data": noise(1 << 20)})
    channel.add("two")
    run("install", "conda:one")
    run("install", "conda:one", "conda:two")
    assert tree_size(str(store / "prefixes-v1")) < 3 << 19
    run("remove", "conda:one")
    run("gc")
    run("verify")
    assert len(list(store.glob("prefixes-v1/*"))) == 1
    run("remove", "conda:two")
    run("gc")
    assert [
        *store.glob("prefixes-v1/*"),
        *store.glob("solutions-v1/*"),
        *store.glob("loads-v1/*"),
    ] == []


def test_a_damaged_prefix_is_made_again_for_all_its_libraries(channel, run):
    channel.add("one")
    channel.add("two")
    [report, _] = json.loads(run("install", "--json", "conda:one", "conda:two").stdout)
    Path(report["root"], "include/one.h").unlink()
    run("verify", "conda:two", status=1)
    run("install", "conda:one")
    run("verify")


def test_two_packages_with_one_file_are_named(channel, run):
    for name in ("one", "two"):
        channel.add(name, files={**package_files(name), "include/both.h": name, "share/same": "a"})
    said = run("install", "conda:one", "conda:two").stderr
    assert "one==1.0 and two==1.0 both have include/both.h. That of two==1.0 is used" in said
    assert "share/same" not in said
    assert "include/both.h" in run("env", "conda:one", "conda:two").stderr


def test_so_are_two_libraries_that_are_merged_for_a_build(channel, recipes, run):
    channel.add("one", files={**package_files("one"), "include/demo.h": "another"})
    recipes.write()
    assert "demo and conda:one both have include/demo.h" in run("env", "conda:one", "demo").stderr


def test_force_repairs_a_prefix_and_keeps_what_is_still_installed_in_it(channel, run):
    add_host(channel)
    channel.add("other")
    [report, *_] = json.loads(
        run("install", "--json", "conda:host", "conda:plugin", "conda:other").stdout
    )
    for removed, count in (("conda:other", 1), ("conda:plugin", 0)):
        assert "install --force conda:host" in run("remove", removed).stderr
        Path(report["root"], "include/host.h").write_text("damaged")
        [report] = json.loads(run("install", "--force", "--json", "conda:host==1.0").stdout)
        run("verify")
        assert answers("conda:host") == [count]


def test_what_run_adds_joins_the_projects_prefix_if_it_can_keep_to_the_pins(channel, lock, run):
    def versions(*more):
        words = [word for spec in more for word in ("--with", spec)]
        assert run_cli("run", *words, "true").returncode == 0
        asked = len(channel.server.requests)
        assert run_cli("run", *words, "true").returncode == 0
        assert len(channel.server.requests) == asked
        [report] = json.loads(run("install", "--json", "--offline", more[0]).stdout)
        return report["packages"], Path(report["root"], "include/host.h").exists()

    add_host(channel)
    channel.add("base", "1")
    lock("conda:host", "conda:base", platforms=["x86_64"])
    channel.add("base", "2", package_files("base", 2))
    channel.add("tool", depends=["base"])
    channel.add("picky", depends=["base >=2"])
    assert versions("conda:tool") == (["tool==1.0", "base==1"], True)
    assert versions("conda:picky") == (["picky==1.0", "base==2"], False)
