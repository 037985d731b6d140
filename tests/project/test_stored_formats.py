"""What is named by, or read through, the shape of our own records."""

from typing import NamedTuple

from extdeps import records
from extdeps.build.cache import Manifest
from extdeps.store.digests import Fingerprint, digest_key
from extdeps.store.receipt import Receipt, SharedFile, SmokeRecord

VERSION_1 = {
    Receipt: "name version origin root include_dirs link_dirs lib_dirs headers libraries "
    "main_library programs cflags ldflags cuda cuda_archs smoke stamps",
    SharedFile: "name path soname size linked",
    SmokeRecord: "result source_sha256 needs note wants_gpu",
    Manifest: "key output output_file inputs toolchain environment cuda_archs cpu_features uses",
    Fingerprint: "stamp sha256",
}


def test_an_earlier_gc_knows_every_key_of_a_receipt_and_a_manifest():
    """It would delete an entry that has another. A new fact goes in another file of the entry."""
    assert {kind: " ".join(kind._fields) for kind in VERSION_1} == VERSION_1


def test_a_new_field_renames_only_what_sets_it():
    class Before(NamedTuple):
        headers: tuple[str, ...] = ()

    class After(NamedTuple):
        headers: tuple[str, ...] = ()
        modules: tuple[str, ...] = ()

    name = digest_key(Before(("a.h",)))
    assert digest_key(records.key_of(After(("a.h",)), released=1)) == name
    assert digest_key(records.key_of(After(("a.h",), ("a",)), released=1)) != name
