"""What `extdeps list` and `extdeps info` report, as data for JSON."""

from typing import Any

from extdeps.cxx.sources import read_sources
from extdeps.errors import NotFoundError
from extdeps.fetch.unpack.selection import is_license
from extdeps.load.library import Library
from extdeps.ops.targets import OpProject, library_target
from extdeps.recipe.catalogue import RecipeFile
from extdeps.recipe.spec import Spec
from extdeps.recipe.variants import by_library_version, choose_variant, variants_for
from extdeps.resolve.solutions import read_solution
from extdeps.session import Session
from extdeps.store.files import files_under, tree_size
from extdeps.store.receipt import TREE, Receipt, installed_entries, why_not_installed

Report = dict[str, Any]


def describe(session: Session, spec: Spec, library: Library | None = None) -> Report:
    """One recipe in full, with the copy that `load` would use if one is installed."""
    file = session.catalogue.find(spec)
    session.resolver.specs.expect([spec])
    recipe, platform = file.recipe, session.resolver.specs.platform(file)
    try:
        library = library or session.resolver.resolve(spec)
    except NotFoundError:
        variant = choose_variant(recipe, platform, by_library_version(recipe, spec))
        if spec.constraint and variant is None:
            raise
    default = (
        None if library or not variant or not spec.admits(variant.version) else variant.version
    )
    versions = (one.version for one in variants_for(recipe, platform) if one.version)
    solution = read_solution(library.entry) if library else None
    packages = solution.archive if solution else ()
    report = {
        **_about(file),
        "license": recipe.license or "".join(one.license for one in packages[:1]),
        "version": library.version if library else default or None,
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
    return report | _ops(session, file, library)


def overview(session: Session) -> tuple[list[Report], list[str]]:
    """Every recipe with its installed copies, and what is wrong with unreadable recipes."""
    files, problems = session.catalogue.everything()
    reports = {file.name: {**_about(file), "copies": []} for file in files}
    for entry, receipt in installed_entries(session.store).items():
        if receipt and not why_not_installed(entry, receipt):
            # One that was installed by its recipe's path is in no catalogue.
            unlisted: Report = {"name": receipt.name, "summary": "", "recipe": None, "copies": []}
            reports.setdefault(receipt.name, unlisted)["copies"].append(_copy(entry, receipt))
    listed = [{**one, "installed": bool(one["copies"])} for _, one in sorted(reports.items())]
    return listed, [problem.message for problem in problems]


def _licenses(library: Library) -> list[str]:
    """The licence texts that came with a download."""
    if library.receipt.root != TREE:
        return []
    names = (path[len(library.root) + 1 :] for path in files_under(library.root))
    return sorted(f"{library.root}/{name}" for name in names if is_license(tuple(name.split("/"))))


def _about(file: RecipeFile) -> Report:
    recipe = file.recipe
    return {
        "name": recipe.name,
        "summary": recipe.summary,
        "license": recipe.license,
        "notice": recipe.notice,
        "recipe": None if recipe.is_generated else file.path,
    }


def _copy(entry: str, receipt: Receipt) -> Report:
    library = Library(entry, receipt, [])
    return {
        "version": library.version,
        "origin": library.origin,
        "cuda": receipt.cuda or None,
        "smoke": library.smoke,
        "root": library.root,
        "bytes": tree_size(entry),
    }


def _ops(session: Session, file: RecipeFile, library: Library | None) -> Report:
    if not file.ops_folder or (library and not file.has_ops_for(library.version)):
        return {"op_library": None, "ops": []}
    from extdeps.cxx.declarations import signature_text
    from extdeps.ops.jobs import declarations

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
