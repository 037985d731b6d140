"""Brackets and comma-separated lists in runs of tokens."""

from collections.abc import Sequence

from extdeps.ops.lexer import Token

CLOSER_OF = {"(": ")", "[": "]", "{": "}"}


def pair_brackets(tokens: Sequence[Token], openers: str = "([{") -> dict[int, int]:
    """The index of each opening bracket's partner. Brackets without one are left out."""
    partners: dict[int, int] = {}
    waiting: dict[str, list[int]] = {opener: [] for opener in openers}
    waiting_for = {CLOSER_OF[opener]: stack for opener, stack in waiting.items()}
    for index, token in enumerate(tokens):
        if token.text in waiting:
            waiting[token.text].append(index)
        elif stack := waiting_for.get(token.text):
            partners[stack.pop()] = index
    return partners


def split_list(tokens: Sequence[Token], *, declarations: bool) -> list[list[Token]]:
    """Splits significant tokens at the commas outside brackets and template arguments.

    Only a compiler knows whether `a < b, c > d` names a template. We take it for one unless an `=`
    or `?` comes between, or, in a list of expressions, an operand follows.
    """
    partners = pair_brackets(tokens)
    commas: list[int] = []
    commas_before_angle: list[int] = []
    index = 0
    while index < len(tokens):
        text = tokens[index].text
        if text == ",":
            commas.append(index)
        elif text == "<" and index and tokens[index - 1].kind == "word":
            commas_before_angle.append(len(commas))
        elif text in ("=", "?"):
            commas_before_angle.clear()
        elif text in (">", ">>", ">>>"):
            operand_follows = index + 1 < len(tokens) and tokens[index + 1].kind != "punct"
            if declarations or not operand_follows:
                for _ in range(min(len(text), len(commas_before_angle))):
                    del commas[commas_before_angle.pop() :]
        index = partners.get(index, index) + 1
    bounds = zip([-1, *commas], [*commas, len(tokens)], strict=True)
    return [list(tokens[start + 1 : end]) for start, end in bounds]
