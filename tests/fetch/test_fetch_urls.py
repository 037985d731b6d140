import base64
import errno
import gzip
import socket
import subprocess
import time
from email.utils import formatdate
from pathlib import Path

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from support import injection
from support.archives import digests, noise, pack, pinned
from support.server import Reply, Server

from extdeps.credentials import without_credentials
from extdeps.errors import ChecksumError, FetchError, StoreError
from extdeps.fetch.cache import forget_downloads
from extdeps.fetch.checksums import measure
from extdeps.fetch.unpinned import download_unpinned
from extdeps.settings import Settings

FILES = {"lib/libdemo.so": noise(40_000)}
DATA = pack({f"demo-1.0/{name}": data for name, data in FILES.items()})
SIZE = len(DATA)
PAGE = b"\n<!DOCTYPE html><html><body>Please sign in</body></html>"
GZIP = (("Content-Encoding", "gzip"),)


def served(server, *replies, **keys):
    return pinned(DATA, urls=(server.serve("/demo.tar.gz", *replies),), **keys)


def ranges(server):
    return [request.headers["Range"] for request in server.requests]


def part(start, body):
    return Reply(body, 206, (("Content-Range", f"bytes {start}-{start + len(body) - 1}/{SIZE}"),))


@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
def test_a_download_is_kept_under_its_digest_and_not_repeated(fetcher, server, reported, framing):
    archive = served(server, Reply(DATA, framing=framing))
    path = Path(fetcher.store.downloads, archive.sha256, "demo.tar.gz")
    assert fetcher.paths(archive, archive) == [str(path), str(path)]
    assert fetcher.install(archive) == FILES
    assert len(server.requests) == 1
    assert fetcher.kept() == {"demo.tar.gz": DATA}
    assert reported.progress["Downloading demo.tar.gz"][-1] == (SIZE, SIZE)


@pytest.mark.parametrize("framing", ["length", "chunked", "close"])
def test_a_cut_body_is_resumed(fetcher, server, framing):
    archive = served(server, Reply(DATA, cut_at=9000, framing=framing), DATA)
    assert fetcher.content(archive) == DATA
    assert ranges(server) == [None, "bytes=9000-"]


def test_tries_that_make_progress_do_not_run_out(fetcher, server):
    assert fetcher.content(served(server, Reply(DATA, cut_at=3000))) == DATA
    assert len(server.requests) == -(-SIZE // 3000)


def test_even_tries_that_make_progress_are_bounded(fetcher, server):
    assert "tried 100 times" in fetcher.error(served(server, Reply(DATA, cut_at=1)))


def test_a_stalled_body_is_resumed(fetcher, server, reported):
    fetcher.environ["EXTDEPS_DOWNLOAD_TIMEOUT"] = "1"
    assert fetcher.content(served(server, Reply(DATA, stall_at=700), DATA)) == DATA
    assert f"sent nothing for 1 s after 700 of {SIZE} bytes" in reported.text()


def test_the_next_run_takes_up_a_failed_download(fetcher, server, pauses):
    archive = served(server, Reply(DATA, cut_at=9000), Reply(DATA, cut_at=0))
    message = fetcher.error(archive)
    assert f"cut after 9000 of {SIZE} bytes" in message
    assert archive.md5 in message and archive.sha256 in message
    assert pauses == [0.25, 0.5, 1, 2]
    assert fetcher.kept() == {"demo.tar.gz.partial": DATA[:9000]}
    assert fetcher.install(served(server, DATA)) == FILES
    assert ranges(server)[-1] == "bytes=9000-"
    assert fetcher.kept() == {"demo.tar.gz": DATA}


def test_resume_across_runs_needs_no_hard_links(fetcher, server, monkeypatch):
    def refuse(*paths):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr("os.link", refuse)
    fetcher.error(served(server, Reply(DATA, cut_at=9000), Reply(status=404)))
    assert fetcher.install(served(server, DATA)) == FILES
    assert ranges(server)[-1] == "bytes=9000-"


@pytest.mark.parametrize(
    "answer",
    [
        Reply(DATA, ranges=False),
        Reply(DATA[9000:], ranges=False),
        Reply(status=416),
        Reply(DATA[9000:], status=206),
        part(0, DATA),
        part(5000, DATA[5000:]),
        part(9500, DATA[9500:]),
        part(9000, DATA[:-9000]),
        part(9000, DATA[9000:12000]),
        part(9000, DATA),
    ],
    ids=["ignored", "tail", "416", "bare", "all", "earlier", "later", "wrong", "short", "long"],
)
def test_a_wrong_answer_to_a_resume_still_ends_in_the_file(fetcher, server, answer):
    assert fetcher.content(served(server, Reply(DATA, cut_at=9000), answer, DATA)) == DATA


@pytest.mark.parametrize(
    "left",
    [b"", b"junk", DATA, DATA[::-1], DATA * 2],
    ids=["empty", "junk", "whole", "wrong", "long"],
)
def test_whatever_an_earlier_run_left_is_safe(fetcher, server, left):
    archive = served(server, DATA)
    folder = Path(fetcher.store.downloads, archive.sha256)
    folder.mkdir(parents=True)
    (folder / "demo.tar.gz.partial").write_bytes(left)
    assert fetcher.content(archive) == DATA
    assert fetcher.kept() == {"demo.tar.gz": DATA}
    assert bool(server.requests) == (left != DATA)


faults = st.one_of(
    st.builds(
        Reply,
        st.just(DATA),
        cut_at=st.integers(0, SIZE - 1),
        ranges=st.booleans(),
        framing=st.sampled_from(["length", "chunked", "close"]),
    ),
    st.sampled_from([408, 429, 500, 502, 503, 504]).map(lambda status: Reply(status=status)),
)


@settings(max_examples=20)
@given(st.lists(faults, max_size=4))
def test_any_few_passing_faults_are_survived(fetcher, server, replies):
    archive = served(server, *replies, DATA)
    assert fetcher.content(archive) == DATA
    forget_downloads([archive], fetcher.store)
    assert list(Path(fetcher.store.downloads).iterdir()) == []


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(fetcher, server, pauses, as_date):
    wait = formatdate(time.time() + 50, usegmt=True) if as_date else "50"
    throttled = Reply(status=429, headers=(("Retry-After", wait),))
    assert fetcher.content(served(server, throttled, DATA)) == DATA
    assert pauses == [pytest.approx(50, abs=30)]


@pytest.mark.parametrize(
    ("reply", "words", "tries"),
    [
        (Reply(status=404), "HTTP 404 Not Found", 1),
        (Reply(status=403), "needs a login", 1),
        (Reply(status=503), "HTTP 503 Service Unavailable (tried 5 times)", 5),
        (Reply(status=503, headers=(("Retry-After", "soon"),)), "HTTP 503", 5),
        (Reply(status=429, headers=(("Retry-After", "3600"),)), "a wait of 3600 s", 1),
        (Reply(status=302, headers=(("Location", "/demo.tar.gz"),)), "redirects without end", 31),
        (Reply(status=302, headers=(("Location", "file:///x"),)), "not a valid HTTP URL", 1),
        (part(5, DATA[5:]), "part of the file when asked for all", 1),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_dead_link_is_diagnosed(fetcher, server, reply, words, tries):
    assert words in fetcher.error(served(server, reply))
    assert len(server.requests) == tries
    assert fetcher.kept() == {}
    assert fetcher.install(served(server, DATA)) == FILES


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(PAGE), "this is HTML"),
        (Reply(b"\xef\xbb\xbf<HTML>" + b" " * 2 * SIZE), "this is HTML"),
        (Reply(gzip.compress(PAGE), headers=GZIP), "this is HTML"),
        (Reply(b"version https://git-lfs.example/spec/v1\n"), "Git LFS pointer"),
        (Reply(DATA[:100]), f"only 100 of {SIZE} bytes"),
        (Reply(b""), f"only 0 of {SIZE} bytes"),
        (Reply(DATA[::-1]), "its digest is wrong"),
        (Reply(DATA[::-1], headers=GZIP), "its digest is wrong"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_body_is_diagnosed_with_both_digests(fetcher, server, reply, words):
    archive = served(server, reply)
    message = fetcher.error(archive, kind=ChecksumError)
    assert words in message
    assert f"expected {SIZE} bytes, MD5 {archive.md5}, SHA-256 {archive.sha256}" in message
    assert digests(reply.body)["sha256"] in message
    assert len(server.requests) == 1
    assert fetcher.kept() == {}
    assert fetcher.install(served(server, DATA)) == FILES


def test_a_web_page_does_not_cost_the_part_already_got(fetcher, server):
    archive = served(server, Reply(DATA, cut_at=9000), Reply(PAGE, ranges=False))
    assert "this is HTML" in fetcher.error(archive, kind=ChecksumError)
    assert fetcher.kept() == {"demo.tar.gz.partial": DATA[:9000]}


@pytest.mark.parametrize(
    "reply",
    [
        Reply(DATA * 9, stall_at=1),
        Reply(DATA * 9, stall_at=2 * SIZE, framing="chunked"),
        Reply(DATA * 9, stall_at=2 * SIZE, framing="close"),
        Reply(gzip.compress(bytes(100 * SIZE)), headers=GZIP),
    ],
    ids=["declared", "chunked", "unframed", "encoded"],
)
def test_a_body_past_the_pinned_size_is_refused_before_its_end(fetcher, server, reply):
    message = fetcher.error(served(server, reply), kind=ChecksumError)
    assert f"more than the pinned size of {SIZE}" in message
    assert (len(server.requests), fetcher.kept()) == (1, {})


@pytest.mark.parametrize("size", [SIZE, None])
@pytest.mark.parametrize("body", [DATA, gzip.compress(DATA)], ids=["labelled", "encoded"])
def test_gzip_encoding_gives_whichever_body_matches(fetcher, server, body, size):
    replies = Reply(body, headers=GZIP, cut_at=9000), Reply(body, headers=GZIP)
    assert fetcher.content(served(server, *replies, size=size)) == DATA
    assert fetcher.kept() == {"demo.tar.gz": DATA}


def test_every_url_is_tried_and_every_reason_given(fetcher, server):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        refusing = f"http://127.0.0.1:{closed.getsockname()[1]}/a"
        urls = (refusing, server.serve("/b", PAGE), server.url + "/c")
        message = fetcher.error(pinned(DATA, urls=urls), kind=ChecksumError)
        assert f"{urls[0]}: cannot connect: Connection refused" in message
        assert f"{urls[1]}: this is HTML" in message
        assert f"{urls[2]}: HTTP 404" in message
        server.serve("/c", Reply(status=302, headers=(("Location", server.serve("/d", DATA)),)))
        assert fetcher.install(pinned(DATA, urls=urls)) == FILES


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"])
def test_a_private_ca(fetcher, tmp_path, pauses, variable):
    with Server(tls_folder=tmp_path) as server:
        archive = served(server, DATA)
        message = fetcher.error(archive)
        assert "certificate is not trusted" in message and "SSL_CERT_FILE" in message
        fetcher.environ[variable] = str(tmp_path / "missing.pem")
        assert f"{variable} names" in fetcher.error(archive)
        assert pauses == []
        fetcher.environ[variable] = server.ca_file
        assert fetcher.install(archive) == FILES


@pytest.mark.parametrize("beside_a_file", [False, True])
def test_a_ca_in_the_systems_folder(fetcher, tmp_path, monkeypatch, beside_a_file):
    with Server(tls_folder=tmp_path) as server:
        subprocess.run(["openssl", "rehash", tmp_path], check=True)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        if beside_a_file:
            fetcher.environ["SSL_CERT_FILE"] = requests.certs.where()
        assert fetcher.install(served(server, DATA)) == FILES


def test_a_socks_proxy_is_named(fetcher, server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5h://{server.address}")
    message = fetcher.error(served(server, DATA))
    assert "the proxy is a SOCKS one" in message and "pip install pysocks" in message


def test_a_proxy_for_http(fetcher, server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        proxy.serve("/demo.tar.gz", DATA)
        archive = served(server, DATA)
        assert fetcher.content(archive) == DATA
        forget_downloads([archive], fetcher.store)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert fetcher.content(archive) == DATA
        assert [request.path for request in proxy.requests] == list(archive.urls)
        assert len(server.requests) == 1


def test_a_proxy_for_https(fetcher, server, monkeypatch, tmp_path):
    with Server(tls_folder=tmp_path) as origin:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{server.address}")
        fetcher.environ["SSL_CERT_FILE"] = origin.ca_file
        archive = served(origin, DATA)
        message = fetcher.error(archive)
        assert "the proxy failed" in message and "407" in message and "hunter2" not in message
        server.tunnel_to(origin)
        assert fetcher.install(archive) == FILES
        assert [request.path for request in server.requests] == [origin.address] * 2


def test_credentials_are_sent_but_never_shown(fetcher, server, reported):
    server.serve("/demo.tar.gz", Reply(status=503))
    fetcher.environ["EXTDEPS_MIRROR"] = f"http://me:hunter2@{server.address}/?sig=hunter2"
    urls = (f"http://hunter2@{server.address}/x", f"http://me:hunter2/x@{server.address}/x")
    message = fetcher.error(pinned(DATA, urls=urls))
    assert f"{server.url}/demo.tar.gz: HTTP 503" in message
    assert "hunter2" not in message + reported.text()
    first = server.requests[0]
    assert first.path == "/demo.tar.gz?sig=hunter2"
    assert first.headers["Authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:pw@example.org:8/a@b", "https://example.org:8/a@b"),
        ("https://me@corp:p@w@example.org/a", "https://example.org/a"),
        ("https://me:p/w#?@example.org/a", "https://example.org/a"),
        ("https://example.org/a?id=3&access_token=pw#top", "https://example.org/a?id=3#top"),
        ("https://example.org/a?X-Amz-Signature=pw", "https://example.org/a"),
        ("https://example.org/t/tk-1/a.tar.gz", "https://example.org/a.tar.gz"),
        ("https://example.org/api/t/a.b.c/ours", "https://example.org/api/ours"),
        ("https://example.org/t/pw", "https://example.org/"),
        ("https://example.org/pool/t/tiff/tiff_4.tar.gz", None),
        ("https://example.org/t/a.tar.gz", None),
        ("https://example.org:8/a@b?c=d@e", None),
        ("http://[::1]:8/a@b", None),
        ("file:///data/a@b", None),
        ("/data/a:b@c?key=1", None),
    ],
)
def test_without_credentials(url, shown):
    assert without_credentials(url) == (shown or url)


def test_a_full_disk_is_not_taken_for_a_network_fault(fetcher, server):
    archive = served(server, DATA)
    full = injection.failure(errno.ENOSPC)
    with injection.Injection(fetcher.store.staging_area, 1, full, {"write"}):
        assert "Free space" in fetcher.error(archive, kind=StoreError)
    assert len(server.requests) == 1
    assert fetcher.install(archive) == FILES


@pytest.mark.parametrize(
    "replies",
    [
        [DATA],
        [Reply(DATA[::-1], cut_at=9000), DATA],
        [Reply(DATA, headers=GZIP)],
        [Reply(gzip.compress(DATA), headers=GZIP)],
    ],
    ids=["plain", "changed-between-tries", "labelled", "encoded"],
)
def test_an_unpinned_download_can_be_measured(server, tmp_path, replies):
    url = server.serve("/demo.tar.gz", *replies) + "?version=1"
    path = download_unpinned(url, str(tmp_path), Settings({}))
    assert list(tmp_path.iterdir()) == [Path(path)] == [tmp_path / "demo.tar.gz"]
    assert measure(path)._asdict() == digests(DATA)
    copy = download_unpinned(Path(path).as_uri(), str(tmp_path / "copy"), Settings({}))
    assert Path(copy).read_bytes() == DATA


@pytest.mark.parametrize(
    ("reply", "environ", "words"),
    [
        (PAGE, {}, "this is HTML"),
        (Reply(gzip.compress(PAGE), headers=GZIP), {}, "this is HTML"),
        (Reply(status=404), {}, "HTTP 404"),
        (DATA, {"EXTDEPS_OFFLINE": "1"}, "EXTDEPS_OFFLINE"),
    ],
    ids=["page", "encoded-page", "missing", "offline"],
)
def test_a_failed_unpinned_download_leaves_nothing(server, tmp_path, reply, environ, words):
    with pytest.raises(FetchError, match=words):
        download_unpinned(server.serve("/demo.zip", reply), str(tmp_path), Settings(environ))
    assert list(tmp_path.iterdir()) == []


def test_many_files_share_a_few_connections_and_no_cookie(fetcher, server):
    headers = ("Connection", "keep-alive"), ("Set-Cookie", "visitor=1")
    files = {f"{number}.tar.gz": DATA + bytes(number) for number in range(30)}
    archives = [
        pinned(data, urls=(server.serve(f"/{name}", Reply(data, headers=headers)),))
        for name, data in files.items()
    ]
    assert [Path(path).read_bytes() for path in fetcher.paths(*archives)] == [*files.values()]
    assert len(server.clients) <= 6
    assert not any("Cookie" in request.headers for request in server.requests)
