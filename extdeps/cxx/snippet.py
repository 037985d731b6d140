"""Turns inline code into a C++ function."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from extdeps.cxx.aliases import Renamer, binding
from extdeps.cxx.expander import Construct, ConstructCall, Expander
from extdeps.cxx.launches import name_streams
from extdeps.cxx.lexer import BLANK, Token
from extdeps.cxx.lifting import lift_definitions
from extdeps.cxx.output import GENERATED_FILE, render
from extdeps.cxx.source_map import SourceMap, line_directive
from extdeps.cxx.template import CONSTRUCTS, name_argument
from extdeps.errors import suggest

_INDEX = "[[maybe_unused]] ::jittor::index_t"
_SIGNATURE = (
    "static void extdeps_snippet(Var* const* extdeps_vars, const ::extdeps::SnippetData& data)"
)


class TensorType(NamedTuple):
    name: str
    dtype: str
    """A C++ type, as it is spelled inside namespace jittor."""
    rank: int


def render_snippet(
    header: str,
    body: str,
    tensors: Sequence[TensorType],
    *,
    cuda: bool,
    header_file: str,
    body_file: str,
    stream_argument: str = "",
    checked: bool = False,
) -> str:
    """C++ to follow op.h, defining `jittor::extdeps_snippet`. Its vars are `tensors`, in order."""
    header_map, body_map = SourceMap(header, header_file), SourceMap(body, body_file)
    defined = ("JIT", "JIT_cuda" if cuda else "JIT_cpu")
    names = _Names(tensors, defined, checked)
    header_tokens = names.expand_header(header_map)
    body_tokens = names.expander.expand(body_map)
    renamer = Renamer(names.bindings, {tensor.name: tensor.rank for tensor in tensors})
    header_tokens = renamer.rename(header_tokens)
    lifted, statements = lift_definitions(renamer.rename(body_tokens))

    generated = line_directive(GENERATED_FILE, 1)
    last_line = body_map.tokens[-1].line if body_map.tokens else 1
    parts = [
        generated,
        "#ifndef EXTDEPS_INPUT\n#define EXTDEPS_INPUT\n#endif",
        *(f"#ifndef {macro}\n#define {macro} 1\n#endif" for macro in defined),
        *map(_constants, tensors),
        *(map(_unknown_extents, tensors) if checked else ()),
        # The extra newlines end a last line that has a continuation.
        render(header_tokens, header_map) + "\n",
        generated + "namespace jittor {",
        render(lifted, body_map) + "\n",
        generated + _SIGNATURE + " {",
        "(void)extdeps_vars, (void)data;",
        *(_locals(tensor, position) for position, tensor in enumerate(tensors)),
        "[[maybe_unused]] cudaStream_t stream = ::extdeps::current_stream();" if cuda else "",
        "{",
        *(f"[[maybe_unused]] auto* {a} = {targets[0]};" for a, targets in names.bindings.items()),
        "{",
        render(statements, body_map) + "\n",
        # A missing brace is reported at these, so they count as the body's last line.
        line_directive(*body_map.place(last_line)) + "}}}}",
        generated,
    ]
    text = "\n".join(parts)
    return name_streams(text, stream_argument) if stream_argument else text


class _Names:
    """The tensors and their aliases, as the @ pass knows them."""

    def __init__(
        self, tensors: Sequence[TensorType], defined: Sequence[str], checked: bool
    ) -> None:
        self._checked = checked
        self.tensors = {tensor.name: tensor for tensor in tensors}
        self.bindings: dict[str, list[str]] = {}
        self._idle_aliases: set[str] | None = None
        key: dict[str, str] = {}
        for tensor in tensors:
            key |= _variables(tensor.name, tensor)
        if "out0" in self.tensors and "out" not in self.tensors:
            self.tensors["out"] = self.tensors["out0"]
            self.bindings["out"] = ["out0"]
            key |= _variables("out", self.tensors["out"])
        alias = Construct(self._alias, "@alias(name, in0)", (2,), binds=("_type", "_dim"))
        elements = {name: self._element_construct(name) for name in self.tensors}
        self.expander = Expander({**elements, **CONSTRUCTS, "alias": alias}, key, defined)
        parameters = [pair for tensor in tensors for pair in _parameters(tensor)]
        self.expander.variables |= {
            "ARGS_DEF": ", ".join(f"{cxx_type} {name}" for cxx_type, name in parameters),
            "ARGS": ", ".join(name for _, name in parameters),
            "PRECALC": " ".join(map(_strides, tensors)),
        }

    def expand_header(self, source_map: SourceMap) -> list[Token]:
        """The code and its gradients share a header, so it may alias the tensors of either."""
        self._idle_aliases = set()
        tokens = self.expander.expand(source_map)
        self._idle_aliases = None
        return tokens

    def _element_construct(self, name: str) -> Construct:
        return Construct(self._element, f"@{name}(i, ...) for an element, or {name} for the Var*")

    def _alias(self, expander: Expander, call: ConstructCall) -> None:
        alias, target = name_argument(expander, call), name_argument(expander, call, 1)
        if target not in self.tensors:
            elsewhere = r"out\d+" if "dout" in self.tensors else r"dout|pout\d*"
            idle = self._idle_aliases
            if idle is not None and (target in idle or re.fullmatch(elsewhere, target)):
                idle.add(alias)
                return
            what = f"@alias({alias}, {target}): there is no tensor '{target}'"
            hint = suggest(target, self.tensors) if self.tensors else "This code has no tensors."
            raise expander.source_map.error(call.line, what, hint)
        tensor = self.tensors[target]
        if alias == tensor.name:
            return
        if alias in expander.constructs and alias not in self.bindings:
            what = f"@alias({alias}, {target}): the name '{alias}' is taken"
            raise expander.source_map.error(call.line, what, "Choose another name.")
        self.tensors[alias] = tensor
        self.bindings.setdefault(alias, []).append(tensor.name)
        expander.constructs[alias] = self._element_construct(alias)
        expander.variables |= _variables(alias, tensor)
        expander.emit_own_lines(binding(alias, tensor.name, call.line), call.line)

    def _element(self, expander: Expander, call: ConstructCall) -> None:
        name, _, rank = self.tensors[call.name]
        indices = [index for index in call.arguments if not index.is_blank()]
        if len(indices) < len(call.arguments) > 1:
            what = f"@{call.name}(...) has an empty index"
            raise expander.source_map.error(call.line, what, "Remove the spare comma.")
        if len(indices) != rank and (rank, len(indices)) != (0, 1):
            given = "1 index" if len(indices) == 1 else f"{len(indices)} indices"
            what = f"@{call.name}(...) has {given}, but {name} has rank {rank}"
            hint = f"Give one index for each dimension, or use {call.name}_p[i] for a flat index."
            raise expander.source_map.error(call.line, what, hint)
        if self._checked:
            _checked_element(expander, call, self.tensors[call.name])
            return
        expander.emit(f"{name}_p[(" if indices else f"{name}_p[(0", call.line)
        for axis, index in enumerate(call.arguments):
            expander.run(index, call.line)
            if axis < rank - 1:
                expander.emit(f")*{name}_stride{axis}+(", index.source.tokens[index.end].line)
        last = call.arguments[-1]
        expander.emit(")]", last.source.tokens[last.end].line)


def _checked_element(expander: Expander, call: ConstructCall, tensor: TensorType) -> None:
    name, _, rank = tensor
    function = "element_or_address" if _follows_ampersand(call) else "element"
    expander.emit(f'extdeps::{function}({name}_p, "{name}", __FILE__, __LINE__', call.line)
    for axis, index in enumerate(call.arguments):
        expander.emit(", extdeps::Axis((0" if index.is_blank() else ", extdeps::Axis((", call.line)
        expander.run(index, call.line)
        extent = f"{name}_shape{axis}" if rank else "1"
        stride = f"{name}_stride{axis}" if axis < rank - 1 else "1"
        ending = ")" * (axis == len(call.arguments) - 1)
        expander.emit(f"), {extent}, {stride}){ending}", index.source.tokens[index.end].line)


def _follows_ampersand(call: ConstructCall) -> bool:
    """As in `&@in0(i)` and `&(@in0(i))`."""
    tokens, start, end = (
        call.arguments[0].source.tokens,
        call.arguments[0].start,
        call.arguments[-1].end,
    )
    backwards = (tokens[at].text for at in reversed(range(start)) if tokens[at].kind not in BLANK)
    after = (tokens[at].text for at in range(end + 1, len(tokens)) if tokens[at].kind not in BLANK)
    for text in islice(backwards, 3, None):  # past the parenthesis, the name and the @
        if text != "(" or next(after, "") != ")":
            return text == "&"
    return False


def _unknown_extents(tensor: TensorType) -> str:
    """Any local hides these. Without them, a function that lacks the extents would not compile."""
    names = (f"{tensor.name}_shape{axis}" for axis in range(tensor.rank))
    return " ".join(
        f"[[maybe_unused]] constexpr ::extdeps::UnknownExtent {name};" for name in names
    )


def _variables(name: str, tensor: TensorType) -> dict[str, str]:
    return {f"{name}_type": tensor.dtype, f"{name}_dim": str(tensor.rank)}


def _constants(tensor: TensorType) -> str:
    name, dtype, rank = tensor
    return (
        f"namespace jittor {{ using {name}_type = {dtype}; "
        f"[[maybe_unused]] constexpr int {name}_dim = {rank}; }}\n"
        f"using jittor::{name}_type; using jittor::{name}_dim;"
    )


def _parameters(tensor: TensorType) -> list[tuple[str, str]]:
    """The types and names of what a kernel is given for a tensor."""
    shape = [(_INDEX, f"{tensor.name}_shape{axis}") for axis in range(tensor.rank)]
    qualifier = "" if tensor.name.startswith("out") else "EXTDEPS_INPUT "
    return [(f"[[maybe_unused]] {qualifier}{tensor.name}_type*", f"{tensor.name}_p"), *shape]


def _strides(tensor: TensorType) -> str:
    name, _, rank = tensor
    declarations = []
    stride = "1"
    for axis in reversed(range(rank)):
        declarations.append(f"{_INDEX} {name}_stride{axis} = {stride};")
        stride = f"{name}_stride{axis} * {name}_shape{axis}"
    return " ".join(declarations)


def _locals(tensor: TensorType, position: int) -> str:
    name, _, rank = tensor
    values = [f"{name}->ptr<{name}_type>()", *(f"{name}->shape[{axis}]" for axis in range(rank))]
    declarations = [
        f"{cxx_type} {local} = {value};"
        for (cxx_type, local), value in zip(_parameters(tensor), values, strict=True)
    ]
    return "\n".join([f"Var* {name} = extdeps_vars[{position}];", *declarations, _strides(tensor)])
