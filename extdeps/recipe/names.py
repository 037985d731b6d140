"""Checking and normalising names. It is apart from the schema, which a warm load does not need."""

import re

from extdeps.platform.machine import underscored

CONDA, PYPI = INDEXES = ("conda", "pypi")
_LETTERS_AND_DIGITS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789")


def checked_word(text: str, punctuation: str, leading: str = "") -> str:
    word = text.strip()
    allowed = _LETTERS_AND_DIGITS.union(punctuation)
    starts_well = word.lstrip(leading)[:1].isalnum()
    if not (len(word) <= 64 and starts_well and allowed.issuperset(word.lower())):
        raise ValueError(f"'{text}' must be up to 64 letters, digits and {' '.join(punctuation)}")
    return word


def normal_name(text: str) -> str:
    return checked_word(text, "-_").lower().replace("_", "-")


def library_name(text: str) -> str:
    """A recipe's name, or a package's with its index in front."""
    index, colon, package = text.strip().lower().partition(":")
    if not colon:
        return normal_name(text)
    if index not in INDEXES:
        raise ValueError(f"'{index}' is not one of {', '.join(INDEXES)}")
    package = checked_word(package, ".-_", leading="_")
    return f"{index}:{wheel_name(package) if index == PYPI else package}"


def index_of(name: str) -> str:
    """`conda` or `pypi` for a package's name or SPEC, and nothing for a recipe's."""
    index, colon, _ = name.partition(":")
    return index if colon else ""


def for_conda(name: str, constraint: str) -> str:
    """A package and its constraint for rattler. To us, =1.14, ==1.14 and !=1.14 are a series."""
    series = r"(?:==|^=|(!=))(\w[\w!+]*(?:\.[\w!+]+)*)(?:\.\*)?(?=$|[,|= ])"
    return " ".join([name, re.sub(series, r"\1\2.*", constraint)]).strip()


def wheel_name(package: str) -> str:
    return "-".join(filter(None, underscored(package).split("_")))


def file_name_of(library: str) -> str:
    """A library's name where a colon cannot stand: in a run path, a .pc file or a CMake target."""
    return library.replace(":", "-")
