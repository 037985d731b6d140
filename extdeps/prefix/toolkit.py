"""What makes a merged prefix a CUDA toolkit."""

from collections.abc import Sequence

from extdeps.loading.library import Library
from extdeps.prefix.links import merge


def toolkit_links(libraries: Sequence[Library]) -> dict[str, str]:
    """By a path in the prefix, its target. A toolkit in a shared prefix, such as /usr, has none."""
    nvcc = next((library for library in libraries if library.as_nvcc()), None)
    if nvcc is None or nvcc.has_shared_prefix:
        return {}
    return {**dict(merge("bin", [f"{nvcc.root}/bin"], depth=1)), "nvvm": f"{nvcc.root}/nvvm"}
