"""Asking pip which wheels fit some requirements. They are downloaded later, as any package is."""

import json
import os
import re
from collections.abc import Sequence
from itertools import product
from typing import Any
from urllib.parse import unquote

from packaging.requirements import Requirement

from extdeps import events, records, tasks
from extdeps.credentials import scrub
from extdeps.fetch.pins import ExpectedFile, SourceError, UnsolvableError, require_network
from extdeps.fetch.pip import find_python, pip_environment
from extdeps.fetch.pip_errors import explain
from extdeps.platform.machine import glibc_version
from extdeps.recipe.schema import PYPI, Archive, wheel_name
from extdeps.recipe.spec import Spec, for_index, list_versions
from extdeps.settings import Settings
from extdeps.store.layout import Store

_OLD_PLATFORMS = ("manylinux2014", "manylinux2010", "manylinux1", "linux")
_NO_VERSION = re.compile(r"satisfies the requirement ([\w.-]+)(\S*).*\(from versions: (.*)\)")
_NO_ANSWER = re.compile(r"Retrying \(|Could not fetch URL|User for \S+:")


def solve_wheels(
    specs: Sequence[Spec],
    arch: str,
    keep: Sequence[Archive],
    with_needs: bool,
    store: Store,
    settings: Settings,
    offline: bool,
) -> list[Archive]:
    """It stays with `keep` if all of that still fits. Every failure is a SourceError."""
    require_network(settings, offline)
    with store.staging() as folder:
        report, constraints = os.path.join(folder, "report.json"), os.path.join(folder, "keep.txt")
        os.close(os.open(report, os.O_CREAT, 0o600))  # pip leaves a URL's token in it
        command = [find_python(), "-P", "-m", "pip", "install", "--dry-run", "--ignore-installed"]
        command += ["--only-binary", ":all:", "--no-cache-dir"]
        command += ["--no-input", "--no-color", "--disable-pip-version-check", "--no-user"]
        command += ["--ignore-requires-python", "--target", folder, "--report", report]
        command += ["--constraint", constraints, *([] if with_needs else ["--no-deps"])]
        command += [f"--platform={platform}_{arch}" for platform in _platforms()]
        command += [spec.name + for_index(spec) for spec in specs]
        # fast-deps reads a wheel's metadata by ranges, which not every index can serve.
        for kept, feature in product([keep, ()] if keep else [()], ["fast-deps", ""]):
            with open(constraints, "w", encoding="utf-8") as file:
                file.writelines(f"{archive.package}\n" for archive in kept)
            words = [*command, f"--use-feature={feature}"] if feature else command
            ended = tasks.run(words, environ=pip_environment(settings.environ, folder))
            events.detail(f"pip: {scrub(ended.output)}")
            if ended.status == 0:
                with open(report, encoding="utf-8") as file:
                    return _archives(json.load(file)["install"], specs, arch)
        raise _failure(ended, arch, settings)


def _platforms() -> list[str]:
    newest = int(glibc_version().split(".")[1])
    return [*(f"manylinux_2_{minor}" for minor in range(newest, 4, -1)), *_OLD_PLATFORMS]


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
        "sha256": item["download_info"]["archive_info"]["hashes"]["sha256"],
        "channel": PYPI,
        "license": text.strip().partition("\n")[0][:100],  # some give the whole text
        "needs": sorted(needs & names - {name}),
    }
    return records.decode(Archive, facts)


def _failure(ended: tasks.ProcessResult, arch: str, settings: Settings) -> SourceError:
    lack = None if _NO_ANSWER.search(ended.output) else _NO_VERSION.search(ended.output)
    if lack and lack[3] != "none":
        releases = [one for one in lack[3].split(", ") if not re.search(r"dev|rc|\d[ab]\d", one)]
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
