"""Parts the definitions at the start of inline code from the statements that follow them."""

from extdeps.cxx.conditionals import OPENS_BRANCH, OPENS_GROUP
from extdeps.cxx.lexer import Token, code_positions, directive_name, logical_lines, pair_brackets
from extdeps.cxx.output import tokens_at

_SPECIFIERS = frozenset({"static", "inline", "constexpr", "extern", '"C"'})
_FILE_SCOPE_ONLY = frozenset(
    {"__global__", "__device__", "__host__", "__constant__", "__managed__", "__inline_static__"}
)
_STATEMENTS = frozenset({"for", "while", "do", "if", "switch"})
_ATTRIBUTES = frozenset({"__attribute__", "alignas", "__align__", "_Pragma"})


def lift_definitions(body: list[Token]) -> tuple[list[Token], list[Token]]:
    """The leading definitions, with the directives among them, and the rest."""
    positions = code_positions(body)
    code = [body[position] for position in positions]
    partners = pair_brackets(code)
    index = cut = 0
    while index < len(code):
        if code[index].text == ";":
            index += 1
        elif (last := _end_of_definition(code, index, partners)) is not None:
            index = last + 1 + (last + 1 < len(code) and code[last + 1].text == ";")
            cut = positions[index - 1] + 1
        else:
            break
    return _balance(body[:cut], body[cut:]) if cut else ([], body)


def _end_of_definition(code: list[Token], start: int, partners: dict[int, int]) -> int | None:
    """The last token of a definition to lift. `_mm_pause();` and `__m256 v;` are not such."""
    while start < len(code) - 1 and code[start].text in _SPECIFIERS:
        start += 1
    is_template = code[start].text == "template"
    if not is_template and not code[start].text.startswith("_"):
        return None
    index = _after_template_parameters(code, start, partners) if is_template else start
    must_lift, is_function, is_initialised = is_template, False, False
    while index < len(code):
        text = code[index].text
        if text in _STATEMENTS:
            return None
        if text == ";":
            return index if must_lift else None
        if text == "{" and is_function and not is_initialised:
            return partners.get(index)
        if text == "=":
            is_initialised |= code[index - 1].text != "operator"
        elif text == "(":
            is_function |= index > start + 1 and code[index - 1].text not in _ATTRIBUTES
        must_lift |= text in _FILE_SCOPE_ONLY and not is_initialised
        if text == "{" and not must_lift:
            return None
        index = partners.get(index, index) + 1
    return None


def _after_template_parameters(code: list[Token], index: int, partners: dict[int, int]) -> int:
    depth = 0
    while index < len(code):
        text = code[index].text
        index = partners.get(index, index) + 1
        if text == "<":
            depth += 1
        elif text in (">", ">>", ">>>") and (depth := depth - len(text)) <= 0:
            break
    return index


def _balance(lifted: list[Token], rest: list[Token]) -> tuple[list[Token], list[Token]]:
    """Closes the conditionals that are open at the cut, and opens them again after it."""
    open_groups: list[list[Token]] = []
    for line in logical_lines(lifted):
        name = directive_name(line)
        if name in OPENS_GROUP:
            open_groups.append(line)
        elif name in OPENS_BRANCH and open_groups:
            open_groups[-1] += line
        elif name == "endif" and open_groups:
            open_groups.pop()
    closers = tokens_at("\n" + "#endif\n" * len(open_groups), lifted[-1].line)
    return lifted + closers, [token for group in open_groups for token in group] + rest
