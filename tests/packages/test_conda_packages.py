"""conda: SPECs, against a channel on loopback."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import requests
from support.archives import File, Symlink, noise
from support.channel import PLACEHOLDER, package_files
from support.children import run_cli, run_on_terminal, run_python
from support.libraries import library_files, shared_object, source_text, write_tree
from support.server import Reply

import extdeps
from extdeps.store.files import tree_size


def answer(spec, **options):
    name = spec.partition(":")[2].partition("=")[0] or spec
    return extdeps.load(spec, **options).library.cdll[f"{name}_answer"]()


def add_pair(channel, version="1.0", base_answer=2):
    base = package_files("base", base_answer)
    channel.add("base", version, base)
    channel.add("top", version, package_files("top", 40, base), [f"base {version}.*"])


def test_a_package_works_wherever_a_spec_does(channel, run, tmp_path):
    add_pair(channel)
    [report] = json.loads(run("install", "--json", "conda:Top").stdout)
    assert (report["name"], report["version"], report["license"]) == ("conda:top", "1.0", "MIT")
    assert (report["origin"], report["smoke"]) == ("download", "ran")
    assert report["packages"] == ["top==1.0", "base==1.0"]
    assert [Path(one).read_text() for one in report["licenses"]] == [
        "The licence of base",
        "The licence of top",
    ]
    channel.server.requests.clear()
    assert answer("conda:top") == 42
    flags = run("flags", "conda:top").stdout
    Path("main.cc").write_text("#include <top.h>\nint main() { return top_answer(); }\n")
    assert subprocess.run(f"g++ main.cc {flags.strip()} && ./a.out", shell=True).returncode == 42
    assert "passed" in run("verify", "conda:top").stdout
    assert "conda:top" in run("list").stdout
    assert channel.server.requests == []
    heavy = "{'rattler', 'requests', 'subprocess', 'packaging'} & set(sys.modules)"
    assert run_python(f"extdeps.load('conda:top'); print({heavy})") == "set()"


def test_removing_one_leaves_what_it_shared_to_the_other(channel, run, store):
    big = {**package_files("base"), "share/data": noise(4 << 20)}
    shared = channel.add("base", "3", big)
    for name in ("one", "two"):
        channel.add(name, files=package_files(name, 1, big), depends=["base"])
        run("install", f"conda:{name}")
    assert len(channel.server.asked(shared)) == 1
    assert 4 << 20 < tree_size(str(store / "prefixes-v1")) < 5 << 20
    run("remove", "conda:one")
    run("gc")
    run("verify")
    assert answer("conda:two", install=False) == 43


def test_a_damaged_file_is_not_passed_on_to_another_entry(channel, run):
    add_pair(channel)
    header = Path(extdeps.install("conda:base").root, "include/base.h")
    header.write_text("damaged")
    assert Path(extdeps.install("conda:top").root, "include/base.h").read_text() != "damaged"
    run("verify", "conda:base", status=1)
    run("install", "--force", "conda:base==1.0")
    run("verify")


def test_a_shell_gives_the_files_of_the_package_within(channel):
    channel.add("libdemo", files=package_files("demo"), suffix=".tar.bz2")
    channel.add("other", "7")
    channel.add(
        "demo", files={"bin/demo": File(b"#!/bin/sh\n", 0o755)}, depends=["libdemo", "other"]
    )
    library = extdeps.install("conda:demo")
    assert [os.path.basename(path) for path in library.libraries] == ["libdemo.so.1"]
    assert (library.headers, answer("conda:demo")) == (["demo.h"], 42)


def test_headers_alone_will_do_and_their_pc_file_names_their_folder(channel):
    files = {
        "include/v3/Plain/Core": "inline int plain() { return 5; }\n",
        "share/pkgconfig/plain.pc": f"prefix={PLACEHOLDER}\nCflags: -I${{prefix}}/include/v3\n",
    }
    channel.add(
        "plain", files=files, subdir="noarch", prefixed={"share/pkgconfig/plain.pc": "text"}
    )
    library = extdeps.install("conda:plain")
    assert (library.smoke, library.libraries, library.headers) == ("ran", [], ["Plain/Core"])


def test_the_specs_of_one_command_are_solved_together(channel, run):
    channel.add("base", "1.0", package_files("base", 1))
    channel.add("base", "2.0", package_files("base", 2))
    channel.add("top", depends=["base <2"])
    assert extdeps.install("conda:base").version == "2.0"
    reports = json.loads(run("install", "--json", "conda:base", "conda:top").stdout)
    assert [report["version"] for report in reports] == ["1.0", "1.0"]
    channel.server.requests.clear()
    run("install", "conda:base", "conda:top")
    assert channel.server.requests == []
    failed = run("install", "conda:base==2", "conda:top>=0.1,<1", status=1).stderr
    assert failed.count("error:") == 1


def test_only_force_looks_for_a_newer_version(channel):
    channel.add("demo", "1.9")
    channel.add("demo", "9.0", depends=["__glibc >=99"])
    assert extdeps.install("conda:demo").version == "1.9"
    channel.add("demo", "1.10.2")
    assert extdeps.install("conda:demo").version == "1.9"
    assert extdeps.install("conda:demo", force=True).version == "1.10.2"
    assert [extdeps.install(f"conda:demo{c}").version for c in ("", "==1.9")] == ["1.10.2", "1.9"]


def test_two_versions_and_the_systems_copy_live_in_one_process(channel, tmp_path):
    add_pair(channel, "1.0", 1)
    add_pair(channel, "2.0", 2)
    (system := tmp_path / "libbase.so.1").write_bytes(
        package_files("base", 1000)["lib/libbase.so.1"].data
    )
    program = """
        import ctypes
        ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)
        print([extdeps.load(f"conda:top=={v}").library.cdll.top_answer() for v in "12"])
    """
    assert run_python(program, system) == "[41, 42]"


def test_under_another_malloc_a_clash_names_both_copies(channel, tmp_path):
    add_pair(channel)
    extdeps.install("conda:top")
    source = source_text("base") + 'extern "C" long malloc_usable_size(void*) { return 0; }'
    (other := tmp_path / "libother.so").write_bytes(shared_object(source, ""))
    program = """
        try: extdeps.load("conda:top")
        except extdeps.LoadError as error: print(error)
    """
    said = run_python(program, env={"LD_PRELOAD": other})
    assert str(other) in said
    assert "libbase.so.1" in said


def test_a_symbol_version_that_is_named_after_the_soname_still_binds(channel):
    soname = "libbase.so.1"
    data = shared_object(source_text("base", 2), soname, "-Wl,--default-symver")
    base = {**package_files("base"), f"lib/{soname}": File(data)}
    channel.add("base", files=base)
    channel.add("top", files=package_files("top", 40, base), depends=["base"])
    assert (answer("conda:top"), answer("conda:base")) == (42, 2)


def test_the_prefix_is_filled_in_and_follows_a_store_that_moves(channel, run, store, monkeypatch):
    source = f'extern "C" const char* where() {{ return "{PLACEHOLDER}/a:{PLACEHOLDER}/b"; }}'
    data = File(shared_object(source, "libdemo.so.1"))
    files = {"lib/libdemo.so.1": data, "etc/demo.conf": f"data={PLACEHOLDER}/share\n"}
    prefixed = {"lib/libdemo.so.1": "binary", "etc/demo.conf": "text"}
    channel.add("demo", files=files, prefixed=prefixed)
    channel.add("user", depends=["demo"])
    program = """
        import ctypes
        root = extdeps.load(sys.argv[1], offline=True).library.root
        where = ctypes.CDLL(f"{root}/lib/libdemo.so.1").where
        where.restype = ctypes.c_char_p
        print(f"{where().decode()} {open(f'{root}/etc/demo.conf').read()}".replace(root, "ROOT"))
    """
    for spec in ("conda:demo", "conda:user"):  # the second takes the files from the first
        extdeps.install(spec)
        assert run_python(program, spec, warm=True) == "ROOT/a:ROOT/b data=ROOT/share"
    for name in ("a much longer name than before", "s"):
        store = Path(shutil.move(store, store.with_name(name)))
        monkeypatch.setenv("EXTDEPS_HOME", str(store))
        assert run_python(program, "conda:demo", warm=True) == "ROOT/a:ROOT/b data=ROOT/share"
        run("verify")


def test_no_script_of_a_package_is_run(channel, tmp_path):
    script = File(f"#!/bin/sh\ntouch {tmp_path}/ran\n".encode(), 0o755)
    scripts = {"bin/.demo-post-link.sh": script, "etc/conda/activate.d/demo.sh": script}
    channel.add("demo", files=package_files("demo") | scripts)
    assert (answer("conda:demo"), (tmp_path / "ran").exists()) == (42, False)


UNBOUND = 'extern "C" int lost(); extern "C" int extra() { return lost(); }'
REFUSALS = {
    "nothing native": ({"files": {"site-packages/a.py": ""}}, "has nothing native.*site-packages"),
    "a path that leaves": ({"files": {"../out": "a"}}, "leaves the tree"),
    "a link that leaves": ({"files": {"lib": Symlink("/usr/lib")}}, "leaves the tree"),
    "a wrong SHA-256": ({"sha256": "0" * 64}, "digest is wrong"),
    "a wrong MD5": ({"md5": "0" * 32}, "digest is wrong"),
    "no digest": ({"md5": None, "sha256": None}, "bad record"),
    "no archive": ({"data": b"PK\3\4 and then rubbish"}, "damaged"),
    "a cut library": ({"files": {"lib/libdemo.so.1": b"\x7fELF"}}, "cut short"),
    "a broken header": ({"files": {"include/demo.h": "no C"}}, "failed its smoke test"),
    "a lost need": ({"depends": ["gone"]}, "(?s)cannot be solved.*gone"),
}


@pytest.mark.parametrize("case", REFUSALS)
def test_a_bad_package_is_refused_and_leaves_nothing(channel, store, case):
    keys, words = REFUSALS[case]
    channel.add("demo", **keys)
    with pytest.raises(extdeps.Error, match=words) as caught:
        extdeps.install("conda:demo")
    assert caught.value.hint
    assert [
        *store.glob("libraries-v2/*"),
        *store.glob("prefixes-v1/*"),
        *store.glob("staging-v1/*"),
    ] == []


def test_every_library_must_open_with_its_symbols_bound(channel):
    extra = {"lib/libextra.so": File(shared_object(UNBOUND, "libextra.so"))}
    channel.add("demo", files=package_files("demo") | extra)
    with pytest.raises(extdeps.SmokeTestError, match=r"libextra.so.*undefined symbol: lost"):
        extdeps.install("conda:demo")


def test_a_placeholder_outside_the_package_is_not_followed(channel, tmp_path):
    (victim := tmp_path / "victim").write_text(PLACEHOLDER)
    channel.add("demo", prefixed={str(victim): "text", "../../../../victim": "text"})
    assert (answer("conda:demo"), victim.read_text()) == (42, PLACEHOLDER)


def test_an_error_lists_what_the_channel_has(channel, run):
    channel.add("demo", "1.9")
    channel.add("demo", "1.10")
    assert "has 1.10, 1.9" in run("install", "conda:demo>=2", status=1).stderr
    assert "Did you mean conda:demo?" in run("install", "conda:demon", status=1).stderr
    channel.server.requests.clear()
    assert "conda:demo" in run("install", "demo", status=1).stderr
    assert "offline" in run("install", "--offline", "conda:demo", status=1).stderr
    assert channel.server.requests == []


@pytest.mark.parametrize("reply", [Reply(status=404), Reply(b"<html>Log in</html>")])
def test_a_bad_channel_is_named_without_its_password(channel, monkeypatch, reply):
    channel.server.serve("/channel/noarch/repodata.json", reply)
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", channel.url.replace("//", "//me:secret@"))
    with pytest.raises(extdeps.FetchError, match="cannot be read") as caught:
        extdeps.install("conda:demo")
    assert channel.url in str(caught.value)
    assert "secret" not in str(caught.value)


def test_a_download_that_is_cut_goes_on(channel):
    path = channel.add("demo")
    data = channel.server._scripts[path][0].body
    channel.server.serve(path, Reply(data, cut_at=100), data)
    assert answer("conda:demo") == 42
    assert channel.server.asked(path)[1].headers["Range"] == "bytes=100-"


def test_search_shows_recipes_and_then_packages(channel, run):
    channel.add("libfftw-extra", "2.0", {})
    channel.add("fftw", "1.0")
    channel.add("fftw", "1.1")
    channel.add("other")
    found = json.loads(run("search", "--json", "FFT").stdout)
    assert [one["name"] for one in found] == ["cufft", "fftw", "conda:fftw", "conda:libfftw-extra"]
    assert (found[2]["versions"], found[2]["license"]) == (["1.1", "1.0"], "MIT")


def test_a_recipe_takes_any_version_of_its_packages(channel, recipes, run):
    for version in ("1.0", "1.5", "2.0"):
        channel.add("demo", version)
    ops = {"ops/demo_op.h": "not read"}
    recipes.write(
        variants=[{"version": "1.5", "packages": ["conda:demo"]}], files=ops, ops_versions=">=3"
    )
    assert [extdeps.install(f"demo{c}").version for c in (">=2", "", "==1.0")] == [
        "2.0",
        "1.5",
        "1.0",
    ]
    assert "comes without ops: they need demo>=3" in run("install", "demo").stderr


def test_python_gets_the_bundled_copy_that_the_smoke_test_got(recipes, tmp_path):
    """The library has no run path, and the system has a libz too."""
    bundled = shared_object('extern "C" int zlibCompileFlags() { return 42; }', "libz.so.1")
    source = 'extern "C" int zlibCompileFlags();' + source_text("demo", "zlibCompileFlags()")
    data = shared_object(source, "libdemo.so.1", "-L.", "-lz", beside=(("libz.so", bundled),))
    files = {**library_files(), "lib/libdemo.so.1": File(data), "lib/libz.so.1": File(bundled)}
    recipes.write(variants=[recipes.variant(files=files)])
    program = """
        import ctypes
        ctypes.CDLL("libz.so.1", ctypes.RTLD_GLOBAL)
        library = extdeps.load("demo").library
        print(library.origin, library.cdll.demo_answer())
    """
    assert run_python(program, warm=True) == "download 42"
    prefix = write_tree(tmp_path / "prefix", files)
    assert run_python(program, env={"EXTDEPS_DEMO_ROOT": prefix}) == "override 42"
    assert (prefix / "lib/libdemo.so.1").read_bytes() == data


def test_a_library_may_need_one_in_another_folder_that_is_not_its_own(channel):
    channel.add("base", "7", base := package_files("base", 2))
    files = package_files("top", 40, base).items()
    moved = {f"targets/x86_64-linux/{path}": file for path, file in files}
    channel.add("top", files=moved, depends=["base"])
    assert answer("conda:top") == 42


def test_doctor_shows_installed_packages(channel, run, monkeypatch):
    monkeypatch.setenv("EXTDEPS_CUDA", "12")  # else a toolkit on this machine may be tried
    channel.add("demo", build="h12_3")
    run("install", "conda:demo")
    assert ["conda:demo", "1.0", "h12_3"] in [
        line.split()[:3] for line in run("doctor").stdout.splitlines()
    ]
    [row] = json.loads(run("doctor", "--json").stdout)["installed"]
    assert (row["name"], row["copies"][0]["build"]) == ("conda:demo", "h12_3")


def test_a_summary_is_shown_as_plain_text_and_listed_without_the_network(channel, run, store):
    about = json.dumps({"summary": "Gives\n the \x1b]0;x\x07answer\u202e\x9b\ud800"})
    channel.add("demo", "0.9", info={"info/about.json": '{"summary": "Old"}'})
    channel.add("demo", info={"info/about.json": about}, build="h1_0", license="M\x1bIT")
    plain = "Gives the ]0;x answer"
    found = run("search", "demo").stdout
    assert f"1.0      {plain}\n" in found and "(M IT):\n  1.0, 0.9\n" in found
    run("install", "conda:demo")
    channel.server.requests.clear()
    row = run("list").stdout.splitlines()[1]
    assert row.split()[:3] == ["conda:demo", "1.0", "h1_0"] and row.endswith(plain)
    assert run("info", "conda:demo").stdout.startswith(f"conda:demo 1.0: {plain}\n")
    assert not channel.server.requests

    [kept] = store.rglob("about.json")
    kept.unlink()  # as in an entry of an earlier release
    assert run("list").stdout.splitlines()[1].endswith("B")


@pytest.mark.parametrize("about", ["[", "[]", '{"summary": 3}'])
def test_a_package_with_a_bad_description_has_no_summary(about, channel, run):
    channel.add("demo", info={"info/about.json": about})
    channel.add("demo-broken", files={}, data=b"not an archive")
    run("install", "conda:demo")
    rows = json.loads(run("search", "demo", "--json").stdout) + json.loads(
        run("list", "--json").stdout
    )
    assert [row["summary"] for row in rows if "demo" in row["name"]] == [""] * 3


def test_info_counts_licence_files(channel, run):
    channel.add("base")
    channel.add("demo", depends=["base"])
    run("install", "conda:demo")
    text = run("info", "conda:demo").stdout
    assert "2 files" in text and "LICENSE" not in text
    assert "  lib/libdemo.so.1\n" in text
    assert len(json.loads(run("info", "conda:demo", "--json").stdout)["licenses"]) == 2


def test_remove_names_the_package_that_a_bare_name_may_mean(channel, run):
    channel.add("zbar")
    channel.add("fftw")
    run("install", "conda:zbar", "conda:fftw")
    line = "{0} is not installed, but conda:{0} is: run `extdeps remove conda:{0}`\n".format
    assert run("remove", "zbar", status=1).stderr == f"error: {line('zbar')}"
    assert run("remove", "fftw").stderr == f"warning: {line('fftw')}"  # which is a recipe too
    assert len(json.loads(run("remove", "conda:zbar", "conda:fftw", "--json").stdout)) == 2


def test_completion_offers_what_is_installed(channel, ask_for, run):
    def offered(*words):
        line = {"COMP_WORDS": "\n".join(["extdeps", *words]), "COMP_CWORD": len(words)}
        lines = run_cli(env={"_EXTDEPS_COMPLETE": "bash_complete", **line}).stdout.split()
        return [line.removeprefix("plain,") for line in lines]

    channel.add("zbar")
    run("install", "conda:zbar")
    ask_for("mkl>=3", "conda:gsl")
    assert offered("remove", "") == offered("verify", "c") == ["conda:zbar"]
    assert offered("remove", "conda", ":") == offered("remove", "conda", ":", "z") == ["zbar"]
    assert offered("remove", "conda", ":", "gsl", "") == ["conda:zbar"]
    assert offered("remove", "--project", "") == ["conda:gsl", "mkl"]
    assert {"conda:zbar", "cublas"} < {*offered("info", "c")}


@pytest.fixture
def closure(channel):
    channel.add("one")
    channel.add("two")
    channel.add("demo", depends=["one", "two"])


def test_the_log_of_a_closure_is_short(closure, run):
    assert run("install", "conda:demo").stderr.splitlines() == [
        "Solving conda:demo for x86_64",
        "Downloading 3 files",
        "Unpacking 3 files",
        "Smoke-testing conda:demo 1.0",
        "conda:demo 1.0 is ready (download)",
    ]
    assert "Downloading two-1.0-0.conda" in run("install", "conda:demo", "--force", "-v").stderr


def test_a_closure_has_one_bar_from_start_to_end(closure, channel):
    path = "/channel/linux-64/two-1.0-0.conda"
    data = requests.get(channel.server.url + path).content
    channel.server.serve(path, Reply(status=503, headers=(("Retry-After", "1"),)), data)
    shown = run_on_terminal("install", "conda:demo").stderr
    before, during, after = re.split(r"\x1b\[\?25[lh]", shown)  # a bar hides the cursor
    assert before.startswith("\r\x1b[K  Installing conda:demo") and "\n" not in before
    assert re.search(r"Downloading 3 files +2/3, [\d.]+ kB of ", during)
    assert "\x1b[1A" not in during, "the bar took a second line"
    assert after.endswith("conda:demo 1.0 is ready (download)\r\n")

    again = run_on_terminal("install", "conda:demo", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "extdeps.session" in again and "rich" not in again
