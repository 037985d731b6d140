import gzip
import io
import lzma
import os
import shutil
import stat
import struct
import tarfile
import zipfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.archives import FORMATS, Device, File, Folder, HardLink, Symlink, noise, pack

from extdeps.errors import FetchError, StoreError
from extdeps.fetch.unpack.tree import LARGE

both_kinds = pytest.mark.parametrize("format", ["zip", "tar.gz"])
LIBRARY = noise(LARGE + 1)


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def zipped(entries, method=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in entries:
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_is_told_by_its_content(fetcher, format):
    files = {"lib/a.so.1": noise(300_000), "lib/a.so": Symlink("a.so.1"), "空 $x/'e'": b""}
    data = pack({f"./top/{name}": entry for name, entry in files.items()}, format)
    assert fetcher.unpack(data, file="misleading.tar.bz2") == files
    assert sorted(os.listdir(fetcher.destination)) == ["lib", "空 $x"]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_other_zip_methods(fetcher, method):
    assert fetcher.unpack(zipped([("a", b"a" * 99_999)], method)) == {"a": b"a" * 99_999}


def test_a_zip_from_windows(fetcher):
    info = zipfile.ZipInfo("top\\include\\a.h")
    info.create_system = 0
    assert fetcher.unpack(zipped([(info, b"a")])) == {"include/a.h": b"a"}


@both_kinds
@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077])
def test_modes_are_usable_and_follow_the_umask(fetcher, format, umask):
    entries = {
        "d": Folder(0),
        "d/a": File(b"", 0),
        "tool": File(b"", 0o4700),
        "b": File(b"", 0o666),
    }
    previous = os.umask(umask)
    try:
        fetcher.unpack(pack(entries, format))
    finally:
        os.umask(previous)
    modes = [mode(fetcher.destination / name) for name in entries]
    assert modes == [bits & ~umask for bits in (0o777, 0o666, 0o777, 0o666)]


@both_kinds
@pytest.mark.parametrize(
    ("names", "keys", "expected"),
    [
        ("top/a top/b/c", {}, "a b/c"),
        ("top/a other/b", {}, "top/a other/b"),
        ("top/a README", {}, "top/a README"),
        ("alone", {}, "alone"),
        ("top/a __MACOSX/top/._a ._top", {}, "a"),
        ("top/a", {"root": "."}, "top/a"),
        ("x/y/a x/yy/b z", {"root": "x/y", "into": "p/q"}, "p/q/a"),
        ("t/lib/a t/lib64/b t/c", {"keep": ("lib", "c")}, "lib/a c"),
        ("t/l/a.so t/l/a.a t/l/d/b.a", {"drop": ("l/*.a",)}, "l/a.so l/d/b.a"),
        ("t/l/a.so t/a.a t/l/d/b.a", {"drop": ("**/*.a",)}, "l/a.so"),
        ("t/l1/a t/l1/x/b t/m/c", {"keep": ("l[0-9]",), "drop": ("*/x",)}, "l1/a"),
    ],
)
def test_root_keep_drop_and_into(fetcher, format, names, keys, expected):
    data = pack(dict.fromkeys(names.split(), ""), format)
    assert set(fetcher.unpack(data, **keys)) == set(expected.split())


def test_archives_merge_and_the_later_wins(fetcher):
    first = fetcher.local(pack({"lib/a": LIBRARY, "lib/a.1": LIBRARY, "b": Symlink("lib")}))
    second = fetcher.local(pack({"lib/a.1": "2", "b": "2"}, "zip"))
    assert fetcher.install(first, second) == {"lib/a": LIBRARY, "lib/a.1": b"2", "b": b"2"}
    assert fetcher.install() == {}


def test_hard_links_are_kept_even_to_a_dropped_file(fetcher):
    entries = {"t/old": File(b"x", 0o755), "t/a": HardLink("t/old"), "t/d/b": HardLink("./t/a")}
    assert fetcher.unpack(pack(entries), drop=("old",)) == {"a": b"x", "d/b": b"x"}
    assert (fetcher.destination / "a").samefile(fetcher.destination / "d/b")
    assert os.access(fetcher.destination / "a", os.X_OK)


@both_kinds
def test_identical_large_members_become_links_to_the_longest_name(fetcher, format):
    large = dict.fromkeys(["lib/a.so", "lib/a.so.3.2", "other/a.so.3"], LIBRARY)
    assert fetcher.unpack(pack({**large, "s": "same", "ss": "same"}, format)) == {
        "lib/a.so": Symlink("a.so.3.2"),
        "lib/a.so.3.2": LIBRARY,
        "other/a.so.3": Symlink("../lib/a.so.3.2"),
        "s": b"same",
        "ss": b"same",
    }
    assert fetcher.unpack(pack(large, format), keep=("other",)) == {"other/a.so.3": LIBRARY}


@both_kinds
def test_members_with_only_a_crc_in_common_stay_apart(fetcher, format):
    # Any message followed by its own CRC has the same CRC.
    bodies = {name: noise(LARGE, name) for name in ("a", "aa")}
    files = {name: body + struct.pack("<I", zlib.crc32(body)) for name, body in bodies.items()}
    assert zlib.crc32(files["a"]) == zlib.crc32(files["aa"])
    assert fetcher.unpack(zipped(files.items()) if format == "zip" else pack(files)) == files


@both_kinds
@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"../outside": "x"}, "leaves the tree"),
        ({"a/../../outside": "x"}, "leaves the tree"),
        ({"a": Symlink("../outside")}, "a -> ../outside leaves the tree"),
        ({"top/a": Symlink("../top/b"), "top/b": "x"}, "leaves the tree"),
        ({"d/up": Symlink(".."), "a": Symlink("d/up/..")}, "a -> d/up/.. leaves the tree"),
        ({"a": Symlink("b/.."), "b": Symlink("c"), "c": Symlink(".")}, "leaves the tree"),
        ({"a": Symlink("b"), "b": Symlink("a")}, "circle"),
        ({"a": Symlink("")}, "leads nowhere"),
        ({"d/x": "x", "a": Symlink("d"), "a/y": "y"}, "a/y lies under the link a"),
        ({"a": "x", "a/b": "y"}, "a/b lies under the file a"),
        ({"null": Device()}, "null is a device"),
        ({"n" * 256: "x"}, "past the limit"),
        ({"d/" * 600 + "x": "x"}, "past the limit"),
        ({"a": Folder()}, "it is empty"),
    ],
)
def test_a_bad_tree_is_refused_whole(fetcher, format, entries, words):
    assert words in fetcher.error(fetcher.local(pack(entries, format)))
    assert not (fetcher.folder / "outside").exists()


@both_kinds
def test_absolute_paths_and_links_are_refused(fetcher, format):
    outside = fetcher.folder / "outside"
    for entries in ({str(outside): "x"}, {"a": Symlink(str(outside))}):
        assert "leaves the tree" in fetcher.error(fetcher.local(pack(entries, format)))
    assert not outside.exists()


@pytest.mark.parametrize(
    "entry", [HardLink("missing"), Device(tarfile.FIFOTYPE), Symlink("../outside")]
)
def test_dropping_a_refused_member_is_the_remedy(fetcher, entry):
    data = pack({"a": "x", "bad": entry})
    assert "'drop'" in fetcher.error(fetcher.local(data))
    assert fetcher.unpack(data, drop=("bad",)) == {"a": b"x"}


def test_an_escape_made_of_two_archives_is_refused(fetcher):
    first = fetcher.local(pack({"a": Symlink("here/..")}))
    second = fetcher.local(pack({"here": Symlink(".")}))
    assert "leaves the tree" in fetcher.error(first, second)


def test_a_wrong_root_or_keep_says_what_is_there(fetcher):
    data = pack({"demo-1.1/include/a.h": "", "demo-1.1/lib/a.so": ""})
    assert "Did you mean 'demo-1.1'?" in fetcher.error(fetcher.local(data, root="demo-1.0"))
    assert "holds: include, lib" in fetcher.error(fetcher.local(data, keep=("bin",)))


def flipped(data, position):
    changed = bytearray(data)
    changed[position % len(data)] ^= 0x55
    return bytes(changed)


SAMPLE = {"a": noise(3000), "d/b": b"b" * 3000, "c": Symlink("a")}
PACKED = {format: pack(SAMPLE, format) for format in FORMATS}


@pytest.mark.parametrize(
    ("data", "words"),
    [
        *((data[:2000], "damaged|not a wheel") for data in PACKED.values()),
        (flipped(PACKED["zip"], 1000), "damaged"),
        (flipped(PACKED["tar.gz"], -6), "damaged"),
        (flipped(PACKED["tar"], 512 + 3072 + 3), "a header in it cannot be read"),
        (b"\x28\xb5\x2f\xfd" + noise(999), "damaged"),
        (gzip.compress(b"text"), "not a wheel, a zip, or a tar"),
        (b"<html></html>", "this is HTML"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pinned_file_that_is_no_sound_archive(fetcher, data, words):
    with pytest.raises(FetchError, match=f"cannot unpack demo.tar.gz: .*({words})"):
        fetcher.unpack(data)
    assert os.listdir(fetcher.destination) == []


@settings(max_examples=150)
@given(st.sampled_from(FORMATS), st.integers(-400, 200))
def test_any_changed_byte_gives_a_tree_or_a_fetch_error(fetcher, format, position):
    try:
        files = fetcher.unpack(flipped(PACKED[format], position))
    except FetchError:
        assert os.listdir(fetcher.destination) == []
    else:
        assert set(files.values()) <= {*SAMPLE.values(), b"a"}


names = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("/".join)
targets = st.lists(st.sampled_from(["a", "b", "c", ".", ".."]), min_size=1, max_size=4)


@settings(max_examples=100)
@given(st.dictionaries(names, st.binary(max_size=3) | targets.map("/".join).map(Symlink)))
@example({"a/b": Symlink(".."), "c": Symlink("a/b/a/b")})
def test_any_accepted_tree_is_the_archives_and_stays_inside(fetcher, entries):
    with suppress(FetchError):
        assert fetcher.unpack(pack(entries, "tar"), root=".") == entries
        root = fetcher.destination.resolve()
        assert all((root / name).resolve().is_relative_to(root) for name in entries)


def tar_header(size, kind=tarfile.REGTYPE):
    info = tarfile.TarInfo("huge")
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def zip_claiming(size):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("huge", bytes(1000))
        archive.filelist[0].file_size = size
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (tar_header((20 << 30) + 1), "limit of 20 GiB"),
        (zip_claiming((20 << 30) + 1), "limit of 20 GiB"),
        (zip_claiming(10), "damaged: huge: Bad CRC"),
        (tar_header(1 << 30, tarfile.GNUTYPE_LONGNAME), "a header in it claims"),
    ],
    ids=["tar", "zip", "understated", "header"],
)
def test_sizes_are_refused_from_the_headers(fetcher, data, words):
    assert words in fetcher.error(fetcher.local(data))


@pytest.mark.parametrize(
    ("stored", "system", "in_field", "name"),
    [
        ("é.h".encode(), 3, False, "é.h"),
        ("é.h".encode("latin-1"), 3, False, "\udce9.h"),
        ("é.h".encode("cp437"), 0, False, "é.h"),
        ("库.h".encode("gbk"), 0, True, "库.h"),
    ],
)
def test_a_name_that_a_zip_does_not_mark_as_utf8(fetcher, stored, system, in_field, name):
    info, buffer = zipfile.ZipInfo("N" * len(stored)), io.BytesIO()
    info.create_system = system
    field = struct.pack("<BI", 1, zlib.crc32(stored)) + name.encode(errors="replace")
    info.extra = struct.pack("<HH", 0x7075, len(field)) + field if in_field else b""
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(info, b"x")
    assert fetcher.unpack(buffer.getvalue().replace(info.filename.encode(), stored)) == {name: b"x"}


def test_a_hard_link_to_a_symbolic_link(fetcher):
    entries = {"a": b"x", "b": Symlink("a"), "c": HardLink("b"), "d": HardLink("c")}
    assert fetcher.unpack(pack(entries, "tar")) == {"a": b"x", **dict.fromkeys("bcd", Symlink("a"))}


@pytest.mark.parametrize("padding", [0, 4, 512, 1 << 20])
@pytest.mark.parametrize("compress", [lzma.compress, gzip.compress])
def test_streams_with_zeros_after_each(fetcher, compress, padding):
    files = {"a": b"x" * 512, "b": b"y"}
    tar = pack(files, "tar")
    assert fetcher.unpack(compress(tar) + bytes(padding)) == files
    in_two = b"".join(compress(part) + bytes(padding) for part in (tar[:1024], tar[1024:]))
    if padding and compress is lzma.compress:  # which lzma cannot read, and must not cut short
        assert "zeros between its xz streams" in fetcher.error(fetcher.local(in_two))
    else:
        assert fetcher.unpack(in_two) == files


@both_kinds
def test_the_limit_on_entries(fetcher, format, monkeypatch):
    for module in ("members", "tree"):
        monkeypatch.setattr(f"extdeps.fetch.unpack.{module}.MAX_ENTRIES", 10)
    files = {str(number): b"" for number in range(10)}
    assert fetcher.unpack(pack(files, format)) == files
    for entries in ({**files, "more": ""}, {"d/" * 20 + "deep": ""}):
        assert "limit of 10" in fetcher.error(fetcher.local(pack(entries, format)))


@both_kinds
def test_an_archive_past_the_free_disk(fetcher, format, monkeypatch):
    archive = fetcher.local(pack({"a": bytes(600), "b": bytes(600)}, format))
    nearly_full = shutil.disk_usage(fetcher.folder)._replace(free=1000)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: nearly_full)
        message = fetcher.error(archive, kind=StoreError)
    assert "needs at least 1200 bytes, and only 1000 are free" in message
    assert "EXTDEPS_HOME" in message
    assert set(fetcher.install(archive)) == {"a", "b"}
