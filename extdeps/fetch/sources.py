"""The places that an archive can come from, in the order that they are tried."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from extdeps import events
from extdeps.errors import RecipeError
from extdeps.fetch import kept
from extdeps.fetch.checksums import verify
from extdeps.fetch.credentials import without_credentials
from extdeps.fetch.failure import failure
from extdeps.fetch.handles import Handle
from extdeps.fetch.locations import in_mirror, local_path
from extdeps.fetch.packages import fetch_packages
from extdeps.fetch.pins import Absent, Mismatch, Miss, Pin
from extdeps.fetch.pip_command import Request
from extdeps.recipe.schema import Archive
from extdeps.settings import Settings
from extdeps.store.files import unique_name
from extdeps.store.layout import Store

OnFound = Callable[[Pin, Handle], None]


class Search:
    """Finds archives, and holds them open until it ends."""

    def __init__(
        self, store: Store, settings: Settings, machine: str, work: str, handles: ExitStack
    ) -> None:
        self._store = store
        self._settings = settings
        self._machine = machine
        self._work = work
        self._handles = handles
        self._archives: Sequence[Archive] = ()
        self._on_found: OnFound | None = None
        self._found: dict[Pin, Handle] = {}
        self._misses: dict[Pin, dict[str, Miss]] = {}

    @classmethod
    @contextmanager
    def begin(cls, store: Store, settings: Settings, machine: str) -> Iterator["Search"]:
        """Inside it, an OSError becomes a StoreError."""
        with store.staging() as work, ExitStack() as handles:
            yield cls(store, settings, machine, work, handles)

    def find(
        self, archives: Sequence[Archive], on_found: OnFound | None = None
    ) -> dict[Pin, Handle]:
        """Every archive, verified. If some are missing the rest are still kept, for a rerun."""
        self._archives, self._on_found = archives, on_found
        for pin in dict.fromkeys(map(Pin.of, archives)):
            _check_strength(pin)
            self._misses[pin] = {}
        self._from_store()
        with self._locks():
            self._from_store()  # whoever held a lock may have brought the file
            self._from_mirror()
            self._from_packages()
            self._from_urls()
        if missing := [Pin.of(archive) for archive in self._pending()]:
            raise failure({pin: self._misses[pin] for pin in missing}, self._store)
        return self._found

    def _pending(self) -> Iterator[Archive]:
        return (archive for archive in self._archives if Pin.of(archive) not in self._found)

    @contextmanager
    def _locks(self) -> Iterator[None]:
        files = {pin.digest: pin.file for each in self._pending() for pin in kept.pins_of(each)}
        with ExitStack() as locks:
            for digest in sorted(files):  # one order for every process, so no deadlock
                activity = f"downloading {files[digest]}"
                locks.enter_context(self._store.lock(f"download-{digest}", activity))
            yield

    def _from_store(self) -> None:
        for archive in self._pending():
            for pin in kept.pins_of(archive):
                path = kept.kept_path(pin, self._store)
                with self._trying(archive, path), suppress(Absent):
                    self._accept(archive, pin, self._open_verified(path, pin))
                    break

    def _from_mirror(self) -> None:
        mirror = self._settings.mirror
        for archive in self._pending() if mirror else ():
            for pin in kept.pins_of(archive):
                location = in_mirror(mirror, pin.file)
                with self._trying(archive, without_credentials(location)):
                    try:
                        handle = self._obtain(location, pin)
                    except Absent:
                        raise Absent(f"the mirror lacks {pin.file} ({pin.describe()})") from None
                    self._accept(archive, pin, handle)
                    break
            else:
                facts = Pin.of(archive).describe()
                events.note(f"EXTDEPS_MIRROR has no usable {archive.file} ({facts})")

    def _from_packages(self) -> None:
        wanted = [(archive, archive.inside or archive) for archive in self._pending()]
        # An archive that is both a package and inside one is asked for by itself first.
        first = [(each, each if each.package else pinned) for each, pinned in wanted]
        second = [(each, pinned) for each, pinned in wanted if each.package and each.inside]
        for batch in (first, second):
            users: dict[Request, list[Archive]] = {}
            for archive, pinned in batch:
                if pinned.package and Pin.of(archive) not in self._found:
                    users.setdefault(Request(pinned.package, Pin.of(pinned)), []).append(archive)
            if users:
                self._run_pip(users)

    def _run_pip(self, users: dict[Request, list[Archive]]) -> None:
        def deliver(pin: Pin, path: str) -> None:
            handle = self._keep(path, pin)
            for request, archives in users.items():
                for archive in archives if request.pin == pin else ():
                    with self._trying(archive, f"package {request.package}"):
                        self._accept(archive, pin, handle)

        if self._settings.offline:
            misses = dict.fromkeys(users, _offline())
        else:
            misses = fetch_packages(list(users), self._work, self._settings, self._machine, deliver)
        for request, miss in misses.items():
            for archive in users[request]:
                self._record(archive, f"package {request.package}", miss)

    def _from_urls(self) -> None:
        for archive in self._pending():
            pin = Pin.of(archive)
            for url in archive.urls:
                with self._trying(archive, without_credentials(url)):
                    self._accept(archive, pin, self._obtain(url, pin))
                    break

    @contextmanager
    def _trying(self, archive: Archive, source: str) -> Iterator[None]:
        try:
            yield
        except Miss as miss:
            self._record(archive, source, miss)

    def _record(self, archive: Archive, source: str, miss: Miss) -> None:
        events.detail(f"{source}: {miss}")
        self._misses[Pin.of(archive)][source] = miss

    def _accept(self, archive: Archive, pin: Pin, handle: Handle) -> None:
        """Takes a verified file, which is the archive or its container."""
        wanted = Pin.of(archive)
        if wanted in self._found:
            return
        if archive.inside and pin != wanted:
            from extdeps.fetch.containers import extract

            path = self._new_path()
            extract(handle, archive.inside.path, wanted, path)
            handle = self._keep(path, wanted)
        for source, miss in self._misses[wanted].items():
            if isinstance(miss, Mismatch):
                events.warn(f"Passed over {source}: {miss}")
        self._found[wanted] = handle
        if self._on_found:
            self._on_found(wanted, handle)

    def _obtain(self, location: str, pin: Pin) -> Handle:
        if path := local_path(location):
            return self._open_verified(path, pin)
        if self._settings.offline:
            raise _offline()
        from extdeps.fetch.download import download

        path = self._new_path()
        download(location, pin, path, self._settings, kept.partial_path(pin, self._store))
        return self._keep(path, pin)

    def _open_verified(self, path: str, pin: Pin) -> Handle:
        handle = self._hold(path)
        with events.task(f"Checking {pin.file}"):
            verify(handle, pin)
        return handle

    def _keep(self, path: str, pin: Pin) -> Handle:
        handle = self._hold(path)
        handle.path = kept.kept_path(pin, self._store)
        kept.move_in(path, handle.path)
        kept.take_out(kept.partial_path(pin, self._store))
        return handle

    def _hold(self, path: str) -> Handle:
        if path.startswith(self._store.root + os.sep):
            # On NFS, an open file goes stale when another machine removes its last name.
            with suppress(OSError):
                os.link(path, self._new_path())
        return self._handles.enter_context(Handle(path))

    def _new_path(self) -> str:
        return os.path.join(self._work, unique_name())


def _check_strength(pin: Pin) -> None:
    if not pin.digest:
        raise RecipeError(f"{pin.file} has no digest", "Give it 'sha256' in its recipe.")
    if not pin.sha256:
        events.warn(f"{pin.file} is pinned by MD5 alone, which can be forged: add its 'sha256'")


def _offline() -> Miss:
    return Miss(
        "not tried, as EXTDEPS_OFFLINE is set",
        "Unset EXTDEPS_OFFLINE, or fill a mirror folder elsewhere with 'extdeps fetch'.",
    )
