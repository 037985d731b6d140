"""Choosing the one CUDA major version that all CUDA libraries of a process share."""

import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

from extdeps.cuda.driver import capabilities, driver
from extdeps.errors import DeviceError, LoadError, SettingsError
from extdeps.platform.machine import environment_packages
from extdeps.platform.proc import is_library_named, mapped_files
from extdeps.recipe.cuda_sets import read_cuda, with_minor_of
from extdeps.recipe.schema import CUDA_MAJORS
from extdeps.resolve.solutions import read_solution
from extdeps.settings import Settings

_OLDEST_GPU = {"13": 75, "12": 50}


class CudaChoice(NamedTuple):
    major: str
    reason: str
    version: str = ""
    """Such as 12.4, if a minor version was asked for."""

    @property
    def text(self) -> str:
        """As EXTDEPS_CUDA would say it."""
        return self.version or self.major


def choose_cuda(
    settings: Settings, locked: Sequence[str], stored: Collection[str], by_spec: str = ""
) -> CudaChoice:
    """Raises if the choice cannot work in this process, or with this machine's driver or GPUs.

    `locked` are the majors that a lock file pins, and `stored` those of a store that cannot grow.
    """
    requested, loaded = _requested(settings, by_spec), _loaded()
    if requested and loaded and requested.major != loaded.major:
        asker = "EXTDEPS_CUDA is" if settings.text("EXTDEPS_CUDA") else "a SPEC asks for CUDA"
        raise LoadError(
            f"CUDA majors cannot be mixed: {asker} {requested.major}, and {loaded.reason}",
            f"Set EXTDEPS_CUDA={loaded.major} or unset it, or use a build of that other package "
            f"for CUDA {requested.major}.",
        )
    if requested and loaded and not requested.version:
        requested = requested._replace(version=loaded.version)
    supported = driver().version
    binding = _within_lock(requested or loaded, locked)
    choice = binding or _installed() or _stored(stored) or _for_machine(supported)
    if supported and supported[0] < int(choice.major):
        can_use_older = str(supported[0]) in CUDA_MAJORS
        raise DeviceError(
            f"NVIDIA's driver is too old: it supports CUDA {supported[0]}.{supported[1]}, and CUDA "
            f"{choice.major} was chosen because {choice.reason}",
            "Update the driver"
            + (f", or set EXTDEPS_CUDA={supported[0]}." if can_use_older else "."),
        )
    other = next((one for one in CUDA_MAJORS if not _are_all_older(_OLDEST_GPU[one])), None)
    require_gpu_since(
        _OLDEST_GPU[choice.major],
        f"CUDA {choice.major}, which was chosen because {choice.reason},",
        f"Set EXTDEPS_CUDA={other}, and use packages that were built for it."
        if other
        else "Use a newer GPU.",
    )
    return choice


def require_gpu_since(oldest: int, subject: str, hint: str) -> None:
    """Raises if this machine has GPUs, and all are older than that compute capability."""
    if _are_all_older(oldest):
        raise DeviceError(
            f"the GPU is too old: it is sm_{capabilities()[-1]}, and {subject} needs sm_{oldest} "
            "or later",
            hint,
        )


def _are_all_older(capability: int) -> bool:
    return max(capabilities(), default=capability) < capability


def _within_lock(binding: CudaChoice | None, locked: Sequence[str]) -> CudaChoice | None:
    if binding and locked and binding.major not in locked:
        raise LoadError(
            f"the lock file pins only CUDA {' and '.join(locked)}, and CUDA {binding.major} is "
            f"called for because {binding.reason}",
            "Use the pinned one, or widen 'cuda' in [tool.extdeps] and run `extdeps lock`.",
        )
    if binding is None and len(locked) == 1:
        return CudaChoice(locked[0], "the lock file pins no other")
    return binding


def _requested(settings: Settings, by_spec: str) -> CudaChoice | None:
    value = settings.text("EXTDEPS_CUDA")
    try:
        version = read_cuda(value) if value else by_spec
    except ValueError as error:
        raise SettingsError(
            f"EXTDEPS_CUDA: {error}", "Set it to 12, 13, or 12.4 or the like."
        ) from None
    version = with_minor_of(by_spec, version)
    major, has_minor, _ = version.partition(".")
    reason = "EXTDEPS_CUDA says so" if value else "a SPEC asks for it"
    return CudaChoice(major, reason, version if has_minor else "") if major else None


def _loaded() -> CudaChoice | None:
    for path in mapped_files():
        major = os.path.basename(path).removeprefix("libcudart.so.").partition(".")[0]
        if is_library_named(path, "cudart") and major in CUDA_MAJORS:
            # What comes later must match a runtime that was asked for by its version.
            entry = path.rpartition("/root/")[0]
            solution = read_solution(entry) if entry else None
            version = read_cuda(solution.version) if solution and "/cuda-" in entry else ""
            return CudaChoice(major, f"this process has loaded {path}", version)
    return None


def _installed() -> CudaChoice | None:
    packages = environment_packages()
    for name in ("nvidia_cuda_runtime", "nvidia_cuda_runtime_cu12"):
        major = packages.get(name, "").partition(".")[0]
        if major in CUDA_MAJORS:
            return CudaChoice(major, f"this Python has {name} {packages[name]}")
    return None


def _stored(majors: Collection[str]) -> CudaChoice | None:
    return CudaChoice(min(majors), "the store holds no other") if len(majors) == 1 else None


def _for_machine(supported: tuple[int, int] | None) -> CudaChoice:
    if supported is None:
        return CudaChoice(CUDA_MAJORS[0], "that is the default")
    usable = [major for major in CUDA_MAJORS if int(major) <= supported[0]] or [CUDA_MAJORS[-1]]
    oldest = min(capabilities(), default=_OLDEST_GPU[usable[0]])
    major = next((major for major in usable if _OLDEST_GPU[major] <= oldest), usable[-1])
    if major == usable[0]:
        return CudaChoice(major, "that is the nearest to the driver's")
    return CudaChoice(major, f"CUDA {usable[0]} does not support sm_{oldest}")
