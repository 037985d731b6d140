"""Resolving and then installing, again if that shows that a compiler or a solution is lacking."""

import os
from collections.abc import Callable
from contextlib import suppress

from extdeps import events
from extdeps.build.toolchain import GET_A_COMPILER, Toolchain
from extdeps.errors import Error, RecipeError, ToolchainError
from extdeps.installing.installer import CompilerNeeded, Installer, Progress, SolutionNeeded
from extdeps.loading.answers import Answer, Request
from extdeps.loading.options import Options
from extdeps.recipe.spec import GXX, Spec, parse_spec
from extdeps.resolving.locking import task_for
from extdeps.resolving.resolver import Task, resolve
from extdeps.store.receipt import files_entry, installed_entries

_told: set[str] = set()
"""The stores for which this process has said that it fetches a compiler."""


def install(
    request: Request, toolchain: Toolchain, on_install: Callable[[bool], None] | None = None
) -> tuple[Answer, Toolchain]:
    """With the toolchain that it ended up using."""
    task = task_for(request, toolchain)
    companions = _companions(task) if request.options.force and not task.lock else []
    task = task._replace(
        request=request._replace(specs=(*request.specs, *companions)), may_solve=True
    )
    plan, progress = resolve(task), Progress()
    roots = [plan.libraries[key] for key in plan.roots]
    if on_install and not any(planned.error for planned in roots):
        on_install(any(planned.file.ops_folder for planned in roots))
    while True:
        try:
            answer = Installer(task, plan, progress).answer()
            return answer._replace(libraries=answer.libraries[: len(request.specs)]), task.toolchain
        except SolutionNeeded as lack:  # the found copies that came first have failed
            task = task._replace(solve_anyway={*task.solve_anyway, lack.key})
            plan = resolve(task)
        except CompilerNeeded as lack:
            try:
                task = task._replace(
                    toolchain=fetch_compiler(toolchain, request.options, lack.work)
                )
            except ToolchainError as error:
                progress.no_compiler = error


def _companions(task: Task) -> list[Spec]:
    """The installed libraries that share a prefix with those asked for, such as their plugins."""
    specs, store = [], task.toolchain.store
    plan = resolve(task._replace(request=task.request._replace(options=Options(install=False))))
    views = {
        (receipt.name, files_entry(entry, receipt))
        for entry, receipt in installed_entries(store).items()
        if receipt
    }
    for planned in (plan.libraries[key] for key in plan.roots):
        for text in planned.solution.specs if planned.solution and planned.prefix else ():
            with suppress(RecipeError):  # a recipe that was named by its path
                file = task.catalogue.find(spec := parse_spec(text))
                is_there = (file.name, os.path.join(store.prefixes, planned.prefix)) in views
                specs += [spec] if is_there and file.path not in plan.libraries else []
    return list(dict.fromkeys(specs))


def fetch_compiler(toolchain: Toolchain, options: Options, work: str) -> Toolchain:
    """conda-forge's g++, for a machine that has none. `work` completes "cannot ..."."""
    if not (options.offline or toolchain.settings.offline or toolchain.store.root in _told):
        _told.add(toolchain.store.root)
        events.warn("This machine has no C++ compiler, so conda-forge's g++ is being fetched")
    request = Request((GXX,), options.lasting._replace(source="auto"))
    [compiler] = install(request, toolchain)[0].libraries
    if not isinstance(compiler, Error):
        return toolchain.with_fetched(compiler.root)
    assert toolchain.no_compiler_error
    raise ToolchainError(
        f"cannot {work}: {toolchain.no_compiler_error.message}, and none could be fetched: "
        f"{compiler.message}",
        f"{GET_A_COMPILER} {compiler.hint}",
    )
