"""A small project to put through the compile cache."""

from pathlib import Path

import pytest

from extdeps.build.builder import Job, Unit
from extdeps.build.cache import BuildTarget
from extdeps.build.loading import open_build
from extdeps.build.toolchain import Toolchain
from extdeps.loading.options import Options
from extdeps.session import Session
from extdeps.settings import Settings
from extdeps.store.layout import open_store
from support.compilers import Wrapper
from support.libraries import write_tree

SOURCE = '#include "value.h"\nextern "C" int value() { return VALUE; }\n'


class Project:
    """One source and one header, built as a fresh command would build them."""

    def __init__(self, folder):
        self.folder = folder
        self.builds = 0
        self.define(1)

    def define(self, value):
        write_tree(self.folder, {"value.h": f"#define VALUE {value}\n"})

    def target(self, text=SOURCE):
        toolchain = Toolchain(Settings(), open_store(Settings(), ""))
        folders = {"project": str(self.folder)}
        return BuildTarget(toolchain, "value", "the value", {"text": text}, folders)

    def build(self, text=SOURCE, force=False, linking=("-shared", "-nostdlib")):
        def link(builder, objects):
            self.builds += 1
            builder.link(objects, "value.so", linking)
            return "value.so"

        job = Job([Unit("value.cc", [f"-I{self.folder}"], text=text)], link)
        return Session(Options(install=False)).build(self.target(text), lambda: job, force)

    def value(self, text=SOURCE):
        return open_build(self.build(text)).value()

    def failure(self, kind, text=SOURCE):
        target = self.target(text)
        with pytest.raises(kind) as caught:
            self.build(text)
        assert caught.value.hint and target.find() is None
        assert list(Path(Settings().home).glob("staging-v1/*")) == []
        return str(caught.value)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def misbehave(tmp_path, monkeypatch):
    return lambda text: monkeypatch.setenv("CXX", str(Wrapper(tmp_path / "odd-g++", text)))
