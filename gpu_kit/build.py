"""Writes the GPU kit: a folder that tests and times the CUDA ops on a machine with no network."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from extdeps.recipe.catalogue import read_recipe
from extdeps.recipe.variants import Platform, variants_for

CHECKOUT = Path(__file__).resolve().parents[1]
LARGEST_KIT = 40_000_000
LARGEST_ARCHIVE = 10_000_000
# They are large, and no GPU test needs them.
UNUSED = ("py-rattler", "meson", "cyclonedx", "uv", "auditwheel")
TOOLKIT_PARTS = ("cuda-toolkit", "cuda-stubs", "cuobjdump")
NEWEST_GLIBC = 28  # the minor version that torch's wheels ask for


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=CHECKOUT, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"`{' '.join(words)}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def copy_source(folder: Path) -> None:
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for name in filter(lambda name: (CHECKOUT / name).is_file(), names.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, folder / name)


def pip_download(folder: Path, arch: str, *arguments: str) -> None:
    tags = [f"manylinux_2_{minor}" for minor in range(NEWEST_GLIBC, 16, -1)] + ["manylinux2014"]
    options = ["--only-binary=:all:", f"--dest={folder}"]
    options += [f"--platform={tag}_{arch}" for tag in tags]
    output_of(sys.executable, "-m", "pip", "download", *options, *arguments)


def download_wheels(folder: Path, python: str, arch: str) -> None:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    listed = [*project["dependencies"], *project["optional-dependencies"]["test"]]
    wanted = [one for one in listed if not one.startswith(UNUSED)]
    pip_download(folder, arch, f"--python-version={python}", *wanted)
    for wheel in folder.glob("numpy-*"):  # the target's own is the one that its torch works with
        wheel.unlink()


def fill_mirror(folder: Path, arch: str) -> None:
    """cuTT's source, and small parts that torch's wheels lack. A CUDA 12 toolkit has its own."""
    options = ["--dest", folder, "--arch", arch, "--cuda", "13"]
    output_of(sys.executable, "-m", "extdeps", "fetch", "cuda", "cutt", *options)
    for archive in folder.iterdir():
        if archive.stat().st_size > LARGEST_ARCHIVE:  # the parts of nvcc, which the target has
            archive.unlink()
    # Not with `fetch`, which would also bring the gigabytes of libraries that torch has.
    recipes = (read_recipe(str(CHECKOUT / "recipes" / name)).recipe for name in TOOLKIT_PARTS)
    variants = (variants_for(recipe, Platform(arch, "13"))[0] for recipe in recipes)
    packages = [archive.package for variant in variants for archive in variant.archive]
    pip_download(folder, arch, "--no-deps", *packages)


def files_with_gpu_tests() -> list[str]:
    listing = output_of(sys.executable, "-m", "pytest", "--collect-only", "-q", "-m", "gpu")
    return sorted({line.partition("::")[0] for line in listing.splitlines() if "::" in line})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="the target's Python, such as 3.12")
    parser.add_argument("--arch", required=True, help="the target's processor")
    parser.add_argument("--dest", required=True, type=Path, help="an earlier kit there is replaced")
    options = parser.parse_args()
    if options.dest.exists() and not (options.dest / "kit.json").exists():
        sys.exit(f"{options.dest} exists, and is not a kit.")
    with tempfile.TemporaryDirectory() as scratch:
        kit = Path(scratch, "kit")
        copy_source(kit / "source")
        download_wheels(kit / "wheels", options.python, options.arch)
        fill_mirror(kit / "mirror", options.arch)
        facts = {
            "commit": output_of("git", "describe", "--always", "--dirty").strip(),
            "target": f"Python {options.python} on {options.arch}",
            "test_files": files_with_gpu_tests(),
        }
        (kit / "kit.json").write_text(json.dumps(facts, indent=2))
        shutil.copy(Path(__file__).with_name("run.py"), kit / "run")
        size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
        if size >= LARGEST_KIT:
            sys.exit(f"The kit has {size} bytes, and must stay under {LARGEST_KIT}.")
        shutil.rmtree(options.dest, ignore_errors=True)
        shutil.copytree(kit, options.dest)
    print(f"{options.dest} ({size / 1e6:.1f} MB) is for {facts['target']}. Start `run` in it.")


if __name__ == "__main__":
    main()
