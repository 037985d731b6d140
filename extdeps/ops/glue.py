"""The C++ that is generated around a user's op: its registration, and a kernel's entry."""

from typing import NamedTuple

from extdeps.cxx.declarations import Constructor, OpDeclaration, Parameter, signature_text
from extdeps.cxx.lexer import includes, scan, significant, tokenize
from extdeps.cxx.output import GENERATED_FILE
from extdeps.cxx.source_map import line_directive
from extdeps.ops.streams import Streams, StreamUse

_BARE_INCLUDES = ("op.h", "var.h", "ops/op_register.h")
REPORTS_MISSING = "EXTDEPS_REPORTS_MISSING_HEADERS"


class Wrappers(NamedTuple):
    """What stands around an op's run."""

    stream_use: StreamUse | None = None
    """None in code that does not use CUDA."""
    is_checked: bool = False
    has_cublas_handle: bool = False

    @property
    def includes(self) -> str:
        """They go before the source, whose macros might break them."""
        uses_cuda = self.stream_use is not None
        names = {
            "extdeps/cublas_handle.h": self.has_cublas_handle,
            f"extdeps/checked/{'cuda' if uses_cuda else 'guards'}.h": self.is_checked,
        }
        return "".join(f'#include "{name}"\n' for name, is_used in names.items() if is_used)

    def around(self, statement: str) -> str:
        uses_cuda = self.stream_use is not None
        guard = "run_guarded_anywhere" if uses_cuda else "run_guarded<::extdeps::HostMemory>"
        outwards = {
            "with_cublas_handle": self.has_cublas_handle,
            guard: self.is_checked,
        }
        if self.stream_use:
            outwards[f"run_on_cuda<{_in_cxx(self.stream_use.streams)}>"] = True
        for function, is_used in outwards.items():
            statement = f"::extdeps::{function}([&] {{ {statement} }});" if is_used else statement
        return statement

    def capture_fact(self, symbol: str) -> str:
        """An exported int: 1 if a CUDA graph can hold the run, which is then not fenced."""
        is_capturable = self.stream_use is not None and self.stream_use.is_capturable
        return f'extern "C" {{ int {symbol} = {int(is_capturable)}; }}'


def _in_cxx(streams: Streams) -> str:
    return f"::extdeps::Streams::{streams.name.lower()}"


def c_string(text: str) -> str:
    escaped = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?' else f"\\{byte:03o}"
        for byte in text.encode("utf-8", "surrogateescape")
    )
    return f'"{"".join(escaped)}"'


def opens_namespace(text: str) -> bool:
    words = [token.text for token in significant(scan(text))]
    return ("namespace", "jittor", "{") in zip(words, words[1:], words[2:], strict=False)


def wrap_bare(text: str, header: str = "") -> str:
    """Gives bare text its includes and its namespace."""
    # Its own includes are read first at file scope, so that their guards empty them in place.
    lines = [f'#include "{name}"' for name in _BARE_INCLUDES]
    for name in includes(tokenize(text)):
        # g++ 12 passes in silence over a missing file that was asked about by the same name.
        respelled = f"/.{name}" if name.startswith("/") else f"./{name}"
        lines += [f"#ifdef {REPORTS_MISSING}", f'#if __has_include("{respelled}")']
        lines += [f'#include "{name}"', "#endif"]
        lines += [f'#elif __has_include("{name}")', f'#include "{name}"', "#endif"]
    lines += [f'#include "{header}"'] if header else []
    body = [text] if opens_namespace(text) else ["namespace jittor {", text, "}"]
    return "\n".join([*lines, *body, ""])


def registration(op: OpDeclaration, header: str, wrappers: Wrappers) -> str:
    namespace, _, name = op.cxx_class.rpartition("::")
    run = "nullptr" if op.specialised else "extdeps_run"
    lines = ['#include "extdeps/glue.h"']
    lines += [] if wrappers.stream_use is None else ['#include "helper_cuda.h"']
    if not op.specialised and op.name.isascii() and op.name.isidentifier():
        lines.append(wrappers.capture_fact(f"extdeps_is_capturable_{op.name}"))
    gradient = "nullptr"
    if wrappers.stream_use and wrappers.stream_use.of_gradient != Streams.CURRENT:
        gradient = f"::extdeps::fenced_gradient<{_in_cxx(wrappers.stream_use.of_gradient)}>"
    lines += [f"namespace {namespace} {{" if namespace else ""]
    for index, constructor in enumerate(op.constructors):
        glue = f"ExtdepsGlue{name}{index}"
        # One line, so that an error in a default is shown at the user's own constructor.
        members = _members(op, constructor, wrappers)
        info = [
            "sizeof(ExtdepsOpInfo)",
            *map(c_string, (op.name, signature_text(op.name, constructor), constructor.doc)),
            f"{glue}::extdeps_arguments",
            str(len(constructor.parameters)),
            str(int(constructor.multiple_outputs)),
        ]
        run_member = run if op.specialised else f"{glue}::{run}"
        lines += [
            line_directive(header, constructor.line)
            + f"namespace {{ struct {glue} : ::extdeps::ScopeOf<{name}> {{ {members} }}; "
            f"const ::extdeps::Definition {glue}Definition = "
            f"{{{{{', '.join(info)}}}, {glue}::extdeps_construct, {run_member}, {gradient}}}; "
            f"const ::extdeps::Registration {glue}Registration({glue}Definition); }}"
        ]
    return "\n".join(["", *lines, "}" if namespace else "", ""])


def _members(op: OpDeclaration, constructor: Constructor, wrappers: Wrappers) -> str:
    parameters = constructor.parameters
    table = "".join(f"{_argument_info(parameter)}, " for parameter in parameters)
    reads = " ".join(_read_argument(parameter, index) for index, parameter in enumerate(parameters))
    moved = (f"static_cast<ExtdepsType{at}&&>(extdeps_{at})" for at in range(len(parameters)))
    room = f"::extdeps::OpRoom{{alignof(::{op.cxx_class})}}"
    run = wrappers.around("static_cast<::jittor::Op*>(extdeps_op)->run();")
    return (
        f"static constexpr ExtdepsArgumentInfo extdeps_arguments[] = {{{table}{{}}}}; "
        "static ::jittor::Op* extdeps_construct(::extdeps::Arguments& extdeps_given) "
        f"{{ {reads} return ::new ({room}) ::{op.cxx_class}({', '.join(moved)}); }} "
        f"static void extdeps_run(void* extdeps_op) {{ {run} }}"
    )


def _argument_info(parameter: Parameter) -> str:
    default = "nullptr" if parameter.default is None else c_string(parameter.default)
    return (
        f"{{{c_string(parameter.name)}, {c_string(parameter.cxx_type)}, {default}, "
        f"EXTDEPS_VALUE_{parameter.kind.upper()}, {parameter.list_depth}, "
        f"{int(parameter.optional)}}}"
    )


def _read_argument(parameter: Parameter, index: int) -> str:
    kind = f"ExtdepsType{index}"
    value = f"extdeps_given.get<{kind}>({index})"
    if parameter.default is not None:
        default = (
            f"[] {{ {kind} extdeps_default = {parameter.default}; return extdeps_default; }}()"
        )
        value = f"extdeps_given.given({index}) ? {value} : {default}"
    return f"using {kind} = {parameter.cxx_type}; {kind} extdeps_{index} = {value};"


def kernel_entry(statement: str, wrappers: Wrappers) -> str:
    """The function that the runtime calls; `statement` may use `extdeps_op`."""
    body = wrappers.around(statement)
    generated = line_directive(GENERATED_FILE, 1)
    entry = f'extern "C" void extdeps_kernel(void* extdeps_op) {{ {body} }}'
    return f"\n{generated}{entry}\n{wrappers.capture_fact('extdeps_kernel_is_capturable')}\n"
