"""Reads the parameter list of an op's constructor."""

import re
from collections.abc import Sequence
from itertools import pairwise

from extdeps.cxx.declarations import Parameter, ParameterKind
from extdeps.cxx.lexer import Token, excerpt, pair_brackets, scan, split_list, unsplice
from extdeps.cxx.source_map import SourceMap

_MAX_TYPE_TOKENS = 100
_KIND_OF: dict[str, ParameterKind] = {
    "Var*": "tensor",
    "bool": "bool",
    "float": "float",
    "double": "float",
    "float32": "float",
    "float64": "float",
    "string": "string",
    "NanoVector": "shape",
    "NanoString": "word",
}
_INTEGER = re.compile(
    r"(?:(?:unsigned|signed|char|short|int|long)(?: |$))+"
    r"|u?int(?:8|16|32|64)(?:_t)?|u?int(?:_fast|_least)(?:8|16|32|64)_t|u?int(?:ptr|max)_t"
    r"|uint|ulong|ushort|s?size_t|ptrdiff_t|index_t"
)
_NAMESPACE = re.compile(r"(?<![\w:])(?:(?:::)?(?:std|jittor)::|::)")
_CONST = re.compile(r"\bconst\b ?| const\b")
_C_STRING = re.compile(r"\bconst char\*|\bchar const\*")
_SUPPORTED = (
    "A constructor takes Var*, integers, bool, float, double, string, NanoVector, NanoString, "
    "vectors of these, and optionals of all those."
)


def parse_parameters(
    tokens: Sequence[Token], owner: str, source_map: SourceMap
) -> tuple[Parameter, ...]:
    """The parameters in `tokens`, the significant tokens between a constructor's parentheses."""
    if not tokens or (len(tokens) == 1 and tokens[0].text == "void"):
        return ()
    parameters: dict[str, Parameter] = {}
    for position, item in enumerate(split_list(tokens, declarations=True), 1):
        line = (item or tokens)[0].line
        try:
            parameter = _parse_parameter(item, position)
        except _Refusal as refusal:
            what, hint = refusal.args
            raise source_map.error(line, f"{owner}: {what}", hint) from None
        if parameter.name in parameters:
            what = f"{owner}: two parameters are named '{parameter.name}'"
            raise source_map.error(line, what, "Rename one of them.")
        parameters[parameter.name] = parameter
    return tuple(parameters.values())


def spell(tokens: Sequence[Token]) -> str:
    """Significant tokens on one line, spaced the same however they were written."""
    parts = [unsplice(token.text) for token in tokens[:1]]
    for left, right in pairwise(tokens):
        parts.append((" " if _needs_space(left, right) else "") + unsplice(right.text))
    return "".join(parts)


class _Refusal(Exception):
    """What is wrong with a parameter, and a hint."""


def _needs_space(left: Token, right: Token) -> bool:
    if left.text == "," or "punct" not in (left.kind, right.kind):
        return True
    if not (left.text + right.text).strip(">"):
        return False
    return next(scan(left.text + right.text)).text != left.text


def _parse_parameter(tokens: list[Token], position: int) -> Parameter:
    tokens = _without_attributes(tokens)
    equals = next((i for i, token in enumerate(tokens) if token.text == "="), len(tokens))
    declarator = tokens[:equals]
    if len(declarator) > _MAX_TYPE_TOKENS:
        raise _Refusal(f"the type of parameter {position} is nested too deeply", _SUPPORTED)
    written = excerpt(spell(declarator))
    words = [token for token in declarator if token.kind == "word"]
    named = len(words) > 1 and declarator[-1].kind == "word" and declarator[-2].text != "::"
    if not named and any(token.text in ("(", "[", "...") for token in declarator):
        raise _Refusal(f"parameter {written} has an unsupported type", _SUPPORTED)
    if not named or _classify(_value_type(declarator)):
        raise _Refusal(
            f"parameter {position} ({written}) has no name",
            "Name it in the header: the name is its keyword in Python.",
        )
    name, cxx_type = declarator[-1].text, _value_type(declarator[:-1])
    classified = _classify(cxx_type)
    if not classified:
        what = f"parameter '{name}' has the unsupported type {excerpt(cxx_type)}"
        raise _Refusal(what, _SUPPORTED)
    default = spell(tokens[equals + 1 :]) if equals < len(tokens) else None
    if default == "":
        raise _Refusal(f"parameter '{name}' has nothing after its '='", "Give it a default.")
    if default and "\n" in default:
        raise _Refusal(
            f"the default of '{name}' is a raw string of several lines",
            r"Write it as a plain string, with \n.",
        )
    return Parameter(name, cxx_type, *classified, default)


def _without_attributes(tokens: list[Token]) -> list[Token]:
    partners = pair_brackets(tokens)
    kept = []
    index = 0
    while index < len(tokens):
        opening = [token.text for token in tokens[index : index + 2]]
        if opening == ["[", "["] and index in partners:
            index = partners[index]
        elif opening == ["__attribute__", "("] and index + 1 in partners:
            index = partners[index + 1]
        elif opening[0] not in ("__restrict__", "__restrict"):
            kept.append(tokens[index])
        index += 1
    return kept


def _value_type(tokens: list[Token]) -> str:
    """The type less its reference and top-level const. The const of `const char*` stays."""
    if tokens and tokens[-1].text in ("&", "&&"):
        tokens = tokens[:-1]
    if tokens and tokens[-1].text == "const":
        tokens = tokens[:-1]
    if tokens and tokens[-1].text != "*":
        first_angle = next((i for i, token in enumerate(tokens) if token.text == "<"), len(tokens))
        outer = [token for token in tokens[:first_angle] if token.text != "const"]
        tokens = outer + tokens[first_angle:]
    return spell(tokens)


def _classify(cxx_type: str) -> tuple[ParameterKind, int, bool] | None:
    """The kind, the number of vectors around it, and whether the whole is an optional."""
    inner = _NAMESPACE.sub("", _CONST.sub("", _C_STRING.sub("string", cxx_type)))
    optional = inner.startswith("optional<") and inner.endswith(">")
    if optional:
        inner = inner.removeprefix("optional<")[:-1]
    list_depth = 0
    while inner.startswith("vector<") and inner.endswith(">"):
        inner = inner.removeprefix("vector<")[:-1]
        list_depth += 1
    kind = "int" if _INTEGER.fullmatch(inner) else _KIND_OF.get(inner)
    return (kind, list_depth, optional) if kind else None
