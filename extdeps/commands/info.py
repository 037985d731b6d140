"""What `extdeps list` and `extdeps info` report, as data for JSON."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from extdeps.commands.planning import catalogue_of, show_warnings, task_of
from extdeps.commands.summaries import installed_summary, one_line
from extdeps.cxx.declarations import signature_text
from extdeps.cxx.sources import read_sources
from extdeps.errors import NotFoundError
from extdeps.fetch.unpack.selection import is_license
from extdeps.loading.library import Library
from extdeps.ops.jobs import declarations
from extdeps.ops.targets import OpProject, library_target
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import variants_for
from extdeps.resolving.choosing import Chooser
from extdeps.resolving.resolver import resolve
from extdeps.session import Session
from extdeps.store.files import files_under, tree_size
from extdeps.store.receipt import TREE, Receipt, files_entry, installed_entries, why_damaged

Report = dict[str, Any]


def describe(session: Session, spec: Spec, library: Library | None = None) -> Report:
    """One recipe in full, with the copy that `load` would use if one is installed."""
    task = task_of(session, [spec])
    plan = resolve(task)
    show_warnings(session, task)
    planned = plan.libraries[plan.roots[0]]
    file, recipe, platform, variant = (
        planned.file,
        planned.file.recipe,
        planned.platform,
        planned.variant,
    )
    try:
        library = library or Chooser(task, plan).library(plan.roots[0])
    except NotFoundError:
        if spec.constraint and variant is None:
            raise
    default = (
        variant.version if variant and variant.version and planned.admits(variant.version) else None
    )
    versions = (other.version for other in variants_for(recipe, platform) if other.version)
    packages = variant.archive if variant and library and library.receipt.is_solved else ()
    report = {
        **_about(file),
        "summary": (library and installed_summary(library)) or one_line(recipe.summary),
        "license": one_line(recipe.license or "".join(item.license for item in packages[:1])),
        "version": library.version if library else default,
        "build": (library and library.receipt.build) or None,
        "versions": list(dict.fromkeys(versions)),
        "cuda": platform.cuda or None,
        "needs": list(recipe.needs),
        "installed": library is not None,
        "origin": library.origin if library else None,
        "root": library.root if library else None,
        "include_dirs": library.include_dirs if library else [],
        "lib_dirs": library.lib_dirs if library else [],
        "libraries": library.libraries if library else [],
        "programs": library.programs if library else [],
        "smoke": library.smoke if library else None,
        "packages": [package.package for package in packages],
        "licenses": _licenses(library) if library else [],
    }
    report["base_store"] = session.store.base_of(library.entry) if library else None
    return report | _ops(session, file, library)


def overview(session: Session) -> tuple[list[Report], list[str]]:
    """Every recipe with its installed copies, and what is wrong with unreadable recipes."""
    files, problems = catalogue_of(session).everything()
    reports = {file.name: {**_about(file), "copies": []} for file in files}
    entries = installed_entries(session.store, with_bases=True).items()
    views = Counter(files_entry(entry, receipt) for entry, receipt in entries if receipt)
    shares = {
        prefix: tree_size(prefix) // count
        for prefix, count in views.items()
        if "/prefixes-v" in prefix
    }
    for entry, receipt in entries:
        if receipt and not why_damaged(entry, receipt):
            # One that was installed by its recipe's path is in no catalogue.
            unlisted: Report = {"name": receipt.name, "summary": "", "recipe": None, "copies": []}
            report = reports.setdefault(receipt.name, unlisted)
            where = {"base_store": session.store.base_of(entry)}
            report["copies"].append(_copy(entry, receipt, shares) | where)
            report["summary"] = report["summary"] or installed_summary(Library(entry, receipt, []))
    listed = [{**row, "installed": bool(row["copies"])} for _, row in sorted(reports.items())]
    return listed, [problem.message for problem in problems]


def _licenses(library: Library) -> list[str]:
    """The licence texts that came with a download."""
    if not (library.receipt.root == TREE or library.receipt.is_solved):
        return []
    names = (path[len(library.root) + 1 :] for path in files_under(library.root))
    return sorted(f"{library.root}/{name}" for name in names if is_license(tuple(name.split("/"))))


def _about(file: RecipeFile) -> Report:
    recipe = file.recipe
    return {
        "name": recipe.name,
        "summary": one_line(recipe.summary),
        "license": recipe.license,
        "notice": recipe.notice,
        "recipe": None if recipe.is_generated else file.path,
    }


def _copy(entry: str, receipt: Receipt, shares: Mapping[str, int]) -> Report:
    """`shares` has, by a shared prefix, the bytes that count for each of its libraries."""
    size = tree_size(entry) + shares.get(files_entry(entry, receipt), 0)
    library = Library(entry, receipt, [])
    return {
        "version": library.version,
        "build": receipt.build or None,
        "origin": library.origin,
        "cuda": receipt.cuda or None,
        "smoke": library.smoke,
        "root": library.root,
        "bytes": size,
    }


def _ops(session: Session, file: RecipeFile, library: Library | None) -> Report:
    if not file.ops_folder or (library and not file.has_ops_for(library.version)):
        return {"op_library": None, "ops": []}
    sources = read_sources([file.ops_folder])
    built = (
        library_target(OpProject(sources, [library]), session.toolchain).find() if library else None
    )
    ops = [
        {"name": op.name, "signature": signature_text(op.name, form), "doc": form.doc}
        for _, op in declarations(sources)
        for form in op.constructors
    ]
    return {
        "op_library": built.path if built else None,
        "ops": sorted(ops, key=lambda op: op["name"]),
    }
