"""pypi: SPECs and recipes' wheels at any version, against an index on loopback."""

import json
import tomllib
from pathlib import Path

import pytest
from support.archives import Symlink, digests, wheel
from support.channel import package_files
from support.children import run_python
from support.libraries import detection, library_files, write_tree

import extdeps
from extdeps import tasks
from extdeps.fetch import wheels


def publish(index, name, version, files, folder, needs=(), **keys):
    entries = {f"{folder}/{k}": v for k, v in files.items() if not isinstance(v, Symlink)}
    entries[f"{name}-{version}.dist-info/licenses/LICENSE.txt"] = "The terms"
    file, data = wheel(name, version, entries, needs=needs, **keys)
    index.publish(name, file, data)
    return {"package": f"{name}=={version}", "file": file, **digests(data)}


def test_a_wheel_comes_with_the_native_wheels_that_it_needs(index, lock, run):
    base = package_files("base", 2)
    publish(index, "base", "3.0", base, "vendor/base")
    publish(index, "extension", "1.0", {"x.so": ""}, "extension", tags="cp39-abi3-linux_x86_64")
    publish(index, "top", "1.0", package_files("top", 40, base), "top-1.0.data/data", ["base"])
    publish(
        index,
        "shell",
        "1.0",
        {"__init__.py": ""},
        "shell",
        ["top", "extension", "no; extra == 'x'"],
    )
    text = lock("pypi:Shell", platforms=["x86_64"]).read_text()
    archives = tomllib.loads(text)["library"][0]["archive"]
    assert [one["package"] for one in archives] == ["shell==1.0", "base==3.0", "top==1.0"]
    assert all(one["md5"] and one["channel"] == "pypi" for one in archives)
    run("install")
    index.requests.clear()
    library = extdeps.load("pypi:shell").library
    assert library.load()["top"].top_answer() == 42
    assert (sorted(library.headers), index.requests) == (["base.h", "top.h"], [])


def test_the_main_library_is_that_of_the_wheel_of_a_like_name(index):
    publish(index, "aid", "3.0", package_files("aid", 2), "aid")
    publish(index, "kit", "1.0", package_files("kit_rt", 40), "kit", ["aid"])
    publish(index, "kitdev", "1.0", {"notes.txt": ""}, "kitdev", ["kit"])
    assert extdeps.load("pypi:kitdev").library.cdll.kit_rt_answer() == 40


def test_a_wheel_with_nothing_native_or_no_such_version_is_refused(index):
    publish(index, "pure", "1.0", {"__init__.py": ""}, "pure")
    with pytest.raises(extdeps.NotFoundError, match="nothing native"):
        extdeps.install("pypi:pure")
    with pytest.raises(extdeps.NotFoundError, match="has no wheel of absent"):
        extdeps.install("pypi:absent")


def test_a_recipe_takes_any_version_of_its_wheel(index, recipes, run, tmp_path, monkeypatch):
    pins = {
        version: publish(index, "demo", version, library_files(version=version[:3]), "vendor")
        for version in ("1.0.7", "1.1.0", "1.1.5", "2.0.1")
    }
    pinned = {"version": "1.0", "archive": [pins["1.0.7"] | {"root": "vendor"}]}
    others = {"packages": ["pypi:demo"], "root": "vendor"}
    recipes.write(variants=[pinned, others], detect=detection(variables=["DEMO_HOME"]))
    assert [extdeps.install(f"demo{c}").version for c in ("==1.1", "")] == ["1.1.5", "1.0"]
    index.requests.clear()
    assert (extdeps.install("demo==1.0.7").version, index.requests) == ("1.0", [])
    [licence] = json.loads(run("info", "--json", "demo").stdout)["licenses"]
    assert Path(licence).read_text() == "The terms"
    monkeypatch.setenv(
        "DEMO_HOME", str(write_tree(tmp_path / "found", library_files(version="0.5")))
    )
    said = run("install", "demo==3", status=1).stderr
    assert "has 2.0.1, 1.1.5, 1.1.0, 1.0.7" in said
    assert f"passed over {tmp_path / 'found'} (DEMO_HOME): it is version 0.5" in said


def test_new_writes_a_recipe_for_several_wheels(index, run):
    files = library_files()
    publish(
        index, "demo", "2.0", {k: v for k, v in files.items() if "lib/" in k}, "demo-2.0.data/data"
    )
    publish(
        index,
        "headers",
        "2.0",
        {"include/demo.h": files["include/demo.h"]},
        "headers-2.0.data/data",
    )
    run("new", "demo", "--package", "demo==2.0", "headers")
    assert run_python("print(extdeps.load('./demo').library.cdll.demo_answer())") == "42"
    run("new", "other", status=2)


def plain_wheel(name, version="1.0", **keys):
    files = package_files(name).items()
    entries = {f"{name}/{path}": file for path, file in files if not isinstance(file, Symlink)}
    return wheel(name, version, entries, **keys)


@pytest.mark.parametrize("digest", ["md5", ""])
def test_an_index_may_give_only_md5_or_no_digest(index, lock, digest):
    file, data = plain_wheel("demo")
    index.publish("demo", file, data, digest=digest)
    assert extdeps.install("pypi:demo").version == "1.0"
    assert digests(data)["sha256"] in lock("pypi:demo", platforms=["x86_64"]).read_text()


def test_a_yanked_version_is_taken_only_if_it_is_named(index):
    index.publish("demo", *plain_wheel("demo", "1.0.1"))
    index.publish("demo", *plain_wheel("demo", "1.0.2"), attributes='data-yanked=""')
    versions = [extdeps.install(f"pypi:demo{text}").version for text in ("==1.0", "==1.0.2")]
    assert versions == ["1.0.1", "1.0.2"]


def test_the_login_of_an_index_may_come_from_keyring(index, tmp_path, monkeypatch):
    monkeypatch.setattr(wheels, "tasks", tasks)  # a new pip, which reads its input
    index.publish("demo", *plain_wheel("demo"))
    index.login = "me:hunter2"
    (tmp_path / "keyring.py").write_text("def get_password(url, name): return 'hunter2'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("PIP_INDEX_URL", f"{index.url}/simple".replace("//", "//me@"))
    assert extdeps.install("pypi:demo").version == "1.0"


def test_each_platform_gets_its_own_needs_and_the_projects_glibc(index, lock):
    needs = [f"{name}; platform_machine == '{name}'" for name in ("aarch64", "x86_64")]
    index.publish("demo", *plain_wheel("demo", needs=needs))
    for name in ("aarch64", "x86_64"):
        for version, tag in (("1", "manylinux2014"), ("2", "manylinux_2_31")):
            tags = f"py3-none-{tag}_{name}"
            index.publish(name.replace("_", "-"), *plain_wheel(name, version, tags=tags))
    libraries = tomllib.loads(lock("pypi:demo").read_text())["library"]
    pinned = {library["platform"]: library["archive"][1]["package"] for library in libraries}
    assert pinned == {"aarch64": "aarch64==1", "x86_64": "x86-64==1"}


def test_a_package_that_was_published_again_goes_with_the_others(index, recipes):
    publish(index, "demo", "1.2.post1", library_files("demo", "1.2"), "demo")
    for version in ("1.2", "1.3"):
        publish(index, "part", version, {"part.txt": version}, "demo")
    variant = {"packages": ["pypi:demo", "pypi:part=={version}"], "root": "demo"}
    recipes.write("demo", [variant])
    assert Path(extdeps.install("demo").root, "part.txt").read_text() == "1.2"


def test_a_wheel_is_listed_with_its_summary(index, run):
    publish(index, "demo", "1.0", package_files("demo"), "demo", summary="Gives the answer")
    run("install", "pypi:Demo")
    assert run("list").stdout.splitlines()[1].endswith("  Gives the answer")
