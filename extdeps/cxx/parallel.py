"""`@python.jittor.auto_parallel`: one call runs a function for each combination of indices."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from extdeps.cxx.lexer import (
    Token,
    code_positions,
    directive_name,
    logical_lines,
    pair_brackets,
    split_list,
)
from extdeps.cxx.output import tokens_at
from extdeps.cxx.source_map import SourceMap

NAME = "python.jittor.auto_parallel"
USAGE = f"@{NAME}(n[, block_num=N]) void f(int extent, int index, ...) {{ ... }}"
DEFAULT_THREADS, MAX_THREADS = 256, 1024

_MARK = re.compile(r"extdeps_auto_parallel_(\d+)_(\d+)")
_SPECIFIERS = frozenset({"static", "inline", "constexpr", "extern"})
_TYPE_WORDS = frozenset({"int", "long", "short", "unsigned", "char", "class", "typename"})
# So that each definition begins with an underscore, and is lifted out of inline code.
_HOST = "__attribute__((unused)) static"


def mark(rank: int, threads: int) -> str:
    """Stands for the construct until the function after it has been expanded."""
    return f" extdeps_auto_parallel_{rank}_{threads} "


class _Function(NamedTuple):
    template: str
    name: str
    parameters: list[str]
    arguments: list[str]
    template_arguments: str


def parallelise(tokens: list[Token], source_map: SourceMap, cuda: bool) -> list[Token]:
    """Replaces each mark, and the head of the function after it."""
    positions = code_positions(tokens)
    code = [tokens[position] for position in positions]
    partners = pair_brackets(code)
    result: list[Token] = []
    done = 0
    for mark_at, token in enumerate(code):
        if not (marked := _MARK.fullmatch(token.text)):
            continue
        rank, threads = int(marked[1]), int(marked[2])
        start = _start_of_head(code, mark_at, partners)
        found = _read_function(code, start, partners)
        if not found or positions[start] < done or len(found[0].parameters) < 2 * rank:
            what = f"@{NAME}({rank}) needs a void function with at least {2 * rank} parameters"
            raise source_map.error(token.line, what, f"Write {USAGE}.")
        function, opening = found
        end = partners[_start_of_body(code, partners[opening])]
        body = f"{'__device__ static' if cuda else _HOST} inline void {function.name}_extdeps_body"
        result += tokens[done : positions[start]]
        # Conditionals may stand among the specifiers, which we leave out.
        for line in logical_lines(tokens[positions[start] : positions[opening]]):
            if directive_name(line) is not None:
                result += tokens_at("\n", line[0].line) + line
        result += tokens_at(f"{function.template} {body}", code[opening].line)
        result += tokens[positions[opening] : positions[end] + 1]
        callers = _launch(function, rank, threads) if cuda else _loops(function, rank)
        result += tokens_at(callers, code[opening].line)
        done = positions[end] + 1
    return result + tokens[done:]


def _start_of_head(code: list[Token], start: int, partners: dict[int, int]) -> int:
    """Specifiers, attributes and template parameters may also stand before the construct."""
    openers = {closing: opening for opening, closing in partners.items()}
    while start > 0:
        before = start - 1
        text = code[before].text
        if text == ")":
            before = openers.get(before, start) - 1
        elif text.startswith(">"):
            while before > 0 and code[before].text not in ("template", ";", "}"):
                before -= 1
        elif text == "]":
            before = openers.get(before, before)
        text = code[before].text
        if before < 0 or not (text in (*_SPECIFIERS, "template", "[") or text.startswith("_")):
            break
        start = before
    return start


def _start_of_body(code: list[Token], closing: int) -> int:
    return closing + 1 + ([token.text for token in code[closing + 1 : closing + 2]] == ["noexcept"])


def _returns_void(head: list[str]) -> bool:
    last_type = takewhile(lambda text: text not in ("*", "&") and ">" not in text, reversed(head))
    return "void" in last_type


def _read_function(
    code: list[Token], start: int, partners: dict[int, int]
) -> tuple[_Function, int] | None:
    """The definition at `start`, and the index of the parenthesis that opens its parameters."""
    head: list[int] = []  # what stands outside brackets
    position = start
    while position < len(code) and code[position].text not in ("{", ";"):
        if code[position].text != "noexcept":
            head.append(position)
        position = partners.get(position, position) + 1
    texts = [code[at].text for at in head]
    if position not in partners or texts[-1:] != ["("] or not _returns_void(texts):
        return None
    opening, closing = head[-1], partners[head[-1]]
    template = template_arguments = ""
    if "template" in texts:
        last = max((at for at in head if ">" in code[at].text), default=start)
        listed = [
            *code[head[texts.index("template")] + 2 : last],
            *tokens_at(code[last].text[1:], 0),
        ]
        declared, names = _named(listed, "ExtdepsUnnamed")
        template, template_arguments = f"template <{', '.join(declared)}>", f"<{', '.join(names)}>"
    parameters, arguments = _named(code[opening + 1 : closing], "extdeps_unnamed")
    name = code[opening - 1].text
    return _Function(template, name, parameters, arguments, template_arguments), opening


def _named(tokens: Sequence[Token], stem: str) -> tuple[list[str], list[str]]:
    """The declarations in a list, each with a name, and how to pass each on."""
    declared, passed = [], []
    for index, parameter in enumerate(split_list(tokens, declarations=True) if tokens else ()):
        texts = [token.text for token in parameter]
        end = texts.index("=") if "=" in texts else len(texts)
        while end and texts[end - 1] == "]" and "[" in texts[:end]:
            end = max(at for at in range(end) if texts[at] == "[")
        is_named = end > 1 + (texts[:1] == ["const"]) and parameter[end - 1].kind == "word"
        if not is_named or texts[end - 1] in _TYPE_WORDS or texts[end - 2] == "::":
            texts.insert(end, f"{stem}{index}")
            end += 1
        declared.append(" ".join(texts))
        passed.append(texts[end - 1] + "..." * ("..." in texts))
    return declared, passed


def _define(function: _Function, specifiers: str, suffix: str, body: str) -> str:
    head = f"{function.template} {specifiers} {function.name}{suffix}"
    return f" {head}({', '.join(function.parameters)}) {{ {body} }}"


def _call_body(function: _Function, rank: int) -> str:
    arguments = list(function.arguments)
    arguments[1 : 2 * rank : 2] = [f"extdeps_index{axis}" for axis in range(rank)]
    return f"{function.name}_extdeps_body{function.template_arguments}({', '.join(arguments)});"


def _extents(function: _Function, rank: int) -> list[str]:
    return [f"static_cast<long long>({name})" for name in function.arguments[: 2 * rank : 2]]


def _loops(function: _Function, rank: int) -> str:
    ignored = "".join(f"(void){index}; " for index in function.arguments[1 : 2 * rank : 2])
    loops = "".join(
        f"for (long long extdeps_index{axis} = 0; extdeps_index{axis} < {extent}; "
        f"extdeps_index{axis}++) "
        for axis, extent in enumerate(_extents(function, rank))
    )
    return _define(function, f"{_HOST} void", "", ignored + loops + _call_body(function, rank))


def _launch(function: _Function, rank: int, threads: int) -> str:
    """Neighbouring threads take neighbouring values of the last index."""
    extents = _extents(function, rank)
    count = " * ".join(extents)
    indices = "".join(
        f"long long extdeps_index{axis} = extdeps_at"
        + "".join(f" / {inner}" for inner in extents[axis + 1 :])
        + (f" % {extent}; " if axis else "; ")
        for axis, extent in enumerate(extents)
    )
    kernel = (
        f"for (long long extdeps_at = blockIdx.x * {threads}LL + threadIdx.x; "
        f"extdeps_at < {count}; extdeps_at += gridDim.x * {threads}LL) "
        f"{{ {indices}{_call_body(function, rank)} }}"
    )
    launch = (
        f"if ({' || '.join(f'{extent} <= 0' for extent in extents)}) return; "
        f"long long extdeps_blocks = ({count} - 1) / {threads} + 1; "
        "if (extdeps_blocks > 0x7fffffff) extdeps_blocks = 0x7fffffff; "
        f"{function.name}_extdeps_kernel{function.template_arguments}"
        f"<<<unsigned(extdeps_blocks), {threads}>>>({', '.join(function.arguments)});"
    )
    specifiers = f"__global__ static void __launch_bounds__({threads})"
    return _define(function, specifiers, "_extdeps_kernel", kernel) + _define(
        function, f"{_HOST} void", "", launch
    )
