"""Telling from a failed build which library or header it lacks."""

import glob
import os
import re
from collections.abc import Callable
from fnmatch import fnmatchcase

from extdeps.build import flags
from extdeps.build.compiler import RejectedError, read_depfile
from extdeps.cxx.lexer import includes, tokenize
from extdeps.errors import CompileError
from extdeps.loading.library import with_needs
from extdeps.ops.glue import REPORTS_MISSING
from extdeps.ops.targets import OpProject
from extdeps.recipe.catalogue import Catalogue
from extdeps.recipe.schema import Recipe
from extdeps.recipe.spec import CUDA_RUNTIME
from extdeps.settings import Settings
from extdeps.store.files import is_inside, remove_tree

# As g++ and clang++ say it. nvcc leaves the preprocessing to them.
_MISSING_HEADER = re.compile(r"fatal error: (?:(\S+): No such file|'(.+)' file not found)")
_UNDEFINED = re.compile(r"undefined (?:reference to|symbol)")
_LEFT_OUT = {
    "type/fp16_compute.h": "Jittor's type/fp16_compute.h is not supported. Take the line out: "
    "float16 and bfloat16 need no header."
}


def lacks_symbols(error: CompileError) -> bool:
    return isinstance(error, RejectedError) and bool(_UNDEFINED.search(error.message))


def root_cause(
    error: CompileError, project: OpProject, attempt: Callable[[OpProject], object]
) -> CompileError:
    """Bare text may fail for a missing header without a word of it. A stricter compile tells."""
    sources = project.sources
    texts = (file.text for file in sources.files if file.is_bare)
    has_includes = any(
        "." in name or "/" in name for text in texts for name in includes(tokenize(text))
    )
    if not (has_includes and isinstance(error, RejectedError)) or _missing_header(error):
        return error
    try:
        strict = sources._replace(flags=(*sources.flags, f"-D{REPORTS_MISSING}"))
        attempt(project._replace(sources=strict))
    except RejectedError as other:
        cause, spare = (other, error) if _missing_header(other) else (error, other)
        remove_tree(spare.log_folder)
        return cause
    return error


def lacking_recipes(error: CompileError, project: OpProject) -> list[str]:
    """The shipped recipes that would mend the build. If there are any, its log is removed."""
    if project.recipe or not isinstance(error, RejectedError):
        return []
    present = {library.name for library in with_needs(project.libraries)}
    recipes = [file.recipe for file in Catalogue(Settings({})).everything()[0]]
    recipes = [
        recipe for recipe in recipes if recipe.name not in present and not recipe.provides.programs
    ]
    names = []
    if header := _missing_header(error):
        names = [recipe.name for recipe in recipes if _provides_any(recipe, {header})]
    elif lacks_symbols(error):
        headers = _foreign_headers(error.log_folder, project)
        linked = (
            recipe
            for recipe in recipes
            if recipe.provides.libraries or recipe.provides.static_libraries
        )
        names = [recipe.name for recipe in linked if _provides_any(recipe, headers, folder="*/")]
    if names:
        remove_tree(error.log_folder)
    return names


def explain(error: CompileError) -> CompileError:
    """The error, with the remedy for a missing header."""
    if header := _missing_header(error):
        remedy = _LEFT_OUT.get(header) or (
            f'Name the library that has {header}, as in needs=["conda:NAME"], or give its folder '
            'as extra_flags="-I...".'
        )
        error.hint = f"{remedy} {error.hint}"
        error.args = error.message, error.hint
    return error


def _missing_header(error: CompileError) -> str:
    found = _MISSING_HEADER.search(error.message)
    return found[1] or found[2] if found else ""


def _provides_any(recipe: Recipe, headers: set[str], folder: str = "") -> bool:
    patterns = (*recipe.provides.headers, *recipe.other_headers)
    return any(fnmatchcase(header, folder + pattern) for pattern in patterns for header in headers)


def _foreign_headers(log_folder: str, project: OpProject) -> set[str]:
    """What the compiler read from the system or a CUDA toolkit, which no flag links."""
    options = flags.options(project.sources.flags)
    own = [option[-1].removeprefix("-I") for option in options if option[0][:2] in ("-I", "-i")]
    own += project.sources.folders
    for library in with_needs(project.libraries):
        is_alone = library.origin == "download" and library.name != CUDA_RUNTIME.name
        own += library.include_dirs if is_alone else ()
    own = [os.path.realpath(folder) for folder in own]
    depfiles = glob.glob(os.path.join(glob.escape(log_folder), "*.d"))
    read = {os.path.join(log_folder, path) for file in depfiles for path in read_depfile(file)}
    return {
        path
        for path in read
        if not any(is_inside(os.path.realpath(path), folder) for folder in own)
    }
