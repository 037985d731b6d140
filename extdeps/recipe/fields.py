"""The kinds of value that recipes and lock files hold, each with its check."""

import posixpath
from collections.abc import Callable, Sized
from typing import Annotated, TypeVar

Value = TypeVar("Value", bound=Sized)

_LETTERS_AND_DIGITS = frozenset("abcdefghijklmnopqrstuvwxyz0123456789")
_MACHINE_ALIASES = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64"}
MACHINES = ("x86_64", "aarch64")
CUDA_MAJORS = ("13", "12")


def _word(text: str, punctuation: str) -> str:
    word = text.strip()
    allowed = _LETTERS_AND_DIGITS.union(punctuation)
    if not (0 < len(word) <= 64 and word[0].isalnum() and allowed.issuperset(word.lower())):
        raise ValueError(f"'{text}' must be up to 64 letters, digits and {' '.join(punctuation)}")
    return word


def normal_name(text: str) -> str:
    return _word(text, "-_").lower().replace("_", "-")


def underscored(name: str) -> str:
    """A name as variables and packages' folders spell it."""
    return name.lower().replace("-", "_").replace(".", "_")


def normal_version(text: str) -> str:
    return _word(text, ".+-_")


def normal_machine(text: str) -> str:
    machine = text.strip().lower()
    machine = _MACHINE_ALIASES.get(machine, machine)
    if machine not in MACHINES:
        raise ValueError(f"'{text}' is not one of {', '.join(MACHINES)}")
    return machine


def normal_cuda(text: str) -> str:
    if text.strip() not in CUDA_MAJORS:
        raise ValueError(f"'{text}' is not one of {', '.join(CUDA_MAJORS)}")
    return text.strip()


def _digest(length: int) -> Callable[[str], str]:
    def check(text: str) -> str:
        digest = text.strip().lower()
        if len(digest) != length or digest.strip("0123456789abcdef"):
            raise ValueError(f"'{text}' is not {length} hexadecimal digits")
        return digest

    return check


def _relative_path(text: str) -> str:
    path = posixpath.normpath(text.strip())
    if not text.strip() or path.startswith("/") or path.split("/")[0] == "..":
        raise ValueError(f"'{text}' must be a relative path that stays inside its folder")
    return path


def normal_file_name(text: str) -> str:
    name = text.strip()
    if name in ("", ".", "..") or "/" in name or "\0" in name or len(name.encode()) > 200:
        raise ValueError(f"'{text}' must be a file's name, without a folder")
    return name


def _url(text: str) -> str:
    # The value is not repeated here: it may hold a password.
    if not text.strip().lower().startswith(("http://", "https://", "file://")):
        raise ValueError("must start with https://, http:// or file://")
    return text.strip()


def _pinned_package(text: str) -> str:
    name, equals, version = text.partition("==")
    if not equals:
        raise ValueError(f"'{text}' must pin one version, as in 'name==1.0'")
    return f"{_word(name, '.-_')}=={normal_version(version)}"


def not_empty(value: Value) -> Value:
    if not len(value):
        raise ValueError("is empty")
    return value


def _positive(number: int) -> int:
    if number <= 0:
        raise ValueError(f"{number} must be above 0")
    return number


Text = Annotated[str, str.strip]
Name = Annotated[str, normal_name]
Version = Annotated[str, normal_version]
Machine = Annotated[str, normal_machine]
CudaMajor = Annotated[str, normal_cuda]
Key = Annotated[str, _digest(24)]
Md5 = Annotated[str, _digest(32)]
Sha256 = Annotated[str, _digest(64)]
RelativePath = Annotated[str, _relative_path]
FileName = Annotated[str, normal_file_name]
Url = Annotated[str, _url]
Package = Annotated[str, _pinned_package]
Positive = Annotated[int, _positive]
