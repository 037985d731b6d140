"""The parts of a recipe that a load record keeps."""

from typing import Annotated, Literal, NamedTuple

_Text = Annotated[str, str.strip]


class Kernel(NamedTuple):
    """A specialisation that is compiled at install, and not at its first call."""

    op: _Text
    key: _Text
    device: Literal["cpu", "cuda"] = "cpu"


class StatusType(NamedTuple):
    """What the library's functions return to say whether they worked."""

    type: _Text
    success: _Text
    """A name in its headers, or a number."""
    describe: _Text = ""
    """A function from a status to its text."""


class RecipeSummary(NamedTuple):
    """What the users of a library need from its recipe, so that a warm load need not read that."""

    summary: str = ""
    path: str = ""
    """Only if the library's name does not lead to the recipe."""
    is_shipped: bool = False
    ops_folder: str = ""
    ops_need: str = ""
    """The versions that its ops are for, if this is not one of them."""
    kernels: tuple[Kernel, ...] = ()
    status: StatusType | None = None
    cuda_minor: str = ""
    cmake_package: str = ""
    root_variables: tuple[str, ...] = ()
    """Those of its variables that are named after it, such as CUDNN_ROOT but not CUDA_HOME."""
    stubs: tuple[str, ...] = ()
    pinned_entry: str = ""
    """Under a lock file, a found copy has the files of the download with this name."""
