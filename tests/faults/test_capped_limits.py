"""Each limit is refused by name, in a process with little memory and CPU time to spend."""

import gzip
import struct
import sys
import tarfile
import zipfile

import pytest
from support.archives import digests, pack
from support.children import finish, start
from support.compilers import Wrapper
from support.libraries import library_files
from support.server import Reply

import extdeps

# The cap is on the heap: threads and libraries reserve address space that they never touch.
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
resource.setrlimit(resource.RLIMIT_CPU, ({seconds}, {seconds}))
"""
COMMAND = "from extdeps.cli import main; main()"
GIB = 1 << 30


def capped(code, *arguments, seconds=10, env=()):
    result = finish(
        start([sys.executable, "-c", CAPPED.format(seconds=seconds) + code, *arguments], env)
    )
    assert result.returncode == 1, result.stderr
    assert "MemoryError" not in result.stderr and "hint: " in result.stderr, result.stderr
    return result.stderr


def write_recipe(recipes, data, url=None):
    path = recipes.archives / "demo.bin"
    path.write_bytes(data)
    archive = {"urls": [url or path.as_uri()], **digests(data)}
    recipes.write(variants=[{"version": "1.0", "archive": [archive]}])


@pytest.mark.parametrize("kind", ["recipe", "descriptors", "endless"])
def test_a_huge_file(kind, recipes, tmp_path):
    path = recipes.write() / "recipe.toml" if kind == "recipe" else tmp_path / "kernels.json"
    if kind == "endless":
        path.symlink_to("/dev/zero")
    else:
        with path.open("ab") as file:
            file.truncate(64 * GIB)
    command, limit = ("install", 1) if kind == "recipe" else ("build", 64)
    assert f"limit of {limit} MiB" in capped(COMMAND, command, path)


@pytest.mark.parametrize("line", ["{} = 1", "[{}]", "x = {{ {} = 1 }}"])
@pytest.mark.parametrize("part", ["a.", "'a' . ", '"a.\\"".'])
def test_a_long_dotted_key(line, part, recipes):
    path = recipes.write() / "recipe.toml"
    path.write_text(line.format(part * 20_000 + "a"))
    with pytest.raises(extdeps.RecipeError, match=r"line 1 has a dotted key .* of 16 parts"):
        extdeps.install("demo")


def test_many_dots_in_a_line_are_no_key(recipes):
    recipes.write(notice="See a.h, b.h. " * 50 + "." * 50)
    assert extdeps.install("demo").smoke == "ran"


def tar_header(name, size):
    info = tarfile.TarInfo(name)
    info.size = size
    return info.tobuf(tarfile.GNU_FORMAT)


def zip_of_records(count, size=0):
    """A list of `count` members, whose end owns up to only one."""
    record = struct.pack("<4s16xIIH16x", b"PK\x01\x02", 0, size, 1) + b"a"
    end = struct.pack("<4s4xHHII2x", b"PK\x05\x06", 1, 1, len(record) * count, 4)
    return b"PK\x03\x04" + record * count + end


def zip_that_lies():
    data = bytearray(pack({"a": bytes(64 << 20)}, "zip"))
    struct.pack_into("<I", data, data.rindex(b"PK\x01\x02") + 24, 10)
    return bytes(data)


ARCHIVES = {
    "a huge tar member": (lambda: gzip.compress(tar_header("a", 21 * GIB)), "limit of 20 GiB"),
    "a zip that understates": (zip_that_lies, "Bad CRC"),
    "a million uncounted members": (lambda: zip_of_records(1_000_000), "200,000 entries"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "words"), ARCHIVES.values(), ids=ARCHIVES)
def test_an_archive(make, words, recipes, assert_sound):
    write_recipe(recipes, make())
    assert words in capped(COMMAND, "install", "demo", seconds=30)
    assert_sound()


def test_zip_members_that_add_up(recipes):
    path = recipes.archives / "many.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name in "abc":
            archive.writestr(name, "")
            archive.getinfo(name).file_size = 7 * GIB
    write_recipe(recipes, path.read_bytes())
    assert "limit of 20 GiB" in capped(COMMAND, "install", "demo")


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_download_past_its_pinned_size(encoding, recipes, server):
    data = pack(library_files()) + bytes(1 << 20)
    if encoding == "gzip":
        reply = Reply(gzip.compress(bytes(16 << 20)) * 64, headers=(("Content-Encoding", "gzip"),))
    else:
        reply = Reply(bytes(8 << 20), framing="chunked", stall_at=4 << 20)
    write_recipe(recipes, data, server.serve("/demo.bin", reply))
    assert f"{len(data)} bytes" in capped(COMMAND, "install", "demo")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("'@for(i, 0, 1, ' * 50000 + ')' * 50000", "nesting goes past 100"),
        ("'@for(i, 0, 1 << 60, ' + 'x' * 1000 + ')'", "16 MiB"),
        ("'@define(a, x) @for(i, 0, 99, @define(a, @a@a))'", "16 MiB"),
    ],
    ids=["nesting", "a loop", "doubling"],
)
def test_an_expansion(text, words):
    code = f"from extdeps.cxx.template import specialise; specialise({text}, 'a.cc', {{}}, ())"
    assert words in capped(code)


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["COMPILE", "SMOKE"])
def test_a_program_that_prints_for_ever(stage, recipes, tmp_path):
    line = "x" * 5000
    smoke = f'extern "C" int puts(const char*);\nint main() {{ for (;;) puts("{line}"); }}'
    recipes.write(smoke=smoke)
    compiler = Wrapper(tmp_path / "g++", f"exec yes {line}" if stage == "COMPILE" else ":")
    env = {"CXX": compiler, f"EXTDEPS_{stage}_TIMEOUT": 1}
    assert f"raise EXTDEPS_{stage}_TIMEOUT" in capped(COMMAND, "install", "demo", env=env)
