"""A solution belongs to all of its inputs: the SPECs, the channel and the machine to serve."""

import json
import pickle
import shutil
import time
import tomllib
from pathlib import Path

import pytest
from support.channel import Channel, package_files
from support.children import run_cli, run_python
from support.drivers import stub_driver
from support.server import Server

import extdeps
from extdeps.platform.machine import glibc_version

X86 = {"platforms": ["x86_64"]}


def answer(spec="conda:demo", env=(), **options):
    program = f"print(extdeps.load(sys.argv[1], **{options}).library.cdll.demo_answer())"
    return int(run_python(program, spec, env=env, warm=True))


def pinned_files():
    libraries = tomllib.loads(Path("extdeps.lock").read_text())["library"]
    return {(library.get("cuda"), library["archive"][0]["file"]) for library in libraries}


@pytest.fixture(params=["cuda-version", "only __cuda"])
def builds(request, channel):
    """demo answers 1 on the CPU, and else the CUDA that it is built for."""
    channel.add("demo", files=package_files("demo", 1), build="cpu")
    for major in (12, 13):
        channel.add("cuda-version", f"{major}.0", {}, constrains=[f"__cuda >={major}"])
        depends = [f"__cuda >={major}"]
        depends += [f"cuda-version {major}.*"] if request.param == "cuda-version" else []
        keys = {"build": f"cuda{major}", "build_number": major}
        channel.add("demo", "1.0", package_files("demo", major), depends, **keys)


def test_the_cuda_that_is_asked_for_chooses_the_build(builds, channel):
    assert [answer(env={"EXTDEPS_CUDA": cuda}) for cuda in (12, 13, None)] == [12, 13, 1]
    channel.server.requests.clear()
    assert [answer(env={"EXTDEPS_CUDA": cuda}) for cuda in (13, None, 12)] == [13, 1, 12]
    assert channel.server.requests == []


def test_offline_a_build_for_another_cuda_is_not_served(builds):
    assert answer(env={"EXTDEPS_CUDA": 12}) == 12
    assert (
        "offline" in run_cli("install", "--offline", "conda:demo", env={"EXTDEPS_CUDA": 13}).stderr
    )
    assert answer(offline=True) == 12


def test_without_a_lock_file_the_driver_decides(builds, channel, tmp_path):
    assert answer() == 1
    for version, build in ((12040, 12), (13000, 13)):
        assert answer(env=stub_driver(tmp_path / str(version), version)) == build
    channel.server.requests.clear()
    assert answer(env=stub_driver(tmp_path / "updated", 12080)) == 12
    assert channel.server.requests == []


def test_a_package_without_such_builds_serves_every_cuda(channel):
    channel.add("demo")
    assert answer(env={"EXTDEPS_CUDA": 12}) == 42
    channel.server.requests.clear()
    assert (answer(env={"EXTDEPS_CUDA": 13}), channel.server.requests) == (42, [])


def test_only_the_project_chooses_the_cuda_builds_that_are_locked(builds, ask_for, run, tmp_path):
    env = {"EXTDEPS_CUDA": 13, **stub_driver(tmp_path / "driver")}
    for keys, expected in (
        ({}, {(None, "demo-1.0-cpu.conda")}),
        ({"cuda": ["12"]}, {("12", "demo-1.0-cuda12.conda")}),
        (
            {"cuda": ["13", "12"]},
            {("12", "demo-1.0-cuda12.conda"), ("13", "demo-1.0-cuda13.conda")},
        ),
    ):
        ask_for("conda:demo", **X86, **keys)
        run("lock", "--check", status=1)
        assert run_cli("lock", env=env).returncode == 0
        assert pinned_files() == expected
    assert "is up to date" in run("lock", "--offline").stderr
    assert [answer(env={"EXTDEPS_CUDA": cuda}, lock=True) for cuda in (12, 13)] == [12, 13]


def test_each_channel_has_its_own_solutions(server, run, monkeypatch):
    for number, name in enumerate(("one/stable", "two/stable"), 1):
        Channel(server, name).add("demo", files=package_files("demo", number))
    for _ in range(2):
        for number, name in enumerate(("one/stable", "two/stable"), 1):
            assert answer(env={"EXTDEPS_CONDA_CHANNEL": f"{server.url}/{name}"}) == number
    with_login = f"{server.url}/one/stable/".replace("//", "//me:new@")
    assert answer(env={"EXTDEPS_CONDA_CHANNEL": with_login}, offline=True) == 1
    assert "offline" in run("install", "--offline", "conda:demo", status=1).stderr


def test_a_lock_file_serves_the_glibc_that_its_project_names(channel, lock, ask_for, run):
    for version, glibc in (("1", "2.17"), ("2", "2.28"), ("3", "2.30"), ("4", "2.99")):
        channel.add("demo", version, depends=[f"__glibc >={glibc},<3.0.a0"])
    assert 'glibc = "2.28"' in lock("conda:demo", **X86).read_text()
    assert pinned_files() == {(None, "demo-2-0.conda")}
    ask_for("conda:demo", glibc="2.17", **X86)
    assert "glibc: was 2.28, and is now 2.17" in run("install", status=1).stderr
    run("lock")
    assert pinned_files() == {(None, "demo-1-0.conda")}
    ask_for("conda:demo", glibc=2.17, **X86)
    assert "Put it in quotes" in run("lock", status=1).stderr


def test_one_that_needs_a_newer_glibc_is_refused_before_any_download(channel, recipes, lock, run):
    recipes.write("first", [recipes.variant("first", server=channel.server)])
    channel.add("demo", depends=["__glibc >=2.99"])
    lock("first", "conda:demo", glibc="2.99", **X86)
    channel.server.requests.clear()
    said = run("install", status=1).stderr
    assert f"needs glibc 2.99, and this machine has {glibc_version()}" in said
    assert channel.server.requests == []
    run("fetch", "--dest", "mirror")


def test_a_recipes_wheel_that_is_too_new_for_the_project_is_not_locked(ask_for, run):
    ask_for("cublas", glibc="2.17")
    assert "needs glibc 2.27, and the lock file must serve 2.17" in run("lock", status=1).stderr


@pytest.mark.parametrize(
    ("constraint", "version"),
    [
        *(("", "1!0.5"), (">=1,<2", "1.10"), ("=1.2", "1.2_3"), ("==1.2", "1.2_3")),
        *(
            ("<1.2", "1.1.1w"),
            ("==1.1.1", "1.1.1w"),
            (" 1.1.*|1.2.*", "1.2_3"),
            ("==1.2_3", "1.2_3"),
        ),
    ],
)
def test_versions_follow_condas_rules(channel, run, constraint, version):
    for published in ("1.1.1w", "1.2_3", "1.10", "1!0.5"):
        channel.add("demo", published)
    extdeps.install("conda:demo==1.1.1w")
    spec = f"conda:demo{constraint}"
    assert extdeps.install(spec, force=True).version == version
    assert extdeps.load(spec, install=False).library.version == version
    assert version in [item["version"] for item in json.loads(run("verify", "--json", spec).stdout)]


def test_a_build_string_chooses_among_builds(channel, run, lock):
    for number, build in enumerate(("h1_mkl", "h2_openblas"), 1):
        channel.add("demo", files=package_files("demo", number), build=build, build_number=number)
    specs = ["conda:demo", "conda:demo=*=*mkl", "conda:demo 1.0 *blas", "conda:demo[build=h1*]"]
    assert list(map(answer, specs)) == [2, 1, 2, 1]
    assert "has h1_mkl, h2_openblas" in run(
        "install", "conda:demo=*=*blis", status=1
    ).stderr.replace("h2_openblas, h1_mkl", "h1_mkl, h2_openblas")
    run("remove", "conda:demo=*=*mkl")
    assert answer("conda:demo", install=False) == 2
    lock("conda:demo=*=*mkl", **X86)
    assert answer(lock=True) == 1
    lock("conda:demo=*=*blas", **X86)
    assert answer(lock=True) == 2


@pytest.mark.parametrize(
    "spec", ["conda:other::demo", "conda:demo[md5=a]", "conda:demo>=1,,<", "conda:demo="]
)
def test_what_cannot_be_a_spec_is_refused(spec, channel):
    with pytest.raises(extdeps.RecipeError):
        extdeps.install(spec)
    assert channel.server.requests == []


@pytest.mark.parametrize("login", ["", "me:secret"])
def test_a_channel_may_keep_its_files_elsewhere(channel, lock, run, store, monkeypatch, login):
    server = channel.server
    channel.info, server.login = {"base_url": f"{server.url}/pool/"}, login
    monkeypatch.setenv(
        "EXTDEPS_CONDA_CHANNEL", channel.url.replace("//", f"//{login}@" if login else "//")
    )
    server.serve("/pool/demo-1.0-0.conda", *server._scripts.pop(channel.add("demo")))
    assert answer() == 42
    lock("conda:demo", **X86)
    shutil.rmtree(store)
    assert answer(lock=True) == 42


def test_a_channel_may_build_on_another(channel):
    base = package_files("base", 2)
    Channel(channel.server, "below").add("base", files=base)
    channel.info = {"channel_relations": {"base": "../below"}}
    channel.add("demo", files=package_files("demo", 40, base), depends=["base"])
    assert answer() == 42


def test_a_need_with_an_extra_brings_the_extras_packages(channel, run):
    channel.add("more")
    channel.add("base", extra_depends={"full": ["more"]})
    channel.add("demo", depends=["base[extras=[full]]"])
    [report] = json.loads(run("install", "--json", "conda:demo").stdout)
    assert report["packages"] == ["demo==1.0", "base==1.0", "more==1.0"]


@pytest.mark.parametrize(
    "name", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "PIP_CERT"]
)
def test_the_solver_trusts_a_companys_ca(name, tmp_path, run, monkeypatch):
    for other in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "PIP_CERT"):
        monkeypatch.delenv(other, raising=False)
    with Server(tmp_path) as server:
        (channel := Channel(server)).add("demo")
        monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", channel.url)
        monkeypatch.setenv(name, server.ca_file)
        run("install", "conda:demo")


def test_a_mirror_serves_each_target_its_own_build(builds, run, monkeypatch):
    for words in ([], ["--cuda", "12"]):
        run("fetch", "conda:demo", "--dest", "mirror", *words)
    monkeypatch.setenv("EXTDEPS_MIRROR", "mirror")
    assert [answer(env={"EXTDEPS_CUDA": cuda}, offline=True) for cuda in (None, 12)] == [1, 12]


def test_a_pickle_keeps_the_build_that_a_lock_file_chose(channel, lock, monkeypatch, tmp_path):
    for number, build in enumerate(("blis", "openblas"), 1):
        channel.add("demo", files=package_files("demo", number), build=build, build_number=number)
    path = lock("conda:demo=*=blis", **X86)
    saved = pickle.dumps(extdeps.load("conda:demo", lock=True))
    path.unlink()
    monkeypatch.setenv("EXTDEPS_HOME", str(tmp_path / "another store"))
    assert pickle.loads(saved).library.cdll.demo_answer() == 1


@pytest.mark.slow
def test_inline_code_follows_a_change_of_its_library(channel, lock, ask_for, run, monkeypatch):
    def call(**keys):
        source = {"cpu_header": "#include <demo.h>", "cpu_src": "@out(0) = demo_answer();"}
        return extdeps.code((1,), "int32", needs=["conda:demo"], **source, **keys)[0]

    for version in (1, 2):
        channel.add("demo", str(version), package_files("demo", version))
        lock(f"conda:demo={version}", **X86)
        run("install")
        assert (call(lock=True), call()) == (version, version)
    (other := Channel(channel.server, "other")).add("demo", files=package_files("demo", 3))
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", other.url)
    assert (call(lock=True), call()) == (2, 3)
    ask_for("conda:demo=1", **X86)
    with pytest.raises(extdeps.RecipeError, match="stale"):
        call(lock=True)


@pytest.mark.slow
def test_repeated_calls_follow_the_base_stores(channel, shared_base, tmp_path, monkeypatch):
    def install(version, store):
        channel.add("demo", str(version), package_files("demo", version))
        spec, home = f"conda:demo={version}", {"EXTDEPS_HOME": tmp_path / store}
        assert run_cli("install", spec, env=home).returncode == 0

    def answers():
        source = {"cpu_header": "#include <demo.h>", "cpu_src": "@out(0) = demo_answer(); // base"}
        time.sleep(0.05)  # a call is repeated only once its files are older than a tick
        return {
            number
            for _ in range(3)
            for number in (
                extdeps.load("conda:demo", offline=True).library.cdll.demo_answer(),
                extdeps.code((1,), "int32", needs=["conda:demo"], offline=True, **source)[0],
            )
        }

    install(1, "second")
    monkeypatch.setenv("EXTDEPS_BASE_STORES", f"{shared_base}:{tmp_path}/first:{tmp_path}/second")
    assert answers() == {1}
    install(2, "second")
    assert answers() == {2}
    install(3, "first")
    assert answers() == {3}
    (tmp_path / "first").rename(tmp_path / "away")
    assert answers() == {2}
