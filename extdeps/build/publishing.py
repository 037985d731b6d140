"""Making a build in a staging folder, and publishing it in the compile cache."""

import glob
import os
from collections.abc import Iterator, Sequence

from extdeps import events
from extdeps.build.builder import Builder, Job, write_source
from extdeps.build.cache import (
    ABSENT_FILE,
    MANIFEST_FILE,
    Build,
    BuildTarget,
    read_build,
    why_stale,
)
from extdeps.build.inputs import BuildInputs
from extdeps.build.toolchain import PACKAGE, Nvcc
from extdeps.platform import leases
from extdeps.store.files import inodes, list_folder, remove_tree, write_record
from extdeps.tasks import thread_limit

_COMPARED_FOR_A_LOG = 20
_ALWAYS_MADE_BY = ("__init__.py", "build/*.py")  # our version, and our default flags


def _serves(folder: str, target: BuildTarget) -> bool:
    built = read_build(folder)
    return built is not None and not why_stale(built, target.roots, target.toolchain)


def build(target: BuildTarget, job: Job, nvcc: Nvcc | None = None, force: bool = False) -> Build:
    """Builds a target, unless another thread or process does so first."""
    target.require_compiler()
    name, activity = os.path.basename(target.folder), f"compiling {target.description}"
    with thread_limit(target.folder), target.toolchain.store.lock(name, activity):
        if not force and (found := target.find()):
            return found
        events.detail(
            f"No build of {target.description}: {target.explain_miss(_COMPARED_FOR_A_LOG)}"
        )
        with events.task(f"Compiling {target.description}"):
            return target.note_use(_make_and_publish(target, job, nvcc, force))


def _make_and_publish(target: BuildTarget, job: Job, nvcc: Nvcc | None, force: bool) -> Build:
    store = target.toolchain.store
    earlier = (os.path.join(target.folder, name) for name in list_folder(target.folder))
    forced = inodes(earlier if force else ())
    with store.staging() as folder:
        inputs = BuildInputs(target, folder, job.names)
        builder = Builder(target.toolchain, folder, nvcc, inputs)
        for name, text in job.headers.items():
            write_source(os.path.join(folder, name), text)
        objects = builder.compile(job.units)
        inputs.add_files(_our_files([*_ALWAYS_MADE_BY, *job.made_by]))
        output = job.link(builder, [*objects])
        if inputs.renew_destination():  # its SONAME and run path come from that
            output = job.link(builder, [*objects])
        manifest = inputs.manifest(output, job.uses)
        for name in os.listdir(folder):
            if name != output:
                remove_tree(os.path.join(folder, name))
        write_record(os.path.join(folder, MANIFEST_FILE), manifest)
        write_record(os.path.join(folder, ABSENT_FILE), inputs.absent())
        destination = inputs.destination
        present = inodes([destination])  # before it is judged, in case it changes meanwhile
        outdated = present if present and not _serves(destination, target) else forced
        for place in (folder, destination):  # ours, and an equal one that may be there first
            leases.lease(os.path.join(place, MANIFEST_FILE))
        store.publish(folder, destination, outdated)
    return read_build(destination) or Build(destination, manifest)


def _our_files(patterns: Sequence[str]) -> Iterator[str]:
    for pattern in patterns:
        paths = glob.glob(os.path.join(glob.escape(PACKAGE), pattern))
        assert paths, f"{pattern} has moved, and a change to it would no longer renew a build"
        yield from paths
