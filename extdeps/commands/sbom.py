"""A bill of materials in CycloneDX's JSON. It holds no time, so one lock file gives one text."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlencode

from packaging.licenses import canonicalize_license_expression

from extdeps.errors import NotFoundError
from extdeps.recipe.channels import channel_name
from extdeps.recipe.schema import Archive, Variant
from extdeps.recipe.spec import Spec
from extdeps.resolve.locking import Planner, pinned_choices, solve_choices
from extdeps.resolve.plan import Choice
from extdeps.session import Session

Component = dict[str, Any]


def bill_of_materials(session: Session, specs: Sequence[Spec]) -> dict[str, Any]:
    """Of a lock file, for all its platforms; otherwise for this machine."""
    lock = session.options.lock
    choices = (
        pinned_choices(lock, [one for one, _ in lock.pins.values()])
        if lock
        else _plan(session, specs)
    )
    parts = {choice.key: list(_components(choice)) for choice in choices}
    components: dict[str, Component] = {}
    needs: dict[str, set[str]] = {}
    for choice in choices:
        own = {component["name"]: component["purl"] for component, _ in parts[choice.key]}
        for component, names in parts[choice.key]:
            components.setdefault(component["purl"], component)
            needs.setdefault(component["purl"], set()).update(own[n] for n in names if n in own)
        wanted = {session.catalogue.find(spec).name for spec in choice.file.needs_and_host}
        needs[parts[choice.key][0][0]["purl"]].update(
            parts[name, platform][0][0]["purl"]
            for name, platform in parts
            if name in wanted and platform.arch == choice.platform.arch
            if len({platform.cuda, choice.platform.cuda} - {""}) < 2
        )
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "components": [components[purl] for purl in sorted(components)],
        "dependencies": [{"ref": purl, "dependsOn": sorted(needs[purl])} for purl in sorted(needs)],
    }


def _plan(session: Session, specs: Sequence[Spec]) -> list[Choice]:
    """With the found copies that are in use, and the packages that are installed."""
    resolver = session.resolver
    choices = Planner(session.catalogue).plan(
        specs, [session.toolchain.machine], lambda: [resolver.specs.cuda.text]
    )
    for at, choice in enumerate(choices):
        spec = choice.specs[0].within(choice.constraint)
        if version := _version_found(session, spec):
            # Without an archive, since the download's files and digests are not this copy's.
            choices[at] = choice._replace(variant=Variant(version))
        elif choice.variant and choice.variant.is_unsolved:
            choices[at] = choice._replace(
                variant=resolver.specs.solved_before(spec) or choice.variant
            )
    return solve_choices(choices, resolver.fetcher())


def _version_found(session: Session, spec: Spec) -> str:
    """The version of the found copy that is installed for a SPEC, if one is."""
    with suppress(NotFoundError):
        library = session.resolver.resolve(spec)
        return "" if library.origin == "download" else library.version
    return ""


def _components(choice: Choice) -> Iterator[tuple[Component, Sequence[str]]]:
    """Each with the names of those that it needs. A library without a download has no digests."""
    recipe, variant = choice.file.recipe, choice.variant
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
            "licenses": _licenses(archive.license or recipe.license * is_the_recipes),
        }
        is_listed = archive is archives[0] and not archive.needs  # as a recipe's archives are
        others = [one.package_name or one.file for one in archives[1:] if is_listed]
        yield {key: value for key, value in component.items() if value}, [*archive.needs, *others]


def _purl(name: str, version: str, archive: Archive) -> str:
    kind, details = "generic", {"checksum": f"sha256:{archive.sha256}"} if archive.sha256 else {}
    if archive.subdir:
        suffix = "conda" if archive.file.endswith(".conda") else "tar.bz2"
        build = archive.file.removesuffix(f".{suffix}").rpartition("-")[2]
        kind = "conda"
        details = {
            "build": build,
            "channel": channel_name(archive.channel),
            "subdir": archive.subdir,
            "type": suffix,
        }
    elif archive.package:
        kind, details = "pypi", {"file_name": archive.file}
    query = urlencode(details, safe=":", quote_via=quote)
    return (
        f"pkg:{kind}/{quote(name)}"
        + f"@{quote(version)}" * bool(version)
        + f"?{query}" * bool(query)
    )


def _licenses(text: str) -> list[dict[str, Any]]:
    try:
        canonicalize_license_expression(text)
    except ValueError:
        return [{"license": {"name": text}}] if text else []
    return [{"expression": text}]
