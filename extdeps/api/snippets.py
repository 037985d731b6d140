"""Inline code that is ready to call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from extdeps.api.loading import Provider, key_of, load_builds, load_libraries
from extdeps.api.session import Session
from extdeps.ops.inline import Snippet, code_project, snippet_target
from extdeps.ops.keys import DeviceName, KernelKey
from extdeps.ops.sources import OpSources
from extdeps.ops.targets import OpProject
from extdeps.recipe.spec import Spec
from extdeps.runtime.descriptions import CallDescription
from extdeps.store.digests import digest_key
from extdeps.toolchain.cache import Built


class Program(NamedTuple):
    snippets: Mapping[DeviceName, Snippet]
    needs: tuple[Spec, ...]


_programs: dict[str, Program] = {}
"""By the name that stands for each in a kernel's key."""


class _SnippetProvider(Provider):
    def kernel(self, call: CallDescription) -> Built:
        key = key_of(call)
        program = _programs[key.pairs["snippet"]]
        snippet = program.snippets[key.device]
        session = self.session()
        project = snippet_project(session, snippet, program.needs, key)
        load_libraries(project.libraries)
        kernel = build_snippet(session, snippet, project, self.op_library, key)
        if self.recorder:
            self.recorder.call(project, [], call, key, snippet)
        return kernel


def snippet_project(
    session: Session, snippet: Snippet, needs: Sequence[Spec], key: KernelKey
) -> OpProject:
    project = session.project(OpSources((), snippet.flags), needs)
    is_cuda = key.device == "cuda"
    return project._replace(libraries=session.with_cuda(project.libraries)) if is_cuda else project


def build_snippet(
    session: Session, snippet: Snippet, project: OpProject, code_op: Built, key: KernelKey
) -> Built:
    target = snippet_target(snippet, project, code_op, key, session.toolchain)
    return session.finish_kernel(target, code_op, key)


def prepare(program: Program) -> Callable[..., Any]:
    """A function of the inputs, the shapes, the dtypes, and the data's names and values."""
    name = digest_key(program)
    _programs[name] = program
    op = load_builds(Session().build_ops(code_project()), _SnippetProvider)["code"]
    return partial(op.func, name, "cpu" in program.snippets, "cuda" in program.snippets)
