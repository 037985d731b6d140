"""Choosing the one CUDA major version that all CUDA libraries of a process share."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from extdeps.build.toolchain import Toolchain
from extdeps.cuda.driver import capabilities, driver
from extdeps.errors import DeviceError, LoadError, SettingsError
from extdeps.platform.machine import sites_with
from extdeps.platform.proc import loaded_libraries
from extdeps.recipe.cuda_sets import read_cuda, with_minor_of
from extdeps.recipe.schema import CUDA_MAJORS
from extdeps.recipe.spec import CUDA_RUNTIME, version_order
from extdeps.resolving.solutions import Target
from extdeps.settings import Settings
from extdeps.store.receipt import read_receipt
from extdeps.store.users import library_holding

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


def choose_cuda(toolchain: Toolchain, locked: Sequence[str], by_spec: str) -> CudaChoice:
    """Raises if the choice cannot work in this process, or with this machine's driver or GPUs.

    `locked` are the majors that a lock file pins.
    """
    settings = toolchain.settings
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
    demanded = _within_lock(requested or loaded, locked)
    choice = demanded or _installed() or _stored(toolchain) or _for_machine(supported)
    if supported and supported[0] < int(choice.major):
        can_use_older = str(supported[0]) in CUDA_MAJORS
        raise DeviceError(
            f"NVIDIA's driver is too old: it supports CUDA {supported[0]}.{supported[1]}, and CUDA "
            f"{choice.major} was chosen because {choice.reason}",
            "Update the driver"
            + (f", or set EXTDEPS_CUDA={supported[0]}." if can_use_older else "."),
        )
    other = next((major for major in CUDA_MAJORS if not _are_all_older(_OLDEST_GPU[major])), None)
    require_gpu_since(
        _OLDEST_GPU[choice.major],
        f"CUDA {choice.major}, which was chosen because {choice.reason},",
        f"Set EXTDEPS_CUDA={other}, and use packages that were built for it."
        if other
        else "Use a newer GPU.",
    )
    return choice


def target_for_packages(machine: Target, settings: Settings, by_spec: str) -> Target:
    """Conda's packages have private SONAMEs, so what the process has loaded has no bearing."""
    requested, supported = _requested(settings, by_spec), driver().version
    target = machine._replace(cuda=requested.text if requested else "").with_cuda_builds()
    versions = filter(None, [target.driver, supported and "{}.{}".format(*supported)])
    return target._replace(driver=min(versions, key=version_order, default=""))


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


def _within_lock(demanded: CudaChoice | None, locked: Sequence[str]) -> CudaChoice | None:
    if demanded and locked and demanded.major not in locked:
        raise LoadError(
            f"the lock file pins only CUDA {' and '.join(locked)}, and CUDA {demanded.major} is "
            f"called for because {demanded.reason}",
            "Use the pinned one, or widen 'cuda' in [tool.extdeps] and run `extdeps lock`.",
        )
    if demanded is None and len(locked) == 1:
        return CudaChoice(locked[0], "the lock file pins no other")
    return demanded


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
    for path in loaded_libraries("cudart"):
        major = os.path.basename(path).removeprefix("libcudart.so.").partition(".")[0]
        if major in CUDA_MAJORS:
            # What comes later must match a runtime that was asked for by its version.
            receipt = read_receipt(entry) if (entry := library_holding(path)) else None
            is_asked_for = receipt and receipt.is_solved and receipt.name == CUDA_RUNTIME.name
            version = read_cuda(receipt.version) if receipt and is_asked_for else ""
            return CudaChoice(major, f"this process has loaded {path}", version)
    return None


def runtime_wheels() -> dict[str, str]:
    """By name, the version that this Python has of each wheel of CUDA's runtime, or nothing."""
    names = ("nvidia_cuda_runtime", "nvidia_cuda_runtime_cu12")
    return {name: next(iter(sites_with(name).values()), "") for name in names}


def _installed() -> CudaChoice | None:
    for name, version in runtime_wheels().items():
        if (major := version.partition(".")[0]) in CUDA_MAJORS:
            return CudaChoice(major, f"this Python has {name} {version}")
    return None


def _stored(toolchain: Toolchain) -> CudaChoice | None:
    """Where nothing can be installed, only the version that the store holds can serve."""
    entries = () if toolchain.can_build else toolchain.store.libraries_named("")
    receipts = (read_receipt(entry, unnoticed=True) for entry in entries)
    majors = {receipt.cuda for receipt in receipts if receipt and receipt.cuda}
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
