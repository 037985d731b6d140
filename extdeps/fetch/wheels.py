"""Asking pip which wheels fit some requirements. They are downloaded later, as any package is."""

import json
import os
import re
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import unquote

from packaging.requirements import Requirement

from extdeps import events, records, tasks
from extdeps.credentials import scrub
from extdeps.fetch.checksums import measure
from extdeps.fetch.fetcher import Fetcher
from extdeps.fetch.pins import ExpectedFile, SourceError, UnsolvableError, require_network
from extdeps.fetch.pip import blank_answers, find_python, pip_environment
from extdeps.fetch.pip_errors import explain
from extdeps.recipe.names import PYPI, wheel_name
from extdeps.recipe.schema import Archive
from extdeps.recipe.spec import Spec, for_pip, list_versions
from extdeps.settings import Settings

_OLD_PLATFORMS = {"manylinux2014": 17, "manylinux2010": 12, "manylinux1": 5, "linux": 5}
_FAST_DEPS = ("--use-feature=fast-deps",)
# --platform chooses among wheels, but pip still judges their needs' markers by this machine.
_AS_ON_MACHINE = (
    "import platform, runpy, sys; platform.machine = lambda name=sys.argv.pop(1): name; "
    "runpy.run_module('pip', run_name='__main__', alter_sys=True)"
)
_NO_VERSION = re.compile(r"satisfies the requirement ([\w.-]+)(\S*).*\(from versions: (.*)\)")
_NO_ANSWER = re.compile(r"Retrying \(|Could not fetch URL|User for \S+:")


def solve_wheels(
    specs: Sequence[Spec], glibc: str, keep: Sequence[Archive], with_needs: bool, fetcher: Fetcher
) -> list[Archive]:
    """It stays with `keep` if all of that still fits. Every failure is a SourceError."""
    settings, arch = fetcher.settings, fetcher.machine
    require_network(settings, fetcher.offline)
    with fetcher.store.staging() as folder:
        report, constraints = os.path.join(folder, "report.json"), os.path.join(folder, "keep.txt")
        os.close(os.open(report, os.O_CREAT, 0o600))  # pip leaves a URL's token in it
        pip = _Pip(folder, arch, glibc, settings)
        command = ["install", "--dry-run", "--ignore-installed", "--no-user", "--target", folder]
        command += ["--report", report, "--constraint", constraints]
        command += [] if with_needs else ["--no-deps"]
        # pip takes a yanked version only if it is asked for exactly, and not as a series.
        in_series = [spec.name + for_pip(spec) for spec in specs]
        forms = (
            [in_series] if in_series == list(map(str, specs)) else [in_series, [*map(str, specs)]]
        )
        failures = []
        # fast-deps reads a wheel's metadata by ranges, which not every index can serve.
        for wanted, kept, feature in product(forms, [keep, ()] if keep else [()], (_FAST_DEPS, ())):
            with open(constraints, "w", encoding="utf-8") as file:
                file.writelines(f"{archive.package}\n" for archive in kept)
            ended = pip.run(*command, *feature, *wanted)
            if ended.status == 0:
                with open(report, encoding="utf-8") as file:
                    return list(
                        map(pip.with_sha256, _archives(json.load(file)["install"], specs, arch))
                    )
            failures += [ended] if wanted is in_series else []
            if _NO_ANSWER.search(ended.output) and not feature:
                break
        raise _failure(failures[-1], arch, settings)


class _Pip(NamedTuple):
    """pip, as it would be on the target."""

    folder: str
    arch: str
    glibc: str
    settings: Settings

    def run(self, *words: str) -> tasks.ProcessResult:
        minors = range(int(self.glibc.split(".")[1]), 4, -1)
        platforms = [f"manylinux_2_{minor}" for minor in minors]
        platforms += [name for name, minor in _OLD_PLATFORMS.items() if minor in minors]
        command = [find_python(), "-P", "-c", _AS_ON_MACHINE, self.arch, *words]
        command += ["--only-binary", ":all:", "--no-cache-dir", "--ignore-requires-python"]
        command += ["--no-color", "--disable-pip-version-check"]
        command += [f"--platform={platform}_{self.arch}" for platform in platforms]
        environ = pip_environment(self.settings.environ, self.folder)
        ended = tasks.run(command, environ=environ, stdin=blank_answers(self.folder))
        events.detail(f"pip: {scrub(ended.output)}")
        return ended

    def with_sha256(self, wheel: Archive) -> Archive:
        """An index may give only MD5, or no digest. The real file then gives it."""
        if wheel.sha256:
            return wheel
        ended = self.run("download", "--no-deps", "--dest", self.folder, wheel.package)
        if ended.status or not os.path.isfile(path := os.path.join(self.folder, wheel.file)):
            raise explain(ended, ExpectedFile(wheel.file), self.settings)
        size, md5, sha256 = measure(path)
        return wheel._replace(size=size, md5=md5, sha256=sha256)


def _archives(items: Sequence[Any], specs: Sequence[Spec], arch: str) -> list[Archive]:
    """Without the Python extensions that they need, which hold no library for others."""
    by_name = {wheel_name(item["metadata"]["name"]): item for item in items}
    files = {
        name: unquote(item["download_info"]["url"].partition("?")[0].rpartition("/")[2])
        for name, item in by_name.items()
    }
    wanted = {name for name, file in files.items() if "-none-" in file}
    wanted |= {wheel_name(spec.name) for spec in specs}
    try:
        return [_archive(name, files[name], by_name[name], wanted, arch) for name in sorted(wanted)]
    except (records.FieldError, KeyError) as error:
        raise SourceError(f"pip's report on {specs[0]} cannot be used: {error}") from None


def _archive(name: str, file: str, item: Any, names: set[str], arch: str) -> Archive:
    metadata = item["metadata"]
    # What an extra brings is among `names` only if some package asked for that extra.
    extras = ["", *metadata.get("provides_extra", ())] if not item["requested"] else [""]
    needs = {
        wheel_name(need.name)
        for need in map(Requirement, metadata.get("requires_dist", ()))
        for extra in extras
        if not need.marker or need.marker.evaluate({"extra": extra, "platform_machine": arch})
    }
    text = metadata.get("license_expression") or metadata.get("license", "")
    facts = {
        "file": file,
        "package": f"{name}=={metadata['version']}",
        "channel": PYPI,
        "license": text.strip().partition("\n")[0][:100],  # some give the whole text
        "needs": sorted(needs & names - {name}),
    }
    sha256 = item["download_info"].get("archive_info", {}).get("hashes", {}).get("sha256")
    return records.decode(Archive, facts | {"sha256": sha256} if sha256 else facts)


def _failure(ended: tasks.ProcessResult, arch: str, settings: Settings) -> SourceError:
    lack = None if _NO_ANSWER.search(ended.output) else _NO_VERSION.search(ended.output)
    if lack and lack[3] != "none":
        releases = [text for text in lack[3].split(", ") if not re.search(r"dev|rc|\d[ab]\d", text)]
        return UnsolvableError(
            f"no version of {lack[1]} fits {lack[2].replace('.*', '')}; for {arch}, pip's index "
            f"has {list_versions(releases) or lack[3]}",
            "Ask for one of those.",
        )
    if lack:
        return UnsolvableError(
            f"pip's index has no wheel of {lack[1]} for {arch}",
            "Check the name. `pip config list` shows which index that is.",
        )
    _, is_conflict, why = ended.output.partition("The conflict is caused by:")
    if is_conflict:
        return UnsolvableError(
            f"the packages cannot be solved for {arch}:{why.partition('To fix this')[0].rstrip()}",
            "Ask for other versions, or install them in separate commands.",
        )
    return explain(ended, ExpectedFile(""), settings)
