"""Inline code that is ready to call."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from extdeps.api.loading import Provider, key_of, load_libraries, load_project
from extdeps.api.session import Session
from extdeps.ops.inline import Snippet, code_project, snippet_target
from extdeps.ops.keys import DeviceName, KernelKey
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
        return build_snippet(
            self.session(), snippet, program.needs, self.op_library, key, load=True
        )


def build_snippet(
    session: Session,
    snippet: Snippet,
    needs: tuple[Spec, ...],
    code_op: Built,
    key: KernelKey,
    load: bool = False,
) -> Built:
    libraries = [session.resolve(spec, is_need=True) for spec in needs]
    libraries = session.with_cuda(libraries) if key.device == "cuda" else libraries
    if load:
        load_libraries(libraries)
    target = snippet_target(snippet, libraries, code_op, key, session.toolchain)
    return session.finish_kernel(target, code_op, key)


def prepare(program: Program) -> Callable[..., Any]:
    """A function of the inputs, the shapes, the dtypes, and the data's names and values."""
    name = digest_key(program)
    _programs[name] = program
    op = load_project(Session(), code_project(), _SnippetProvider)["code"]
    return partial(op.func, name, "cpu" in program.snippets, "cuda" in program.snippets)
