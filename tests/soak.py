"""Kills installs, compiles and gc at random moments, and checks the store after each kill.

    python tests/soak.py [--kills 200] [--seed 1] [--no-mkl]

Half of the kills come after a random time, and half at a random write, rename or lock, since time
alone seldom falls between two of those. The seed fixes the draws, but not the machine's pace.
"""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from support import demo_ops
from support.archives import digests, noise, wheel
from support.channel import PLACEHOLDER, Channel, package_files
from support.children import COMMAND, finish, start
from support.libraries import Recipes, header_text, library_files, source_text
from support.server import Server

SECONDS_FOR_CHILDREN_TO_DIE = 10

# It says when Python has started, so that no kill is wasted on that.
VICTIM = """
import os, sys
from support import injection
import extdeps.cli.app, extdeps.cli.libraries, extdeps.cli.maintenance
if "numpy" in sys.argv[2]:
    import numpy
every = injection.CHANGES | injection.LOCKS
with injection.Injection(os.environ["EXTDEPS_HOME"], int(sys.argv[1]), injection.kill, every) as it:
    print("started", flush=True)
    exec(sys.argv[2])
print(it.count)
"""
USE = f"{demo_ops.USE}; assert extdeps.load('demo').add(numpy.ones(1, 'i4')) == 43"
USE_MKL = (
    "import extdeps, numpy; a = numpy.eye(3, dtype='f4'); "
    "assert (extdeps.load('mkl').matmul(a, a) == a).all()"
)


class Failure(Exception):
    pass


def command(*words):
    return f"from extdeps.cli.app import app; assert not app({words}, standalone_mode=False)"


class Scenario(NamedTuple):
    name: str
    weight: int
    code: str
    undo: Callable[[Path], None]
    """Takes away what `code` makes. What earlier kills left behind stays."""


def removing(*patterns):
    def undo(store):
        for folder in (path for pattern in patterns for path in store.glob(pattern)):
            shutil.rmtree(folder)

    return undo


def scenarios(stocked, with_mkl):
    def restock(store):
        subprocess.run(["cp", "-aT", stocked, store], check=True)

    libraries = removing("libraries-v2/*")
    yield Scenario("install", 22, command("install", "plain"), libraries)
    yield Scenario("install --force", 10, command("install", "--force", "plain"), removing())
    yield Scenario("install from source", 10, command("install", "top"), libraries)
    yield Scenario("install through pip", 5, command("install", "packaged"), libraries)
    yield Scenario("install conda:", 12, command("install", "conda:top"), libraries)
    sharing = f"{command('install', 'conda:base')}; {command('install', 'conda:top')}"
    yield Scenario("install shared packages", 8, sharing, libraries)
    yield Scenario("repair a moved store", 6, command("install", "conda:top"), restock)
    yield Scenario("compile a kernel", 16, USE, removing("builds-v1/demo_add-*", "kernels-v1/*"))
    yield Scenario("compile ops", 7, USE, removing("builds-v1/demo*"))
    yield Scenario("first use", 3, USE, removing("libraries-v2/*", "builds-v1/*"))
    yield Scenario("gc", 24, command("gc", "--max-size", "0"), restock)
    if with_mkl:
        yield Scenario("install mkl", 3, USE_MKL, removing("libraries-v2/*", "builds-v1/mkl*"))


def write_recipes(folder, server):
    recipes = Recipes(folder)
    recipes.write(variants=[recipes.variant(server=server)], files=demo_ops.FILES)
    filler = {f"share/{at}": noise(1 << 18, at) for at in range(8)}
    files = {**library_files("plain"), **filler}
    recipes.write("plain", [recipes.variant("plain", files=files, server=server)])
    source = "#include <plain.h>\n" + source_text("top", "plain_answer()")
    files = {"include/top.h": header_text("top"), "top.cc": source}
    build = [{"library": "top", "sources": ["top.cc"]}]
    recipes.write("top", [recipes.variant("top", files=files, build=build)], needs=["plain"])
    file, data = wheel("packaged", "1.0", {**library_files("packaged"), **filler})
    server.publish("packaged", file, data)
    archive = {"package": "packaged==1.0", "file": file, **digests(data)}
    recipes.write("packaged", [{"version": "1.0", "archive": [archive]}])
    return recipes.folder


def write_channel(server):
    channel = Channel(server)
    base = {**package_files("base"), "share/data": noise(1 << 20), "etc/base": PLACEHOLDER}
    channel.add("base", files=base, subdir="noarch", prefixed={"etc/base": "text"})
    channel.add("top", "2", package_files("top", 1, base), ["base"], subdir="noarch")
    return channel.url


def succeed(words, env):
    result = finish(start(words, env))
    if result.returncode:
        raise Failure(f"{words[-1]}: status {result.returncode}\n{result.stdout}{result.stderr}")


def survivors(session):
    """The live processes of a session that we started."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, _, _, their_session = path.read_text().rpartition(") ")[2].split()[:4]
            if int(their_session) == session and state not in "ZX":
                yield int(path.parent.name)


class Trial:
    """One scenario, with a store that lives through all of its kills."""

    def __init__(self, scenario, store, env):
        self.scenario, self.store = scenario, store
        self.env = {**env, "EXTDEPS_HOME": store}
        self.scenario.undo(store)
        succeed([sys.executable, "-c", scenario.code], self.env)
        child, began = self._start(0), time.monotonic()
        result = finish(child)
        if result.returncode:
            raise Failure(result.stderr)
        self.seconds, self.steps = time.monotonic() - began, int(result.stdout.split()[-1])

    def _start(self, step):
        self.scenario.undo(self.store)
        words = [sys.executable, "-c", VICTIM, step, self.scenario.code]
        child = start(words, self.env, start_new_session=True)
        child.stdout.readline()
        return child

    def kill(self, fraction, by_step):
        """False if the work was done before the kill came."""
        child = self._start(1 + int(fraction * self.steps) if by_step else 0)
        if not by_step:
            with suppress(subprocess.TimeoutExpired):
                child.wait(fraction * self.seconds)
            child.kill()
        result = finish(child)
        if result.returncode not in (0, -9):
            raise Failure(f"it failed before the kill:\n{result.stderr}")
        deadline = time.monotonic() + SECONDS_FOR_CHILDREN_TO_DIE
        while alive := list(survivors(child.pid)):
            if time.monotonic() > deadline:
                raise Failure(f"its children {alive} live on")
            time.sleep(0.005)
        succeed([*COMMAND, "verify"], self.env)
        succeed([sys.executable, "-c", self.scenario.code], self.env)
        succeed([*COMMAND, "verify"], self.env)
        return result.returncode == -9

    def end(self):
        succeed([*COMMAND, "gc"], self.env)
        if left := list(self.store.glob("staging-v1/*")):
            raise Failure(f"gc left {left}")


def soak(folder, server, kills, seed, with_mkl):
    env = dict.fromkeys(os.environ) | server.pip_environment()
    env |= {name: None for name in env if name.startswith("EXTDEPS_")}
    env["PYTHONPATH"] = Path(__file__).resolve().parent
    env["EXTDEPS_RECIPES"] = write_recipes(folder / "recipes", server)
    env["EXTDEPS_CONDA_CHANNEL"] = write_channel(server)
    if with_mkl:
        env["EXTDEPS_MIRROR"] = folder / "mirror"
        fetching = [*COMMAND, "fetch", "mkl", "--dest", folder / "mirror"]
        succeed(fetching, {"EXTDEPS_HOME": folder / "fetching"})
    stocked = {**env, "EXTDEPS_HOME": folder / "stocked"}
    succeed(
        [sys.executable, "-c", f"{USE}; extdeps.install('top'); extdeps.install('conda:top')"],
        stocked,
    )

    every = list(scenarios(folder / "stocked", with_mkl))
    draws, trials, landed = random.Random(seed), {}, Counter()
    while landed.total() < kills:
        [scenario] = draws.choices(every, [one.weight for one in every])
        fraction, by_step = draws.random(), draws.random() < 0.5
        if scenario not in trials:
            trials[scenario] = Trial(scenario, folder / f"store-{len(trials)}", env)
        moment = f"{scenario.name}, at {fraction:.0%} of its {'steps' if by_step else 'time'}"
        print(f"{landed.total() + 1}: {moment}", flush=True)
        landed[scenario.name] += trials[scenario].kill(fraction, by_step)
    for trial in trials.values():
        trial.end()
    return landed


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-mkl", action="store_true", help="download nothing")
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="extdeps-soak-")).resolve()
    try:
        with Server() as server:
            landed = soak(folder, server, options.kills, options.seed, not options.no_mkl)
    except Failure as failure:
        sys.exit(f"FAILED with seed {options.seed}; the stores are in {folder}\n{failure}")
    shutil.rmtree(folder)
    counts = ", ".join(f"{name} {count}" for name, count in landed.most_common())
    print(f"Survived {landed.total()} kills: {counts}")


if __name__ == "__main__":
    main()
