import os
from pathlib import Path

import pytest
from support.archives import digests, noise, pack, pinned, wheel
from support.compilers import script as shell_script
from support.server import Reply

from extdeps import tasks
from extdeps.errors import ChecksumError, StoreError
from extdeps.fetch.cache import forget_downloads
from extdeps.recipe.schema import Container

BIG = noise(700_000)  # pip shows progress only for a file past 512 KiB


@pytest.fixture(autouse=True)
def runs(fetcher, server, monkeypatch):
    """Points pip at the loopback index, and lists its runs."""
    fetcher.environ = server.pip_environment()
    commands, run = [], tasks.run

    def counted(command, **options):
        commands.append(command)
        return run(command, **options)

    monkeypatch.setattr(tasks, "run", counted)
    return commands


def published(server, name, content=b"x", tags="py3-none-any"):
    file, data = wheel(name, "1.0", {f"lib/{name}": content}, tags)
    server.publish(name, file, data)
    return pinned(data, file, package=f"{name}==1.0", keep=("lib",))


def test_one_run_gets_every_package_whatever_pip_is_configured_to_do(
    fetcher, server, runs, reported, tmp_path, monkeypatch
):
    archives = [
        published(server, "big", BIG, "py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64"),
        published(server, "small", tags="py2.py3-none-manylinux1_x86_64"),
    ]
    (tmp_path / "pins.txt").write_text("big==2.0\n")
    (tmp_path / "pip.conf").write_text(
        f"[global]\nconstraint = {tmp_path}/pins.txt\nno-binary = :all:\nquiet = 2\n"
        # This file does not replace the machine's own, so keep those from adding an index.
        f"extra-index-url = {server.url}/simple\nfind-links = {tmp_path}\n"
    )
    (tmp_path / "pip.py").write_text("raise SystemExit('the current folder was searched')")
    monkeypatch.chdir(tmp_path)
    fetcher.environ["PIP_CONFIG_FILE"] = str(tmp_path / "pip.conf")
    assert fetcher.install(*archives) == {"lib/big": BIG, "lib/small": b"x"}
    assert fetcher.install(*archives) == {"lib/big": BIG, "lib/small": b"x"}
    assert len(runs) == 1
    total = sum(archive.size for archive in archives)
    assert reported.progress["Downloading big and 1 more"][-1] == (total, total, (2, 2))


def test_the_pinned_file_is_got_for_another_machine_and_python(fetcher, server, tmp_path):
    links = tmp_path / "links"
    links.mkdir()
    for tags in ("py3-none-any", "py3-none-linux_x86_64", "cp38-cp38-manylinux_2_27_aarch64"):
        file, data = wheel("demo", "1.0", {"tags": tags}, tags)
        (links / file).write_bytes(data)
    fetcher.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(links))
    (path,) = fetcher.paths(pinned(data, file, package="demo==1.0"), machine="aarch64")
    assert Path(path).read_bytes() == data


def test_one_missing_package_does_not_sink_the_others(fetcher, server, runs, reported):
    fetcher.environ["PIP_INDEX_URL"] = f"http://hunter2:hunter2@{server.address}/simple"
    good = published(server, "good")
    data = pack({"lib/absent": "y"})
    absent = pinned(data, "absent-1.0-py3-none-any.whl", package="absent==1.0", root=".")
    message = fetcher.error(absent, good)
    assert "No matching distribution found for absent==1.0" in message
    assert "good" not in message
    assert "hunter2" not in message + reported.text()
    assert list(fetcher.kept()) == [good.file]
    absent = absent._replace(urls=(server.serve("/absent", data),))
    assert fetcher.install(absent, good) == {"lib/absent": b"y", "lib/good": b"x"}
    assert len(runs) == 4


@pytest.mark.parametrize("wrong", [{"sha256": "0" * 64}, {"md5": "0" * 32}])
def test_a_wrong_digest_from_pip(fetcher, server, wrong):
    archive = published(server, "demo")
    message = fetcher.error(archive._replace(**wrong), kind=ChecksumError)
    assert archive.sha256 in message.partition("actual")[2]
    assert fetcher.kept() == {}


def test_pip_is_stopped_at_a_file_past_its_pinned_size(fetcher, server):
    file, data = wheel("demo", "1.0", {})
    server.publish("demo", file, data, Reply(BIG, stall_at=1))
    message = fetcher.error(pinned(data, file, package="demo==1.0"), kind=ChecksumError)
    assert f"at least {len(BIG)} bytes, more than the pinned size" in message


def test_archives_inside_one_sdist_take_one_download(fetcher, server):
    inner = {name: pack({name: name}) for name in ("one", "two")}
    files = {"pad": BIG, "setup.py": "raise SystemExit('the build backend ran')", **inner}
    sdist = pack({f"box-1.0/{name}": data for name, data in files.items()})
    server.publish("box", "box-1.0.tar.gz", sdist)
    box = Container("box==1.0", "box-1.0.tar.gz", "", **digests(sdist))
    archives = [
        pinned(data, name, inside=box._replace(path=f"box-1.0/{name}"))
        for name, data in inner.items()
    ]
    assert fetcher.install(archives[0]) == {"one": b"one"}
    assert fetcher.install(*archives) == {"one": b"one", "two": b"two"}
    assert len(server.asked("/files/box-1.0.tar.gz")) == 1
    forget_downloads(archives, fetcher.store)
    assert os.listdir(fetcher.store.downloads) == []


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'ERROR: Missing dependencies for SOCKS support.'; exit 1", "install pysocks"),
        ("echo 'python: No module named pip'; exit 1", "Install pip 25.2"),
        ("kill -9 $$", "pip was killed by signal 9"),
        ("echo 'ERROR: 401 for https://u:hunter2@h/ /x?token=hunter2'; exit 1", "401 for"),
        ("exit 0", "no such file"),
    ],
)
def test_a_broken_pip_is_diagnosed(fetcher, server, reported, python, script, words):
    python.write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    archive = published(server, "demo")
    message = fetcher.error(archive)
    assert words in message and "hunter2" not in message + reported.text()
    url = f"{server.url}/files/{archive.file}"
    assert fetcher.install(archive._replace(urls=(url,))) == {"lib/demo": b"x"}


def test_a_full_disk_under_pip_is_the_stores_fault(fetcher, server, python):
    python.write_text("#!/bin/sh\necho 'OSError: [Errno 28] No space left on device'; exit 2\n")
    python.chmod(0o755)
    assert "Free space" in fetcher.error(published(server, "demo"), kind=StoreError)


@pytest.mark.parametrize("host", ["uwsgi", "python", None, ""])
def test_a_program_that_embeds_python_is_never_started(
    fetcher, server, tmp_path, monkeypatch, host
):
    program = host and str(shell_script(tmp_path / host, f"touch {tmp_path}/started"))
    monkeypatch.setattr("sys.executable", program)
    monkeypatch.setattr("sys.frozen", host == "python", raising=False)
    assert fetcher.install(published(server, "demo")) == {"lib/demo": b"x"}
    for name in ("sys.prefix", "sys.base_prefix"):
        monkeypatch.setattr(name, str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "pip needs a Python" in fetcher.error(published(server, "other"))
    assert not (tmp_path / "started").exists()


def test_an_index_that_needs_a_login(fetcher, server, tmp_path):
    archive = published(server, "demo")
    server.login = "user:hunter2"
    assert f"{server.address} needs a login" in fetcher.error(archive)
    (tmp_path / "keyring.py").write_text("def get_password(url, name): return 'hunter2'")
    fetcher.environ["PYTHONPATH"] = str(tmp_path)
    fetcher.environ["PIP_INDEX_URL"] = f"http://user@{server.address}/simple"
    assert fetcher.install(archive) == {"lib/demo": b"x"}


def test_a_second_index_that_needs_a_login_is_passed_over(fetcher, server):
    with type(server)() as closed:
        closed.login = "user:hunter2"
        fetcher.environ["PIP_EXTRA_INDEX_URL"] = f"{closed.url}/simple"
        assert fetcher.install(published(server, "demo")) == {"lib/demo": b"x"}


def test_an_index_that_only_uv_is_told_of(fetcher, server, tmp_path, monkeypatch):
    absent = pinned(b"x", "absent-1.0-py3-none-any.whl", package="absent==1.0")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f"[[tool.uv.index]]\nurl = '{server.url}/uv'")
    assert f"uv's 'index' in {tmp_path}/pyproject.toml" in fetcher.error(absent)
    fetcher.environ["UV_DEFAULT_INDEX"] = f"{server.url}/uv"
    assert "uv's UV_DEFAULT_INDEX. Set PIP_INDEX_URL" in fetcher.error(absent)


@pytest.fixture
def python(tmp_path, monkeypatch):
    """The path that is run in place of this Python."""
    monkeypatch.setattr("sys.executable", str(tmp_path / "python"))
    return tmp_path / "python"
