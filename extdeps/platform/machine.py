"""Facts about this machine, and about the packages of this Python."""

import os
import sys

from extdeps.errors import ToolchainError
from extdeps.facts import fact
from extdeps.settings import Settings

_LARGEST_WRAPPER = 4096
_BYTES_PER_JOB = 1 << 30
_CGROUP = "/sys/fs/cgroup"
_MEMINFO = "/proc/meminfo"
_TOOL_MARKS = ("uv-receipt.toml", "pipx_metadata.json")
MACHINES = ("x86_64", "aarch64")


@fact
def host_machine() -> str:
    machine = os.uname().machine if sys.platform == "linux" else ""
    if machine not in MACHINES:
        raise ToolchainError(
            f"extdeps runs on Linux, on {' and '.join(MACHINES)}; this is {sys.platform} {machine}",
            "Use a Linux machine, container or WSL.",
        )
    return machine


@fact
def glibc_version() -> str:
    return (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]


@fact
def which(program: str, settings: Settings) -> str | None:
    """Like shutil.which, which a warm load should not have to import."""
    folders = [""] if "/" in program else settings.environ.get("PATH", os.defpath).split(os.pathsep)
    for folder in folders:
        path = os.path.join(folder, os.path.expanduser(program))
        if os.path.isfile(path) and os.access(path, os.X_OK):
            return os.path.abspath(path)
    return None


@fact
def cpu_features() -> list[str]:
    for line in _read("/proc/cpuinfo").splitlines():
        if line.startswith(("flags", "Features")):
            return sorted(line.partition(":")[2].split())
    return []


def job_count(settings: Settings, cgroup: str = _CGROUP) -> int:
    """How many compilers may run at once: MAX_JOBS, else what the CPUs and the memory allow."""
    limits = [len(os.sched_getaffinity(0))]
    for line in _read(_MEMINFO).splitlines():
        if line.startswith("MemAvailable:"):
            limits.append(int(line.split()[1]) * 1024 // _BYTES_PER_JOB)
    for folder in _cgroup_folders(cgroup):
        for memory in ("memory.max", "memory/memory.limit_in_bytes"):
            limits += [size // _BYTES_PER_JOB for size in _numbers(folder, memory)]
        quota = _numbers(folder, "cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
        if len(quota) == 2:
            limits.append(-(-quota[0] // quota[1]))
    return settings.number("MAX_JOBS", max(1, min(limits)))


def _cgroup_folders(root: str) -> list[str]:
    """This process's group and those above it, since any of them may set the limit."""
    own = _read("/proc/self/cgroup").partition("0::")[2].partition("\n")[0].strip("/").split("/")
    return [os.path.join(root, *own[:depth]) for depth in range(len(own) + 1)]


def _numbers(folder: str, *names: str) -> list[int]:
    words = (word for name in names for word in _read(os.path.join(folder, name)).split())
    return [int(word) for word in words if word.isdecimal()]


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


@fact
def installed_packages(site: str) -> dict[str, str]:
    """The versions of the packages in a site-packages folder, by name with underscores."""
    try:
        names = sorted(os.listdir(site))
    except OSError:
        return {}
    found = (name[:-10].partition("-") for name in names if name[-10:] == ".dist-info")
    return {underscored(name): version for name, _, version in found}


@fact
def sites_with(package: str) -> dict[str, str]:
    """By each site-packages folder that has a package, its version there."""
    versions = {site: installed_packages(site).get(package, "") for site in site_folders()}
    return {site: version for site, version in versions.items() if version}


@fact
def python_prefix() -> str:
    return os.path.realpath(sys.prefix)


@fact
def own_conda_prefix() -> str:
    return sys.prefix if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) else ""


def is_tool_environment() -> bool:
    """Whether uv or pipx made our environment for the command alone."""
    return any(os.path.exists(os.path.join(sys.prefix, mark)) for mark in _TOOL_MARKS)


@fact
def site_folders() -> list[str]:
    if is_tool_environment():
        # We have an environment to ourselves, so the user's packages are in the active one.
        active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
        return _sites_in(os.path.abspath(active)) if active else []
    # The current folder and the script's come first in sys.path, and are not the environment.
    first = 0 if sys.flags.safe_path or (sys.path[:1] and sys.path[0].endswith("-packages")) else 1
    return [
        folder for folder in sys.path[first:] if os.path.isabs(folder) and os.path.isdir(folder)
    ]


@fact
def matching_paths(pattern: str) -> list[str]:
    import glob

    return sorted(glob.glob(os.path.expanduser(pattern)))


def _sites_in(prefix: str) -> list[str]:
    import glob

    return sorted(glob.glob(os.path.join(glob.escape(prefix), "lib/python*/site-packages")))


def underscored(name: str) -> str:
    """A name as variables and packages' folders spell it."""
    return name.lower().replace("-", "_").replace(".", "_")


@fact
def program_prefix(program: str) -> str:
    """The prefix of a program, or of the one that it starts if it is a small wrapper script."""
    import re

    real = os.path.realpath(program)
    try:
        with open(real, "rb") as file:
            text = os.fsdecode(file.read(_LARGEST_WRAPPER))
    except OSError:
        text = ""
    name = re.escape(os.path.basename(program))
    wrapped = re.findall(rf"""[\s"'](/[^\s"']*/{name})\b""", text) if text[:2] == "#!" else []
    target = next((path for path in wrapped if os.path.isfile(path)), real)
    return os.path.dirname(os.path.dirname(os.path.realpath(target)))


@fact
def variables_read_by(program: str) -> list[str]:
    """Those that a wrapper names, if it is a script."""
    try:
        with open(program, "rb") as file:
            if not (os.path.isabs(program) and file.read(2) == b"#!"):
                return []
            text = os.fsdecode(file.read())
    except OSError:
        return []
    import re

    return re.findall(r"""(?:\$\{?|(?:environ|environ\.get|getenv)[\[(]["'])([A-Z]\w*)""", text)
