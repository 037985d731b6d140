"""A SPEC: which recipe, and which of its versions."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from extdeps import facts
from extdeps.errors import ArgumentTypeError, RecipeError
from extdeps.recipe.names import CONDA, index_of, library_name
from extdeps.settings import absolute

SpecLike = str | os.PathLike[str]

UNKNOWN_VERSION = "unknown"

_FORMS = (
    "Write a name (mkl), a name and version (mkl==2.2.0), a package (conda:fftw, pypi:tbb), or a "
    "recipe's path (./my-recipe)."
)


class Spec(NamedTuple):
    name: str = ""
    path: str = ""
    constraint: str = ""
    """Such as `==2.2.0` or `>=9,<10`. A conda package's is in conda's syntax."""

    def __str__(self) -> str:
        return (self.path or self.name) + self.constraint

    @property
    def clauses(self) -> list[str]:
        return list(filter(None, self.constraint.split(",")))

    @property
    def series(self) -> str:
        """The version that it names with ==, if it does."""
        return next((series_of(clause) for clause in self.clauses if clause[:2] == "=="), "")

    def admits(self, version: str, build: str | None = None) -> bool:
        if self.constraint and index_of(self.name) == CONDA:
            from extdeps.recipe import conda_versions  # slow to import

            return conda_versions.admits(
                self.name[len(CONDA) + 1 :], self.constraint, version, build
            )
        verdicts = [_satisfies(version, clause) for clause in self.clauses]  # which checks each
        return all(verdicts)

    def within(self, constraint: str) -> "Spec":
        clauses = dict.fromkeys(filter(None, [*self.clauses, *constraint.split(",")]))
        return self._replace(constraint=",".join(clauses))


# The recipes that extdeps knows by name, since it compiles and runs code with them.
GXX, LIBGOMP = Spec("gxx"), Spec("libgomp")
CUDA_RUNTIME, NVCC = Spec("cuda"), Spec("nvcc")


def series_of(clause: str) -> str:
    """The series that a clause with == or != names."""
    series = clause[2:].removesuffix(".*")
    is_plain = series[:1].isalnum() and not set(series) & set("*=<>~")
    return series if clause[:2] in ("==", "!=") and is_plain else ""


def _satisfies(version: str, clause: str) -> bool:
    if version[-2:-1].isdecimal() and version[-1].isalpha() and not clause[-1].isalpha():
        version = version[:-1]  # OpenSSL's 1.1.1w is a release of 1.1.1
    if series := series_of(clause):
        return version != UNKNOWN_VERSION and is_in_series(version, series) == (clause[0] == "=")
    from packaging.specifiers import InvalidSpecifier, Specifier
    from packaging.version import InvalidVersion, Version

    try:
        return Specifier(clause).contains(Version(version), prereleases=True)
    except InvalidVersion:
        return False
    except InvalidSpecifier:
        raise RecipeError(f"'{clause}' is not a version range", _FORMS) from None


def parse_spec(spec: SpecLike, base: str = "") -> Spec:
    """Reads a SPEC. A relative path starts from `base`, or else from the current folder."""
    if not isinstance(spec, str | os.PathLike):
        raise ArgumentTypeError(f"a SPEC is a string or a path, not {type(spec).__name__}", _FORMS)
    text = os.fsdecode(spec).strip()
    if not _is_encodable(text):
        raise RecipeError(f"{text!r} is not a SPEC", _FORMS)
    if not isinstance(spec, str) or (_is_path(text) and facts.exists(_locate(text, base))):
        return Spec(path=_locate(text, base))
    if "://" in text:  # taken for a path, its login would be shown in the error
        raise RecipeError(f"'{text}' is not a SPEC: it has a URL", _FORMS)
    if index_of(text.lower()) == CONDA:
        return _parse_conda(text)
    # A folder's name may hold the operators' characters, so only the last part is searched.
    start = text.rfind("/") + 1
    cut = next((at for at in range(start + 1, len(text)) if text[at] in "=<>!~"), len(text))
    subject, constraint = text[:cut].strip(), "".join(text[cut:].split())
    if constraint and not constraint.strip("=<>!~"):
        raise RecipeError(f"'{text}' lacks a version", _FORMS)
    Spec(constraint=constraint).admits("0")  # a malformed range is refused where it is written
    if _is_path(subject):
        return Spec(path=_locate(subject, base), constraint=constraint)
    try:
        return Spec(name=library_name(subject), constraint=constraint)
    except ValueError:
        raise RecipeError(f"'{text}' is not a SPEC", _FORMS) from None


def _parse_conda(text: str) -> Spec:
    """rattler checks the rest later, since importing it would slow a warm load."""
    package = text[len(CONDA) + 1 :].strip()
    cut = next((at for at, sign in enumerate(package) if sign in "=<>!~[ "), len(package))
    constraint = " ".join(package[cut:].split())
    for sign in "=<>!~,|":
        constraint = sign.join(part.strip() for part in constraint.split(sign))
    if constraint and not constraint.strip("=<>!~"):
        raise RecipeError(f"'{text}' lacks a version", _FORMS)
    try:
        gap = " " if constraint[:1].isalnum() or constraint[:1] == "*" else ""
        return Spec(library_name(f"{CONDA}:{package[:cut]}"), constraint=gap + constraint)
    except ValueError:
        other_channel = " EXTDEPS_CONDA_CHANNEL chooses the channel." if "::" in text else ""
        raise RecipeError(f"'{text}' is not a SPEC", _FORMS + other_channel) from None


def _is_encodable(text: str) -> bool:
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False


def _is_path(text: str) -> bool:
    # A bare word is never a path: a recipe can run code, so it must be asked for plainly.
    return "/" in text or text in (".", "..", "~") or text.endswith(".toml")


def _locate(path: str, base: str) -> str:
    return absolute(os.path.join(base, os.path.expanduser(path)))


def is_in_series(version: str, series: str) -> bool:
    """Whether `version` is `series` or a release of it: 2.2.0 is in 2, 2.2 and 2.2.0.0."""
    wanted = _parts(series)
    whole = _parts(version if "+" in series else version.partition("+")[0])
    return (whole + [""] * len(wanted))[: len(wanted)] == wanted


def _parts(version: str) -> list[str]:
    return [part.lstrip("0") for part in version.split(".")]


def version_order(version: str) -> tuple[int, ...]:
    numbers = [int(part) if part.isdecimal() else 0 for part in version.split(".")]
    return tuple(numbers + [0] * (6 - len(numbers)))


def for_pip(spec: Spec) -> str:
    """Its constraint as pip writes it: to pip, ==1.2 is not a series."""
    return ",".join(
        f"{clause[:2]}{series_of(clause)}.*"
        if series_of(clause).replace(".", "").isdecimal()
        else clause
        for clause in spec.clauses
    )


def list_versions(versions: Iterable[str]) -> str:
    return ", ".join(sorted({*versions}, key=version_order, reverse=True))
