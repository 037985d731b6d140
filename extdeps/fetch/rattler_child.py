"""A program that puts one question to rattler. It runs apart, as rattler can crash at exit.

It reads a request from the JSON file that its argument names, and writes the answer over it.
The request names the channel without its secrets. Those come in the environment, and are added to
each HTTP request as it leaves, so that they reach neither rattler's cache nor its records.
"""

import asyncio
import difflib
import json
import os
import re
import sys
from contextlib import suppress
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

import rattler
from rattler.exceptions import SolverError
from rattler.networking import middleware
from rattler.package import BuildString
from rattler.package_streaming import PackageArchive

_MOST_FOUND = 200
_MOST_SUMMARIES, _SECONDS_FOR_SUMMARIES, _SMALL_ARCHIVE = 30, 4, 1 << 20
_UNREADABLE = 3


class _Index:
    def __init__(self, request: dict[str, Any]) -> None:
        self._sources = [rattler.Channel(request["channel"])]
        self._subdirs: list[Any] = [request["subdir"], "noarch"]
        self._client = _client(self._sources[0].base_url)
        self._gateway = rattler.Gateway(request["cache"], client=self._client)

    async def solve(
        self,
        specs: list[str],
        constraints: list[str],
        machine: dict[str, str],
        keep: list[str],
        keep_cuda_builds: bool,
    ) -> Any:
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), BuildString(build or "0")
            )
            for name, text in machine.items()
            for version, _, build in [text.partition("=")]
        ]
        earlier = await self._records([file.rsplit("-", 2)[0] for file in keep])
        loose = set() if keep_cuda_builds else {_name(item) for item in earlier if _uses_cuda(item)}
        kept = [item for item in earlier if item.file_name in keep and _name(item) not in loose]
        try:
            records = await rattler.solve(
                self._sources,
                list(map(rattler.MatchSpec, specs)),  # as text, they would be read strictly
                self._gateway,
                self._subdirs,
                locked_packages=kept,
                virtual_packages=virtual,
                constraints=constraints,
            )
        except SolverError as error:
            return {"unsolvable": [await self._lack(spec) for spec in specs], "why": str(error)}
        return {
            "packages": list(map(_describe, records)),
            "cuda_matters": any(map(_uses_cuda, await self._records(list(map(_name, records))))),
            "needs_driver": any("__cuda" in _needs(record) for record in records),
        }

    async def locate(self, files: list[str]) -> Any:
        records = await self._records([file.rsplit("-", 2)[0] for file in files])
        return {"urls": {item.file_name: item.url for item in records if item.file_name in files}}

    async def search(self, text: str) -> Any:
        names = [name for name in await self._names() if text in name]
        names.sort(key=lambda name: (name != text, len(name), name))
        found = {
            name: {"name": name, "versions": [], "license": ""} for name in names[:_MOST_FOUND]
        }
        newest: dict[str, rattler.RepoDataRecord] = {}
        for record in await self._records(list(found)):
            if record.file_name.endswith(".conda") or (record.size or 0) <= _SMALL_ARCHIVE:
                newest.setdefault(_name(record), record)
            row: Any = found[_name(record)]
            row["versions"] = list(dict.fromkeys([*row["versions"], str(record.version)]))
            row["license"] = row["license"] or record.license or ""
        first = [name for name in names[:_MOST_SUMMARIES] if name in newest]
        await asyncio.gather(*(self._add_summary(found[name], newest[name]) for name in first))
        return {"found": list(found.values()), "more": len(names) - len(found)}

    async def _add_summary(self, row: Any, record: rattler.RepoDataRecord) -> None:
        """No index has it. Of a .conda file, only the end need be fetched to read it."""
        with suppress(Exception):  # the search is of use without it
            async with asyncio.timeout(_SECONDS_FOR_SUMMARIES):
                archive = await PackageArchive.from_url(
                    self._client, record.url, max_spool_size=_SMALL_ARCHIVE
                )
                row["summary"] = json.loads(await archive.read_file("info/about.json") or "")[
                    "summary"
                ]

    async def _lack(self, spec: str) -> Any:
        """What the channel has of a package, if none of that fits."""
        name = spec.split()[0]
        records = await self._records([name])
        if any(map((match := rattler.MatchSpec(spec)).matches, records)):
            return None
        of_version = filter(rattler.MatchSpec(f"{name} {match.version or '*'}").matches, records)
        near = [] if records else difflib.get_close_matches(name, await self._names(), 3, 0.7)
        return {
            "versions": list(dict.fromkeys(str(record.version) for record in records)),
            "builds": list(dict.fromkeys(str(record.build) for record in of_version)),
            "near": near,
        }

    async def _names(self) -> list[str]:
        names = await self._gateway.names(self._sources, self._subdirs)
        return list({name.normalized for name in names})

    async def _records(self, names: list[str]) -> list[rattler.RepoDataRecord]:
        """The newest first."""
        lists = await self._gateway.query(self._sources, self._subdirs, {*names}, recursive=False)
        records = (record for records in lists for record in records)
        return sorted(records, key=lambda record: record.version, reverse=True)


def _client(base_url: str) -> rattler.Client:
    """rattler's default one, with the channel's token, query and login."""
    location, question_mark, query = os.environ["EXTDEPS_RATTLER_URL"].partition("?")
    real = rattler.Channel(location).base_url + question_mark + query
    steps: list[Any] = [middleware.RetryMiddleware()]
    if real != base_url and not real.startswith("file:"):
        steps.append(middleware.MirrorMiddleware({base_url: [real]}))
    if login := os.environ["EXTDEPS_RATTLER_LOGIN"]:
        headers = {urlsplit(real).hostname: {"Authorization": f"Basic {login}"}}
        steps.append(middleware.AddHeadersMiddleware(lambda host, _: headers.get(host.strip("[]"))))
    steps += [middleware.AuthenticationMiddleware(), middleware.OciMiddleware()]
    return rattler.Client([*steps, middleware.GCSMiddleware(), middleware.S3Middleware()])


def _name(record: rattler.RepoDataRecord) -> str:
    return record.name.normalized


def _needs(record: rattler.RepoDataRecord) -> set[str]:
    """With those of its extras. The caller leaves out what was not chosen."""
    needs = chain(record.depends, *record.extra_depends.values())
    return {re.split(r"[^\w.-]", need)[0].lower() for need in needs}


def _uses_cuda(record: rattler.RepoDataRecord) -> bool:
    return not {"__cuda", "cuda-version", "cudatoolkit"}.isdisjoint(
        [_name(record), *_needs(record)]
    )


def _oldest_glibc(record: rattler.RepoDataRecord) -> str:
    text = "\n".join([*record.depends, *record.constrains])
    minors = re.findall(r"^__glibc\b[^\n]*?(?:>=?|==| )2\.(\d{1,3})\b", text, re.MULTILINE)
    return f"2.{max(map(int, minors))}" if minors else ""


def _describe(record: rattler.RepoDataRecord) -> dict[str, Any]:
    facts = {
        "file": record.file_name,
        "package": f"{record.name.normalized}=={record.version}",
        "subdir": record.subdir or record.url.split("/")[-2],
        "md5": record.md5 and record.md5.hex(),
        "sha256": record.sha256 and record.sha256.hex(),
        "size": record.size,
        "license": record.license,
        "needs": sorted(_needs(record)),
        "glibc": _oldest_glibc(record),
    }
    return {key: value for key, value in facts.items() if value}


def _answer(request: dict[str, Any]) -> Any:
    if request["ask"] == "url":
        return {"url": rattler.Channel(request["channel"]).base_url}
    answer = asyncio.run(getattr(_Index(request), request["ask"])(**request["arguments"]))
    return answer | _answer({**request, "ask": "url"})


if __name__ == "__main__":
    with open(sys.argv[1], "r+", encoding="utf-8") as file:
        try:
            reply = _answer(json.load(file))
        except Exception as error:
            # Not in the file, since it may quote a secret.
            os.write(1, os.fsencode(str(error) or repr(error)))
            os._exit(_UNREADABLE)
        file.seek(0)
        file.truncate()
        json.dump(reply, file)
    os._exit(0)
