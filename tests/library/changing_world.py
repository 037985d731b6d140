"""A program that changes things at random, and compares load records with the long way.

It takes a seed, a number of steps and a folder. After each change, a forked child may load a copy,
asks both ways, and then loads for real, which installs what is due and writes the next record.
It prints how many times a record held.
"""

import ctypes
import os
import random
import shutil
import sys
import traceback
from contextlib import suppress
from pathlib import Path

from support.channel import Channel, package_files
from support.libraries import Recipes, detection, library_files, write_tree
from support.server import Server

import extdeps
from extdeps.commands.gc import Collector
from extdeps.commands.lock import lock_project
from extdeps.loading.answers import read_answer
from extdeps.loading.library import restore_libraries
from extdeps.loading.options import Options, read_lock_text
from extdeps.loading.warm_call import WarmCall
from extdeps.recipe.spec import parse_spec
from extdeps.resolving.choosing import find_installed
from extdeps.session import Session

HELD, MISSED, DIFFERED = 10, 11, 12


class World:
    def __init__(self, folder, server, pick):
        self.folder, self.pick = folder, pick
        self.recipes, self.store = Recipes(folder / "recipes"), folder / "store"
        self.channels = [Channel(server, name) for name in ("one", "two")]
        for answer, channel in enumerate(self.channels):
            channel.add("thing", files=package_files("thing", answer))
        self.variants = [self.recipes.variant(version=version) for version in ("2.0", "1.0")]
        for variant in self.variants:
            file = f"demo-{variant['version']}.tar.gz"
            variant["archive"][0] |= {"package": f"demo=={variant['version']}", "file": file}
            variant["archive"][0]["root"] = file.removesuffix(".tar.gz")
        self.write_recipe()
        self.recipes.write("top", needs=["demo"])
        self.recipes.write("found", [], detect=detection("found", variables=["FOUND_HOME"]))
        for name in ("a", "b", "elsewhere"):
            self.write_copy(folder / name)
            write_tree(folder / name, {"pyproject.toml": ""})
        os.environ.update(
            EXTDEPS_HOME=str(self.store),
            EXTDEPS_RECIPES=str(self.recipes.folder),
            EXTDEPS_MIRROR=str(self.recipes.archives),
            EXTDEPS_CONDA_CHANNEL=self.channels[0].url,
            CMAKE_PREFIX_PATH=str(folder / "a"),
            CXX="gcc",  # which links faster
        )
        sys.path.append(str(write_tree(folder / "site", {"empty": ""})))
        for name in ("b", "a"):
            os.chdir(folder / name)
            self.write_lock()

    def write_recipe(self):
        detect = detection(system=self.pick(["auto", "on-request"]))
        variants = self.pick([self.variants, self.variants[::-1]])
        self.recipes.write(variants=variants, detect=detect, summary=self.pick("ab"))

    def write_copy(self, folder=None):
        folder = folder or self.folder / self.pick("ab")
        for name in ("demo", "found"):
            write_tree(folder, library_files(name, self.pick(["0.9", "1.0"])))

    def write_lock(self):
        specs = [self.pick(["demo==1.0", "demo==2.0"]), "top", "conda:thing"]
        Path("pyproject.toml").write_text(
            f"[tool.extdeps]\nlibraries={specs}\nplatforms=['x86_64']"
        )
        if self.pick([True, True, True, False]) or not os.path.exists("extdeps.lock"):
            with suppress(extdeps.Error):
                lock_project(Session(Options(install=False)))

    def set_variable(self):
        places = [str(self.folder / "a"), str(self.folder / "b"), ".", ""]
        name, values = self.pick(
            [
                ("EXTDEPS_DEMO_ROOT", [*places, "", "", ""]),
                *((name, places) for name in ("FOUND_HOME", "CMAKE_PREFIX_PATH", "CONDA_PREFIX")),
                ("use_demo", ["0", "", "", ""]),
                ("EXTDEPS_NO_COMPILE", ["1", "", ""]),
                ("EXTDEPS_CONDA_CHANNEL", [channel.url for channel in self.channels]),
            ]
        )
        os.environ[name] = self.pick(values)

    def change_folder(self):
        os.chdir(self.folder / self.pick("ab"))

    def remove_a_found_file(self):
        name = self.pick(["include/demo.h", "lib/libfound.so.1"])
        (self.folder / self.pick("ab") / name).unlink(missing_ok=True)

    def toggle_wheel(self):
        if (self.folder / "site/demo-2.0").exists():
            shutil.rmtree(self.folder / "site")
        else:
            write_tree(self.folder / "site", {"demo-2.0.dist-info/METADATA": ""})
            write_tree(self.folder / "site/demo-2.0", library_files(version="2.0"))

    def damage_the_store(self):
        names = ("libraries-v2/*/receipt.json", "*/*/root/include/*.h", "solutions-v1/*")
        if paths := sorted(self.store.glob(self.pick(names))):
            self.pick(paths).unlink()

    def collect(self):
        Collector(Session().store).collect()

    def edit_smoke_test(self):
        with open(self.recipes.folder / self.pick(["demo", "top"]) / "smoke.cc", "a") as file:
            file.write("\n")

    def change(self):
        changes = [self.write_recipe, self.write_copy, self.write_lock, self.change_folder]
        changes += [self.remove_a_found_file, self.toggle_wheel, self.damage_the_store]
        self.pick([*changes, self.collect, self.edit_smoke_test, *[self.set_variable] * 6])()


def described(library):
    if isinstance(library, extdeps.Error):
        return str(library)
    return library.entry, library.receipt, library.recipe, list(map(described, library.needs))


def compare(spec, keys, first):
    with suppress(OSError, extdeps.Error):
        if first:
            ctypes.CDLL(first) if first.startswith("/") else extdeps.load(first, install=False)
    session = Session(Options(keys["source"], lock=read_lock_text(keys["lock"])))
    request = session.request([parse_spec(spec)])
    if recorded := read_answer(request, session.settings, session.store):
        answer, _ = find_installed(request, session.toolchain)
        assert answer, "the long way has work to do"
        assert [*map(described, recorded.libraries)] == [*map(described, answer.libraries)]
        assert recorded[1:] == answer[1:]
    if whole := WarmCall("load", spec, keys["source"], keys["lock"]).recall():
        answer, _ = find_installed(request, session.toolchain)
        assert answer, "the long way has work to do"
        assert [*map(described, restore_libraries(whole[0]))] == [*map(described, answer.libraries)]
    with suppress(extdeps.Error):
        extdeps.load(spec, **keys)
    return HELD if recorded and whole else MISSED


def main(seed, steps, folder):
    pick, held = random.Random(seed).choice, 0
    requests = [("demo", "auto", False), ("top", "auto", True), ("found", "auto", False)]
    requests += [("demo==1.0", "system", False), ("conda:thing", "auto", pick([True, False]))]
    with Server() as server:
        world = World(Path(folder), server, pick)
        for step in range(int(steps)):
            world.change()
            first = pick(["", "", "", "demo", "demo==1.0", f"{folder}/elsewhere/lib/libdemo.so.1"])
            for spec, source, lock in requests:
                if not (child := os.fork()):
                    try:
                        os._exit(compare(spec, {"source": source, "lock": lock}, first))
                    except BaseException:
                        traceback.print_exc()
                        os._exit(DIFFERED)
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
                assert status in (HELD, MISSED), (step, spec, first)
                held += status == HELD
    print(held)


if __name__ == "__main__":
    main(*sys.argv[1:])
