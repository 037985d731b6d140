"""Conda channels: solving, searching, and where their files are. rattler does the work."""

import json
import os
import re
import site
import sys
from base64 import b64encode
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from extdeps import records, tasks
from extdeps.credentials import TOKEN, scrub, shown_url, without_login
from extdeps.errors import some_of
from extdeps.fetch.pins import (
    SourceError,
    UnsolvableError,
    authorities,
    download_timeout,
    require_network,
)
from extdeps.fetch.pip import find_python
from extdeps.fetch.urls import local_path, login_in
from extdeps.recipe.channels import PRIVATE, channel_name, channel_setting
from extdeps.recipe.names import for_conda
from extdeps.recipe.schema import Archive
from extdeps.recipe.spec import Spec
from extdeps.settings import Settings
from extdeps.store.digests import digest_key
from extdeps.store.layout import Store
from extdeps.tasks import run_both, thread_limit

_SUBDIRS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
_CHILD = os.path.join(os.path.dirname(__file__), "rattler_child.py")
_CACHE = "conda-index-v2"
_UNREADABLE = 3  # the child's status for that
_STALLS_TO_SOLVE = 10
_SHOWN_LINES = 25
_urls: dict[str, str] = {}
"""By a channel's name."""


class CondaTask(NamedTuple):
    """Every input of a solve, but the channel."""

    specs: Sequence[Spec]
    arch: str
    glibc: str
    cuda: str
    driver: str
    keep: Sequence[Archive]
    """The packages to stay with, where they still fit."""
    keep_cuda_builds: bool
    pinned: Sequence[Archive]
    """If one of these is needed, it must be this build."""


class CondaAnswer(NamedTuple):
    packages: list[Archive]
    cuda_matters: bool
    """Whether any of them has a build for CUDA, chosen or not."""
    needs_driver: bool


class Channel:
    """Every failure is a SourceError."""

    def __init__(self, store: Store, settings: Settings, offline: bool, where: str = "") -> None:
        self._store, self._settings, self._offline = store, settings, offline
        self._where = where or channel_setting(settings)
        self.shown = shown_url(self._where)
        self._channel = _stand_in(self._where)

    def solve(self, task: CondaTask) -> CondaAnswer:
        machine = {"__unix": "0", "__linux": "4.18", "__glibc": task.glibc}
        machine["__archspec"] = f"1={task.arch}"
        exact = [f"{pin.package_name} =={pin.package_version} {pin.build}" for pin in task.pinned]
        answer = self._ask(
            "solve",
            task.arch,
            specs=[for_conda(spec.name, spec.constraint) for spec in task.specs],
            constraints=[*exact, f"cuda-version {task.cuda}.*"] if task.cuda else exact,
            machine=machine | {"__cuda": task.driver} if task.driver else machine,
            keep=[archive.file for archive in task.keep],
            keep_cuda_builds=task.keep_cuda_builds,
        )
        if "unsolvable" in answer:
            raise self._unsolvable(task, answer)
        names = {facts["package"].partition("==")[0] for facts in answer["packages"]}
        packages = [self._archive(facts, names) for facts in answer["packages"]]
        return CondaAnswer(packages, answer["cuda_matters"], answer["needs_driver"])

    def locate(self, files: Sequence[str], arch: str) -> dict[str, str]:
        """The URLs that the channel's index gives, by file. They may lie outside its folder."""
        given, real = without_login(self._channel), without_login(self._where).partition("?")
        urls = {}
        for file, url in self._ask("locate", arch, files=files)["urls"].items():
            host = urlsplit(url).netloc
            if host and host == urlsplit(self.url()).netloc.rpartition("@")[2]:  # its secrets apply
                tokens = zip(*(re.finditer(TOKEN, text) for text in (given, real[0])), strict=False)
                for stand_in, token in tokens:
                    url = url.replace(stand_in[0], token[0])
                url = url.replace(host, urlsplit(self.url()).netloc, 1) + real[1] + real[2]
            urls[file] = url
        return urls

    def search(self, text: str, arch: str) -> tuple[list[dict[str, Any]], int]:
        """The packages whose names hold the text, and how many more there are."""
        answer = self._ask("search", arch, text=text)
        return answer["found"], answer["more"]

    def url(self) -> str:
        if "://" in self._where:
            return self._where
        with thread_limit(_CACHE):
            if self._channel not in _urls:
                self._ask("url", "x86_64")
        # A name, such as t/TOKEN/ours, ends the URL that rattler makes of it.
        return _urls[self._channel].replace(self._channel, self._where)

    def _archive(self, facts: dict[str, Any], names: set[str]) -> Archive:
        facts["needs"] = [name for name in facts.get("needs", ()) if name in names]
        try:
            archive = records.decode(Archive, facts | {"channel": channel_name(self._where)})
            if not (archive.md5 or archive.sha256):
                raise records.FieldError("sha256", "is missing")
        except records.FieldError as error:
            raise SourceError(
                f"{self.shown} has a bad record of {facts['package']}: {error}",
                "Ask for another version, or tell whoever keeps the channel.",
            ) from None
        return archive

    def _unsolvable(self, task: CondaTask, answer: Any) -> UnsolvableError:
        arch = task.arch
        for spec, lack in zip(task.specs, answer["unsolvable"], strict=True):
            if lack and lack["versions"]:
                what, offered = "version", ", ".join(lack["versions"])
                if lack["builds"]:
                    what, offered = "build", some_of(lack["builds"])
                return UnsolvableError(
                    f"no {what} of {spec.name} fits {spec.constraint.strip()}; for {arch}, "
                    f"{self.shown} has {offered}",
                    "Ask for one of those.",
                )
            if lack:
                near = " or ".join(f"conda:{name}" for name in lack["near"])
                return UnsolvableError(
                    f"{self.shown} has no package {spec.name} for {arch}",
                    f"Did you mean {near}?" if near else "`extdeps search TEXT` finds names.",
                )
        cuda = f" and CUDA {task.cuda or task.driver}" if task.driver else ""
        why = "\n".join(line[:200] for line in answer["why"].splitlines()[:_SHOWN_LINES])
        return UnsolvableError(
            f"{', '.join(map(str, task.specs))} cannot be solved for {arch} with glibc "
            f"{task.glibc}{cuda}:\n{why}",
            "Ask for other versions, or install them in separate commands.",
        )

    def _ask(self, question: str, arch: str, **arguments: object) -> Any:
        if not ("://" in self._where and local_path(self._where)):
            require_network(self._settings, self._offline)
        request = {"ask": question, "channel": self._channel, "subdir": _SUBDIRS[arch]}
        with ExitStack() as cleanup:
            if self._store.is_writable():
                folder = cleanup.enter_context(self._store.staging())
                # gc takes it for a download, and so clears it unless this lock is held.
                cleanup.enter_context(self._store.lock(f"download-{_CACHE}", "solving"))
                request["cache"] = os.path.join(self._store.downloads, _CACHE)
            else:
                folder = request["cache"] = cleanup.enter_context(TemporaryDirectory())
            run = partial(self._run, {**request, "arguments": arguments}, f"{folder}/request")
            # Downloads are likely to follow, and requests is slow to import.
            answer, _ = run_both(run, partial(import_module, "extdeps.fetch.download"))
        _urls[self._channel] = answer["url"]
        return answer

    def _run(self, request: object, path: str) -> Any:
        with open(path, "w", encoding="utf-8") as file:
            json.dump(request, file)
        # Our own packages may be on a path that only this process was given.
        folders = os.pathsep.join(filter(os.path.isabs, [*site.getsitepackages(), *sys.path[1:]]))
        _, bundle = authorities(self._settings)  # rattler knows only OpenSSL's two variables
        trust = (
            {"SSL_CERT_DIR" if os.path.isdir(bundle) else "SSL_CERT_FILE": bundle} if bundle else {}
        )
        ended = tasks.run(
            [find_python(), "-P", _CHILD, path],
            environ={**self._settings.environ, "PYTHONPATH": folders, **trust, **self._secrets()},
            timeout=_STALLS_TO_SOLVE * download_timeout(self._settings),
        )
        if ended.status == _UNREADABLE:
            raise SourceError(
                f"the conda channel {self.shown} cannot be read: {scrub(ended.output)[:500]}",
                "Check the network, and EXTDEPS_CONDA_CHANNEL. Put a login in ~/.netrc.",
            )
        if ended.status:
            said = scrub(ended.output)[-500:]
            raise SourceError(
                f"rattler {ended.describe()} over {self.shown}\n{said}".strip(),
                "On a slow network, raise EXTDEPS_DOWNLOAD_TIMEOUT."
                if ended.timed_out
                else "Check that py-rattler is installed beside extdeps.",
            )
        with open(path, encoding="utf-8") as file:
            return json.load(file)

    def _secrets(self) -> dict[str, str]:
        """For the child's environment, which is in no file and which other users cannot read."""
        try:
            login = login_in(self._where)
        except ValueError:
            raise SourceError(
                f"{self.shown} is not a valid URL",
                "In a password, write special characters as %XX.",
            ) from None
        return {
            "EXTDEPS_RATTLER_URL": without_login(self._where),
            "EXTDEPS_RATTLER_LOGIN": b64encode(b":".join(login)).decode() if login else "",
        }


def _stand_in(where: str) -> str:
    """The channel as rattler is told it, which writes that in its cache.

    A token's digest takes its place, since another token may be shown other packages.
    """
    if local_path(where) and "://" in where:
        return where
    base = without_login(where).partition("?")[0]
    return re.sub(TOKEN, lambda found: f"t/{digest_key(found[0])}/", base)


def pinned_channel(name: str, store: Store, settings: Settings, offline: bool) -> Channel:
    """Where to get a package that is pinned to the channel `name`. The setting takes its place."""
    if settings.text("EXTDEPS_CONDA_CHANNEL"):
        return Channel(store, settings, offline)
    if name.startswith(PRIVATE):
        raise SourceError(
            "its URL is not known", "Set EXTDEPS_CONDA_CHANNEL to that channel's URL."
        )
    return Channel(store, settings, offline, name)
