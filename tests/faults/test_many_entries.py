"""Archives and stores with many entries."""

import shutil
import struct
import zipfile
from unittest import mock

import pytest
from support.archives import digests, pack
from support.children import run_python
from support.libraries import library_files

import extdeps
from extdeps.fetch.handles import Handle
from extdeps.fetch.limits import MAX_ENTRIES
from extdeps.fetch.unpack.zip_list import read_list
from extdeps.library import upkeep

PEAK = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) * 1024"
ENTRIES = MAX_ENTRIES // 8


@pytest.mark.slow
@pytest.mark.parametrize("format", ["zip", "tar"])
def test_memory_for_each_entry(format, recipes):
    names = (f"share/package/module{at // 100}/a_typical_name_{at}.h" for at in range(ENTRIES))
    for name, more in (("small", {}), ("large", dict.fromkeys(names, ""))):
        path = recipes.archives / name
        path.write_bytes(pack({**library_files(name), **more}, format))
        archive = {"urls": [path.as_uri()], **digests(path.read_bytes())}
        recipes.write(name, [{"version": "1.0", "archive": [archive]}])
    code = f"for name in ('small', 'large'): extdeps.install(name); print({PEAK})"
    small, large = map(int, run_python(code).split())
    assert small + (large - small) * MAX_ENTRIES / ENTRIES < 150e6


def test_a_zips_list_reads_as_zipfile_reads_it(tmp_path):
    path = tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"a comment"
        for name in ("plain", "folder/", "库é", "wide", "all wide"):
            info = zipfile.ZipInfo(name)
            info.comment, info.extra = b"its own", struct.pack("<HH2s", 0xCAFE, 2, b"hi")
            archive.writestr(info, name * 9)
        archive.getinfo("wide").file_size = 5 << 30
        archive.getinfo("all wide").compress_size = archive.getinfo("all wide").header_offset = (
            1 << 33
        )
    fields = ("filename", "CRC", "file_size", "compress_size", "header_offset", "external_attr")

    def described(infos):
        return [[getattr(info, field) for field in fields] for info in infos]

    for content in (path.read_bytes(), b"PK\x03\x04 in front" + path.read_bytes()):
        path.write_bytes(content)
        with Handle(str(path)) as handle, zipfile.ZipFile(path) as archive:
            assert described(read_list(handle)) == described(archive.infolist())


def test_verify_reads_each_build_once_however_many_libraries(recipes, store, cli, monkeypatch):
    recipes.write()
    entry = extdeps.install("demo").entry
    for at in range(3):
        shutil.copytree(entry, f"{entry}-{at}", symlinks=True)
        (store / f"builds-v1/some-{at}/build").mkdir(parents=True)
    read = mock.Mock(wraps=upkeep.read_manifest)
    monkeypatch.setattr(upkeep, "read_manifest", read)
    assert cli("verify").stdout.count("files intact") == 4
    assert read.call_count == 3
