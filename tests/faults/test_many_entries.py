"""Archives and stores with many entries."""

import shutil
from unittest import mock

import pytest
from support.archives import digests, pack
from support.children import run_python
from support.libraries import library_files

import extdeps
from extdeps.fetch.unpack.members import MAX_ENTRIES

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
    assert (large - small) / ENTRIES < {"tar": 700, "zip": 1000}[format]  # as the manual says


def test_verify_reads_each_build_once_however_many_libraries(recipes, store, cli):
    recipes.write()
    entry = extdeps.install("demo").entry
    for at in range(3):
        shutil.copytree(entry, f"{entry}-{at}", symlinks=True)
        (store / f"builds-v1/some-{at}/build").mkdir(parents=True)
    with mock.patch("builtins.open", wraps=open) as opening:
        assert cli("verify").stdout.count("files intact") == 4
    assert [str(call.args[0]).endswith("manifest.json") for call in opening.mock_calls].count(
        True
    ) == 3
