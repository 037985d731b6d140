"""A secret in a URL reaches its server, and no file, message or command line."""

import base64
import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from support import fork_server
from support.archives import digests, pack, wheel
from support.channel import Channel, conda_archive, package_files
from support.children import run_python
from support.libraries import write_tree
from support.server import Reply

SECRET = "Zq7xW2"
LOGIN = f"me:{SECRET}/@ %"
FORMS = {
    # The URL up to the folder, what follows that, the folder on the server, and its login.
    "password": (f"http://me:{SECRET}%2F%40%20%25@HOST/ours", "", "ours", LOGIN),
    "user": (f"http://{SECRET}@HOST/ours", "", "ours", f"{SECRET}:"),
    "token": (f"http://HOST/t/{SECRET}/ours", "", f"t/{SECRET}/ours", ""),
    "last token": (f"http://HOST/api/t/{SECRET}", "", f"api/t/{SECRET}", ""),
    "query": ("http://HOST/ours", f"?ticket={SECRET}", "ours", ""),
}
MISTYPED = [
    "me:SECRET@HOST/ours",
    "http:/me:SECRET@HOST/ours",
    "http://me:SECRET#x@HOST/ours",
    "http://me:x/SECRET@HOST/ours",
    "http://me:SECRET x@HOST/ours",
]


def is_in_project(link):
    with suppress(OSError):
        return link.readlink() == Path.cwd()


@pytest.fixture
def leaks(server, tmp_path, monkeypatch):
    """Lists where the secret is. It also looks at each request, as a kill may come then."""
    forms = [SECRET.encode(), base64.b64encode(LOGIN.encode())]
    found, answer = set(), server._next_reply

    def look():
        ours = (cwd for cwd in Path("/proc").glob("*/cwd") if is_in_project(cwd))
        commands = (cwd.with_name("cmdline") for cwd in ours)
        for path in (*tmp_path.rglob("*"), *commands):
            with suppress(OSError):
                if any(form in os.fsencode(path) + path.read_bytes() for form in forms):
                    found.add(str(path))
        return found

    def reply(request):
        look()
        return answer(request)

    def run_forked(arguments, *others, run=fork_server.run_forked, **options):
        """A forked solver has no command line of its own to look at."""
        found.update(word for word in arguments if any(form in word.encode() for form in forms))
        return run(arguments, *others, **options)

    monkeypatch.setattr(server, "_next_reply", reply)
    monkeypatch.setattr(fork_server, "run_forked", run_forked)
    return look


def guard(server, form):
    """Has the server ask for the form's login, and returns its URL and folder."""
    start, query, folder, server.login = FORMS[form]
    return start.replace("HOST", server.address) + query, folder


def silent(result):
    assert SECRET not in result.stdout + result.stderr
    return result


@pytest.mark.parametrize("form", FORMS)
def test_a_channels(form, channel, server, leaks, ask_for, run, monkeypatch):
    url, folder = guard(server, form)
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", url)
    assert "cannot be read" in silent(run("install", "-v", "conda:demo", status=1)).stderr
    private = Channel(server, folder)
    private.add("demo")
    server.serve(private.add("gone"), Reply(status=404))
    ask_for("conda:demo", platforms=["x86_64"])
    for command in ("lock", "fetch --dest mirror", "install --json", "sbom", "search demo"):
        silent(run(*command.split(), "-v"))
    assert "HTTP 404" in silent(run("install", "-v", "conda:gone", status=1)).stderr
    assert leaks() == set()
    assert form != "query" or all(one.path.endswith(SECRET) for one in server.requests)


def test_a_channels_login_comes_from_its_url_or_else_from_netrc(
    channel, run, monkeypatch, tmp_path
):
    channel.add("one")
    channel.add("two")
    channel.server.login = "me:first"
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password first\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    run("install", "conda:one")
    channel.server.login = "me:second"
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", channel.url.replace("//", "//me:second@"))
    run("install", "conda:two")


def test_that_of_a_channel_in_a_recipe(server, recipes, lock, run):
    url, folder = guard(server, "token")
    data = conda_archive(package_files("demo"), {"info/paths.json": '{"paths": []}'})
    server.serve(f"/{folder}/noarch/demo-1.0-0.conda", data)
    archive = {"package": "demo==1.0", "file": "demo-1.0-0.conda", **digests(data)}
    archive |= {"channel": url, "subdir": "noarch"}
    recipes.write(variants=[{"version": "1.0", "archive": [archive]}])
    assert SECRET not in lock("demo").read_text()
    for command in (["install"], ["sbom"], ["sbom", "demo"]):
        silent(run(*command, "-v"))


@pytest.mark.parametrize("form", ["password", "token"])
def test_a_sharded_channels(form, channel, server, leaks, run, monkeypatch, tmp_path_factory):
    """conda-forge's index is sharded, and rattler caches that in another way."""
    record = {"name": "demo", "version": "1", "build": "0", "build_number": 0, "subdir": "linux-64"}
    package = pack({**package_files("demo"), "info/index.json": json.dumps(record)}, "tar.bz2")
    files = write_tree(tmp_path_factory.mktemp("channel"), {"linux-64/demo-1-0.tar.bz2": package})
    program = """
        import asyncio, os, rattler.index
        asyncio.run(rattler.index.index_fs(sys.argv[1], write_shards=True))
        os._exit(0)
    """
    run_python(program, files)
    url, folder = guard(server, form)
    for path in files.rglob("*.*"):
        if path.is_file() and "repodata.json" not in path.name:
            server.serve(f"/{folder}/{path.relative_to(files)}", path.read_bytes())
    monkeypatch.setenv("EXTDEPS_CONDA_CHANNEL", url)
    for _ in ("from the server", "from the cache"):
        silent(run("install", "-v", "--force", "conda:demo"))
    assert leaks() == set()


@pytest.mark.parametrize("form", FORMS)
def test_a_mirrors(form, recipes, server, leaks, run, monkeypatch):
    recipes.write()
    [archive] = recipes.archives.iterdir()
    data = archive.read_bytes()
    archive.unlink()
    url, folder = guard(server, form)
    monkeypatch.setenv("EXTDEPS_MIRROR", url)
    assert server.address in silent(run("install", "-v", "demo", status=1)).stderr
    server.serve(f"/{folder}/{archive.name}", Reply(status=503), data)
    silent(run("install", "-v", "demo"))
    assert leaks() == set()


@pytest.mark.parametrize("form", ["password", "user", "token"])
def test_an_indexs(form, index, leaks, run, monkeypatch):
    url, folder = guard(index, form)
    monkeypatch.setenv("PIP_INDEX_URL", url)
    index.serve(f"/{folder}/demo/", Reply(status=503))
    silent(run("install", "-v", "pypi:demo", status=1))
    file, data = wheel("demo", "1.0", {"demo/include/demo.h": "int demo();"})
    index.publish("demo", file, data)
    page = index._scripts["/simple/demo/"][0]
    index.serve(f"/{folder}/demo/", page._replace(body=page.body.replace(b"/files/", b"")))
    index.serve(f"/{folder}/demo/{file}", data)
    silent(run("add", "-v", "pypi:demo"))
    assert leaks() == set()


@pytest.mark.parametrize("variable", ["EXTDEPS_CONDA_CHANNEL", "EXTDEPS_MIRROR", "HTTP_PROXY"])
@pytest.mark.parametrize("url", MISTYPED)
def test_a_mistyped_urls(url, variable, channel, index, leaks, run, monkeypatch):
    channel.server.serve(channel.add("demo"), Reply(status=404))
    monkeypatch.setenv(variable, url.replace("HOST", index.address).replace("SECRET", SECRET))
    silent(run("install", "-v", "conda:demo", "pypi:demo", status=1))
    assert leaks() == set()


def test_one_in_a_spec_or_a_build_steps_output(recipes, leaks, run, monkeypatch):
    url = f"https://me:{SECRET}@example.org/t/{SECRET}/ours"
    for spec in (url, f"conda:{url}::demo", f"pypi:demo @ {url}"):
        silent(run("add", "-v", spec, status=1))
    monkeypatch.setenv("PIP_INDEX_URL", url)
    step = {"run": ["sh", "-c", "echo $PIP_INDEX_URL; exit 1"]}
    recipes.write(variants=[recipes.variant(build=[step])])
    assert "example.org/ours" in silent(run("install", "-v", "demo", status=1)).stderr
    assert leaks() == set()


def test_the_cache_in_which_an_earlier_release_left_them_is_deleted(recipes, store, leaks, run):
    recipes.write()
    run("install", "demo")
    write_tree(store, {"downloads-v1/conda-index/1.info.json": f"http://me:{SECRET}@host"})
    run("install", "demo")
    assert leaks() == set()
