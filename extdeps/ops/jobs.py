"""What to compile and link for an op library, a kernel and a snippet."""

import os
from collections.abc import Sequence
from functools import partial

from extdeps.build import flags
from extdeps.build.builder import Builder, Job, Unit
from extdeps.build.cache import Build, BuildTarget, why_shadowed
from extdeps.build.publishing import build
from extdeps.build.response_files import expanded
from extdeps.build.toolchain import INCLUDE, PACKAGE
from extdeps.cxx.conditionals import with_cuda_macros
from extdeps.cxx.declarations import OpDeclaration
from extdeps.cxx.features import (
    Features,
    expects_cublas_handle,
    features_of,
    scan_features,
    unincluded_cccl,
)
from extdeps.cxx.header import parse_header
from extdeps.cxx.included_headers import included_headers
from extdeps.cxx.snippet import TensorType, render_snippet
from extdeps.cxx.source_map import line_directive
from extdeps.cxx.sources import OpSources, SourceFile
from extdeps.cxx.template import live_text, specialise
from extdeps.errors import CompileError
from extdeps.loading.library import cuda_runtime_among, flags_of, with_needs
from extdeps.ops import glue
from extdeps.ops.const_inputs import const_input_flags
from extdeps.ops.effects import effect_marks
from extdeps.ops.library_symbols import (
    own_malloc_flags,
    share_symbols,
    use_op_librarys_statics,
    without_second_copies,
)
from extdeps.ops.snapshot import follow_includes, read_if_present
from extdeps.ops.streams import (
    CURRENT_STREAM,
    SNIPPET,
    OpCode,
    Streams,
    StreamUse,
    snippet_uses_stream,
    with_streams_named,
)
from extdeps.ops.targets import NATIVE, KernelKey, OpProject, Snippet, runtime_target
from extdeps.platform.elf import SharedObject
from extdeps.store.digests import is_unchanged
from extdeps.store.files import is_inside

_MADE_BY = ("cxx/*.py", "ops/*.py", "ops/native/*")
_CHECKED = ("-DEXTDEPS_CHECKED", "-O0", "-g", "-lineinfo")
_DEFINE_CUBLAS_HANDLE = "#define EXTDEPS_DEFINES_CUBLAS_HANDLE\n"


def declarations(sources: OpSources) -> list[tuple[SourceFile, OpDeclaration]]:
    """Each op, with its header."""
    found: dict[str, tuple[SourceFile, OpDeclaration]] = {}
    for header in sources.op_headers:
        for op in parse_header(header.text, header.path):
            if op.name in found:
                raise CompileError(
                    f"{header.path} and {found[op.name][0].path} both declare the op '{op.name}'",
                    "Give one another name().",
                )
            is_wrapped = header.is_bare and not glue.opens_namespace(header.text)
            cxx_class = f"jittor::{op.cxx_class}" if is_wrapped else op.cxx_class
            found[op.name] = header, op._replace(cxx_class=cxx_class)
    return list(found.values())


def bridge_job() -> Job:
    def link(builder: Builder, objects: list[str]) -> str:
        builder.link(objects, "bridge.so", ["-shared", "-Wl,--as-needed", "-ldl"])
        return "bridge.so"

    own = [f"-I{INCLUDE}", "-fvisibility=hidden", "-fno-plt"]
    source = os.path.join(PACKAGE, "runtime", "native", "bridge.cc")
    return Job([Unit("the call bridge", own, source)], link, made_by=["ops/jobs.py"])


def runtime_job() -> Job:
    own = [f"-I{INCLUDE}", "-fno-semantic-interposition", "-fno-plt", "-fopenmp"]
    return Job([Unit("the op runtime", own, os.path.join(NATIVE, "runtime.cc"))], made_by=_MADE_BY)


def library_job(project: OpProject) -> Job:
    sources = project.sources
    ops, texts = declarations(sources), _live_texts(sources)
    code = None
    if cuda_runtime_among(project.libraries):
        # A source with kernels is also compiled for the CPU, and only those for CUDA get these.
        with_kernels = {sources.source_of(header).path for header, op in ops if op.specialised}
        texts |= {path: with_cuda_macros(texts[path]) for path in texts.keys() - with_kernels}
        texts = with_streams_named(texts, sources)
        code = OpCode(texts, sources)
    has_handle = code is not None and _expects_handle(texts, sources)
    units = []
    for file in sources.compiled:
        text = texts[file.path]
        features = features_of(text, file, sources)
        text = _complete(line_directive(file.path, 1) + text, file, sources)
        includes = glue.Wrappers(has_cublas_handle=has_handle).includes
        for header, op in ops:
            if header.stem == file.stem:
                stream_use = code.stream_use(op.cxx_class) if code else None
                wrappers = glue.Wrappers(stream_use, project.is_checked, has_handle)
                text += glue.registration(op, header.path, wrappers)
                includes = wrappers.includes
        includes += unincluded_cccl(features) if features.has_device_code else ""
        text = (_DEFINE_CUBLAS_HANDLE if has_handle else "") + includes + text
        units.append(_unit(file.path, text, features, project))
    return _job(sources.label, units, project, None)


def kernel_job(project: OpProject, library: Build, key: KernelKey, target: BuildTarget) -> Job:
    _require_unchanged(library, target)
    sources = project.sources
    found = [(header, op) for header, op in declarations(sources) if op.name == key.op]
    if not found or not found[0][1].specialised:
        raise CompileError(f"no op named '{key.op}' has kernels to specialise", "Check the name.")
    header, op = found[0]
    file = sources.source_of(header)
    defined = ("JIT", f"JIT_{key.device}")
    is_cuda = key.device == "cuda"
    source = with_cuda_macros(file.text) if is_cuda else file.text
    text = specialise(source, file.path, key.pairs, defined)
    features = features_of(text, file, sources)
    stream_use, has_handle, is_inherited = None, False, False
    if is_cuda:
        of_library = _live_texts(sources)
        of_kernel = {**of_library, file.path: text}
        text = with_streams_named(of_kernel, sources)[file.path]
        # The kernel may also call what its own source put into the library.
        compiled = {**with_streams_named(of_library, sources), f"{file.path}, as a kernel": text}
        stream_use = OpCode(compiled, sources).stream_use(op.cxx_class)
        has_handle = _expects_handle(of_kernel, sources)
        is_inherited = has_handle and _expects_handle(of_library, sources)
    macros = "".join(f"#define {name} 1\n" for name in defined)
    macros += _DEFINE_CUBLAS_HANDLE if has_handle and not is_inherited else ""
    wrappers = glue.Wrappers(stream_use, project.is_checked, has_handle)
    prelude = wrappers.includes + (_cuda_prelude(features) if is_cuda else "")
    text = macros + prelude + _complete(text, file, sources)
    run = f"static_cast<::{op.cxx_class}*>(static_cast<::jittor::Op*>(extdeps_op))->jit_run();"
    text += glue.kernel_entry(run, wrappers)
    return _job(key.op, [_unit(file.path, text, features, project)], project, library)


def snippet_job(project: OpProject, code_op: Build, key: KernelKey, snippet: Snippet) -> Job:
    is_cuda = key.device == "cuda"
    if is_cuda:
        header, body = with_cuda_macros(snippet.header), with_cuda_macros(snippet.body)
        snippet = snippet._replace(header=header, body=body)
    # Code that names no stream runs whole on the default one, so that its copies keep their place.
    uses_stream = is_cuda and snippet_uses_stream(snippet.header, snippet.body, project.sources)
    header_file, file = snippet.texts(key.device)
    text = render_snippet(
        snippet.header,
        snippet.body,
        _tensors_of(snippet, key),
        cuda=is_cuda,
        header_file=header_file,
        body_file=file,
        stream_argument=CURRENT_STREAM if uses_stream else "",
        checked=project.is_checked,
    )
    features = scan_features(text)
    run = (
        "::jittor::extdeps_snippet(::extdeps::snippet_vars(extdeps_op), "
        "::extdeps::snippet_data(extdeps_op));"
    )
    has_handle = is_cuda and _expects_handle({file: text}, project.sources)
    prelude = _DEFINE_CUBLAS_HANDLE if has_handle else ""
    prelude += '#include "extdeps/snippet.h"\n#include "extdeps/snippet_marks.h"\n'
    stream_use = StreamUse(Streams.ANY) if is_cuda else None
    if uses_stream:
        stream_use = OpCode({file: text}, project.sources).stream_use(SNIPPET)
    wrappers = glue.Wrappers(stream_use, project.is_checked, has_handle)
    text = prelude + wrappers.includes + (_cuda_prelude(features) if is_cuda else "") + text
    text += glue.kernel_entry(run, wrappers)
    # The header may include anything, so only nvcc is sure to understand CUDA code.
    unit = _unit(file, text, features, project)._replace(cuda=is_cuda)
    has_inputs = key.pairs["inputs"] != ""
    if has_inputs and not (project.libraries or project.is_checked):  # a failure must be quick
        unit = unit._replace(trial=partial(const_input_flags, snippet))
    return _job(key.op, [unit], project, code_op, is_snippet=True)


def _tensors_of(snippet: Snippet, key: KernelKey) -> list[TensorType]:
    inputs, outputs = (key.pairs[name].split(",")[:-1] for name in ("inputs", "outputs"))
    names = [f"in{index}" for index in range(len(inputs) - len(snippet.extra_inputs))]
    names += [*snippet.extra_inputs, *(f"out{index}" for index in range(len(outputs)))]
    layouts = (layout.split("/") for layout in (*inputs, *outputs))
    pairs = zip(names, layouts, strict=True)
    return [TensorType(name, dtype, int(rank)) for name, (dtype, rank) in pairs]


def _unit(name: str, text: str, features: Features, project: OpProject) -> Unit:
    sources = project.sources
    own = [word for folder in sources.folders for word in ("-iquote", folder)]
    libraries = flags.compile_flags(named := _named_libraries(project))
    # Last, so that a header of the user's called `string` or `limits` hides no standard one.
    fallback = [word for folder in sources.folders for word in ("-idirafter", folder)]
    given = ["-fopenmp", *own, f"-I{INCLUDE}", *libraries, *fallback, *features.type_flags]
    given += ["-falign-loops=32"]  # a short loop that straddles two cache lines takes twice as long
    given += _CHECKED if project.is_checked else ()
    given += ["-DEXTDEPS_USES_CUDA"] if cuda_runtime_among(project.libraries) else []
    given += flags.for_our_headers(expanded(sources.flags))
    given += flags.compile_flags(flags_of(project.implied))  # behind the user's own -I
    return Unit(
        name,
        given,
        text=text,
        cuda=features.has_device_code,
        shortcut=features.shortcut,
        first_dirs=[INCLUDE, *flags.include_order(named)],
    )


def _named_libraries(project: OpProject) -> Sequence[flags.LibraryFlags]:
    return flags_of([library for library in project.libraries if library not in project.implied])


def _job(
    label: str,
    units: Sequence[Unit],
    project: OpProject,
    op_library: Build | None,
    is_snippet: bool = False,
) -> Job:
    """A kernel is linked with its op library, and an op library with the op runtime."""
    linked = [op_library, *project.earlier_kernels] if op_library else []
    shares_variables = not (is_snippet or project.is_shipped)

    def link(builder: Builder, objects: list[str]) -> str:
        paths = [os.path.join(builder.folder, name) for name in objects]
        marks = effect_marks(
            paths,
            [*(unit.text for unit in units), *(file.text for file in project.sources.op_headers)],
            "extdeps_kernel" if op_library else "extdeps_get_api",
            [name for built in linked for name in SharedObject(built.path).functions()],
        )
        owners = share_symbols(project.libraries, paths)
        if op_library is None:
            runtime = runtime_target(builder.toolchain)
            objects.append((runtime.find() or build(runtime, runtime_job())).path)
        given = flags.sort_flags(flags.for_shared_code(expanded(project.sources.flags))).link
        builder.inputs.add_flags(project.sources.flags)  # the units got a response file's words
        builder.inputs.add_files(flags.linked_files(given))
        if op_library and shares_variables:
            use_op_librarys_statics(op_library.path, paths)
            given = without_second_copies(op_library.path, given)
        base = flags.RunPathBase(builder.inputs.destination, builder.toolchain.store.root)
        # Each build has a name of its own, since the loader takes a known name for that file.
        name = f"lib{label}-{os.path.basename(builder.inputs.destination)}.so"
        linking = ["-shared", "-fopenmp", f"-Wl,-soname,{name}", "-Wl,-Bsymbolic", "-Wl,-z,defs"]
        linking += marks
        if op_library and shares_variables:  # an archive's member may be the first to need it
            linking += ["-Wl,--push-state,--no-as-needed", op_library.path, "-Wl,--pop-state"]
        for built in linked:
            linking += [built.path, *flags.run_path_flags(base.run_path(built.folder))]
        # As with their headers, before the user's folders, which may hold other versions.
        linking += flags.search_flags(_named_libraries(project), base) if given else []
        for path in flags.linked_files(given):
            linking += flags.run_path_flags(os.path.dirname(path)) if ".so" in path else []
        linking += own_malloc_flags(project.libraries)
        linking += [*given, *flags.link_flags(flags_of(project.libraries), base), *owners]
        linking += ["-Wl,--as-needed", "-ldl"]  # before glibc 2.34, dlopen is not in libc
        builder.link(objects, name, linking)
        return name

    headers = {
        header.name: "#pragma once\n" + glue.wrap_bare(line_directive(header.path, 1) + header.text)
        for header in project.sources.op_headers
        if header.is_bare
    }
    uses = [library.entry for library in with_needs(project.libraries)]
    uses += [built.folder for built in linked]
    return Job(units, link, _MADE_BY, headers, uses, _headers_above(project.sources))


def _headers_above(sources: OpSources) -> dict[str, str]:
    """Those reached as "../inc/x.h" move with the sources, and so are named from their folder."""
    reached = follow_includes(dict(sources.files), sources.folders, read_if_present)
    above = (path for path in reached if not any(is_inside(path, top) for top in sources.folders))
    return {path: f"source0:{os.path.relpath(path, sources.folders[0])}" for path in above}


def _require_unchanged(library: Build, kernel: BuildTarget) -> None:
    # A kernel made from another header would see the op's members in the wrong places.
    inputs = ((kernel.roots.actual(name), file) for name, file in library.manifest.inputs.items())
    changes = (f"{path} has changed" for path, file in inputs if not is_unchanged(path, file))
    is_ours = not kernel.toolchain.store.is_in_base(library.folder)
    if why := next(changes, "") or (is_ours and why_shadowed(library, kernel.roots)):
        raise CompileError(
            f"cannot compile {kernel.description}: {why} since its op was loaded",
            "Compile or load the op again, and use the new one.",
        )


def _cuda_prelude(features: Features) -> str:
    """Adds what it includes to `features`."""
    if cccl := unincluded_cccl(features):
        features.headers.add("thrust/")
    return f'#include "helper_cuda.h"\n{cccl}'


def _expects_handle(texts: dict[str, str], sources: OpSources) -> bool:
    return expects_cublas_handle({**included_headers(texts, sources), **texts}.values())


def _live_texts(sources: OpSources) -> dict[str, str]:
    return {file.path: live_text(file.text, file.path) for file in sources.compiled}


def _complete(text: str, file: SourceFile, sources: OpSources) -> str:
    return glue.wrap_bare(text, sources.header_of(file)) if file.is_bare else text
