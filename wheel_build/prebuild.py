"""Compiles what the wheel of `make wheel` carries, into the folder that its argument names."""

import shutil
import sys

from extdeps.commands.portable_store import OLDEST_GLIBC, PortableStore
from extdeps.loading.options import Options
from extdeps.ops.building import OpBuilder
from extdeps.ops.jobs import runtime_job
from extdeps.ops.targets import code_project, runtime_target
from extdeps.recipe.spec import Spec


def main(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    store = PortableStore(folder, OLDEST_GLIBC)
    builder = OpBuilder(session := store.open_session(Options()))
    builder.install_one(Spec("mkl"))
    builder.build_ops(code_project())
    session.build(runtime_target(session.toolchain), runtime_job)
    store.write(with_runtime=True)


if __name__ == "__main__":
    main(sys.argv[1])
