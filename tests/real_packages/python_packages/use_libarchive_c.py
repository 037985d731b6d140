import tarfile

import libarchive

for name, kinds in {"a.7z": ["7zip"], "a.tar.xz": ["ustar", "xz"]}.items():
    with libarchive.file_writer(name, *kinds) as archive:
        archive.add_file_from_memory("note", 5, b"hello")
    with libarchive.file_reader(name) as archive:
        assert [(e.pathname, b"".join(e.get_blocks())) for e in archive] == [("note", b"hello")]
with tarfile.open("a.tar.xz") as tar:
    assert tar.extractfile("note").read() == b"hello"
