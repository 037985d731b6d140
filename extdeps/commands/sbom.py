"""A bill of materials in CycloneDX's JSON. It holds no time, so one lock file gives one text."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from packaging.licenses import canonicalize_license_expression

from extdeps.commands.planning import show_warnings, task_of
from extdeps.errors import NotFoundError
from extdeps.recipe.channels import channel_name
from extdeps.recipe.schema import Archive, Variant
from extdeps.recipe.spec import Spec
from extdeps.resolving.choosing import Chooser
from extdeps.resolving.plan import PlannedLibrary
from extdeps.resolving.resolver import Task, resolve
from extdeps.session import Session

Component = dict[str, Any]


def bill_of_materials(session: Session, specs: Sequence[Spec]) -> dict[str, Any]:
    """Of a lock file, for all its platforms; otherwise for this machine."""
    task = task_of(session, specs)
    libraries = list(task.lock.libraries.values()) if task.lock else _plan(task)
    show_warnings(session, task)
    parts = {planned.key: list(_components(planned)) for planned in libraries}
    components: dict[str, Component] = {}
    needs: dict[str, set[str]] = {}
    for planned in libraries:
        own = {component["name"]: component["purl"] for component, _ in parts[planned.key]}
        for component, names in parts[planned.key]:
            components.setdefault(component["purl"], component)
            needs.setdefault(component["purl"], set()).update(own[n] for n in names if n in own)
        wanted = {task.catalogue.find(spec).name for spec in planned.file.needs_and_host}
        needs[parts[planned.key][0][0]["purl"]].update(
            parts[name, platform][0][0]["purl"]
            for name, platform in parts
            if name in wanted and platform.arch == planned.platform.arch
            if len({platform.cuda, planned.platform.cuda} - {""}) < 2
        )
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "components": [components[purl] for purl in sorted(components)],
        "dependencies": [{"ref": purl, "dependsOn": sorted(needs[purl])} for purl in sorted(needs)],
    }


def _plan(task: Task) -> list[PlannedLibrary]:
    """With the found copies that are in use, and the packages that are installed."""
    plan = resolve(task := task._replace(with_ops=True))
    chooser, found = Chooser(task, plan), {}
    for key in plan.libraries:
        with suppress(NotFoundError):
            if (library := chooser.library(key)).origin != "download":
                # Without an archive, since the download's files and digests are not this copy's.
                found[key] = plan.libraries[key]._replace(variant=Variant(library.version))
    if unsolved := [
        key for key in plan.libraries.keys() - found if plan.libraries[key].is_unsolved
    ]:
        plan = resolve(task._replace(may_solve=True, solve_anyway=unsolved))
    libraries = plan._replace(libraries={**plan.libraries, **found}).whole()
    return sorted(libraries, key=lambda planned: planned.key)


def _components(planned: PlannedLibrary) -> Iterator[tuple[Component, Sequence[str]]]:
    """Each with the names of those that it needs. A library without a download has no digests."""
    recipe, variant = planned.file.recipe, planned.download
    archives = (variant.archive if variant else ()) or (Archive(),)
    for archive in archives:
        name = archive.package_name or (recipe.name if archive is archives[0] else archive.file)
        version = archive.package_version or (variant.version if variant else "")
        purl = _purl(name, version, archive)
        digests = {"MD5": archive.md5, "SHA-256": archive.sha256}
        is_the_recipes = archive is archives[0] or not archive.subdir
        component = {
            "type": "library",
            "bom-ref": purl,
            "name": name,
            "version": version,
            "purl": purl,
            "hashes": [{"alg": kind, "content": text} for kind, text in digests.items() if text],
            "licenses": _licenses(archive.license or (recipe.license if is_the_recipes else "")),
        }
        is_listed = archive is archives[0] and not archive.needs  # as a recipe's archives are
        others = [other.package_name or other.file for other in archives[1:] if is_listed]
        yield {key: value for key, value in component.items() if value}, [*archive.needs, *others]


def _purl(name: str, version: str, archive: Archive) -> str:
    kind, details = "generic", {"checksum": f"sha256:{archive.sha256}"} if archive.sha256 else {}
    if archive.subdir:
        suffix = "conda" if archive.file.endswith(".conda") else "tar.bz2"
        kind = "conda"
        details = {
            "build": archive.build,
            "channel": channel_name(archive.channel),
            "subdir": archive.subdir,
            "type": suffix,
        }
    elif archive.package:
        kind, details = "pypi", {"file_name": archive.file}
    query = urlencode(details, safe=":", quote_via=quote)
    at_version = f"@{quote(version)}" if version else ""
    return f"pkg:{kind}/{quote(name)}{at_version}" + (f"?{query}" if query else "")


def _licenses(text: str) -> list[dict[str, Any]]:
    try:
        canonicalize_license_expression(text)
    except ValueError:
        return [{"license": {"name": text}}] if text else []
    return [{"expression": text}]
