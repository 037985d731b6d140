"""What a header's macros stand for: other names, other calls, or values."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from extdeps.bindings.declarations import Declarations
from extdeps.bindings.preprocessed import TOKEN, Macro, Preprocessed
from extdeps.bindings.prototypes import argument_names
from extdeps.bindings.questions import Questions, reaching

_CALL = re.compile(r"\(*\w+\)?\([\w(),]*\)")
_EXPANSION = re.compile(r"extdeps_begin_(\w+)(.*?)extdeps_end", re.DOTALL)
_DIRECTIVE = re.compile(r"^\s*#.*", re.MULTILINE)
_OF_INTEGERS = re.compile(r"(\d{1,18}|0[xX][\da-fA-F]{1,16})[uUlL]*|[-+*/%|&^~<>]+")
_TYPE_WORD = re.compile(
    r"bool|void|char|short|int|long|float|double|signed|unsigned|const|volatile|struct|union|enum"
    r"|_(Bool|Complex|Float\d+)|__u?int128(_t)?"
)
_KEYWORD = re.compile(
    r"sizeof|typeof|alignof|true|false|nullptr|default|_(Alignof|Generic)"
    r"|__(builtin_\w+|(extension|typeof|alignof|real|imag)(__)?)"
)
_NOT_A_VALUE = {"kind": "refused", "why": "it is a macro that is not a value"}
_TAKES_ARGUMENTS = {"kind": "refused", "why": "it is a macro that takes arguments"}


def add_macros(found: Declarations, source: Preprocessed, preprocess: Callable[[str], str]) -> None:
    """Asks about each function as its macro would call it, and then names the macros.

    `preprocess` gives the preprocessor's output for a text that follows the headers.
    """
    expansions = _expansions(source.macros, found, preprocess)
    forwarded = {}
    for name, macro in source.macros.items():
        if macro.parameters is not None and name in expansions:
            forwarded[name] = _forwarded_to(expansions[name], macro.parameters, found)
    for name in found.prototypes:
        if name not in forwarded or forwarded[name]:
            found.ask_about_function(name)
        else:
            _ask_through_macro(found, name, source.macros[name].parameters or [], expansions[name])
    found.names |= {name: found.names[target] for name, target in forwarded.items() if target}
    declared = dict(found.names)
    foreign = (declaration.words for declaration in source.declarations if not declaration.is_own)
    words = set(declared).union(*foreign)
    for name, macro in source.macros.items():
        tokens = expansions.get(name, [])
        bare = [token for token in tokens if token not in ("(", ")")]
        # In brackets, a function's name is out of the reach of a macro that has the same.
        is_name = len(bare) == 1 and tokens[len(tokens) // 2] == bare[0]
        if macro.parameters is not None:
            found.names.setdefault(name, _TAKES_ARGUMENTS)
        elif is_name and bare[0] in declared and (tokens == bare or bare[0] not in forwarded):
            found.names[name] = declared[bare[0]]
        elif not _may_be_a_value(tokens, words):
            found.names.setdefault(name, _NOT_A_VALUE)
        elif all(_OF_INTEGERS.fullmatch(token) for token in bare):  # most are, and this is quicker
            found.names[name] = {
                "kind": "number",
                "number": found.questions.number(" ".join(tokens)),
            }
        else:
            found.names[name] = found.ask_for_value(tokens)


def _ask_through_macro(
    found: Declarations, name: str, parameters: Sequence[str], expansion: Sequence[str]
) -> None:
    """For a function that has a macro of its own name.

    Where no stub can call the macro with the function's arguments, the function is bound as it is
    declared if the macro only checks them, or adds some such as `__FILE__`.
    """
    _, _, declared, is_variadic = found.prototypes[name].kind
    _, is_called, call = _without_brackets(expansion).rpartition(f" {name} ")
    arguments = re.split(r"[,;]|\)\s*$", call.lstrip(" )").removeprefix("("))
    changes_one = any(
        "extdeps_a" in text and not text.strip(" )").isidentifier() for text in arguments
    )
    passes_on = bool(is_called) and not changes_one
    if not is_variadic and (_is_variadic(parameters) or len(parameters) == len(declared)):
        found.ask_about_function(
            name, expansion, or_directly=passes_on and _is_variadic(parameters)
        )
    else:
        found.ask_about_function(name)
        if not passes_on:
            found.names[name] = _TAKES_ARGUMENTS


def _without_brackets(tokens: Sequence[str]) -> str:
    """The text, without the brackets that a macro puts around each of its arguments."""
    return re.sub(r"(?<=[(,] )\( (extdeps_a\d+) \)", r"\1", f" {' '.join(tokens)} ")


def _expansions(
    macros: Mapping[str, Macro], found: Declarations, preprocess: Callable[[str], str]
) -> dict[str, list[str]]:
    bodies = {name: macro.body for name, macro in macros.items()}
    # One that leaves a bracket open would swallow those that follow it.
    open_ended = [name for name, body in bodies.items() if body.count("(") != body.count(")")]
    left_out, questions = reaching(open_ended, bodies), Questions()
    for name, (parameters, body) in macros.items():
        if name in left_out:
            continue
        if parameters is None:
            questions.ask(f"extdeps_begin_{name} {name} extdeps_end")
        elif name in found.prototypes or _CALL.fullmatch("".join(body)):
            count = len(parameters)
            if _is_variadic(parameters) and name in found.prototypes:
                _, _, declared, is_variadic = found.prototypes[name].kind
                count = max(count - 1, len(declared) + is_variadic)
            call = f"{name}({', '.join(argument_names(count))})"
            questions.ask(f"extdeps_begin_{name} {call} extdeps_end")
    output = questions.put(preprocess, {})
    output = _DIRECTIVE.sub("", output[output.find("extdeps_begin_") :])
    return {name: TOKEN.findall(text) for name, text in _EXPANSION.findall(output)}


def _is_variadic(parameters: Sequence[str]) -> bool:
    return "".join(parameters).endswith("...")


def _forwarded_to(tokens: Sequence[str], parameters: Sequence[str], found: Declarations) -> str:
    """The function that a macro calls with just its own arguments, if that is all that it does."""
    text = _without_brackets(tokens).replace(" ", "")
    call = re.fullmatch(r"\(*(\w+)\)?\(([\w,]*)\)+", text)
    if not (call and call[1] in found.prototypes):
        return ""
    _, _, declared, is_variadic = found.prototypes[call[1]].kind
    passed = re.findall(r"\w+", call[2])
    takes_all = _is_variadic(parameters) or len(passed) == len(parameters)
    gives_all = _is_variadic(parameters) or is_variadic or len(passed) == len(declared)
    is_in_order = passed == argument_names(len(passed))
    return call[1] if takes_all and gives_all and is_in_order else ""


def _may_be_a_value(tokens: Sequence[str], words: set[str]) -> bool:
    """False for a list, a statement, a type, and what uses a name that is not among `words`.

    For each unknown name, gcc would look among all names for one like it.
    """
    depth, has_offsetof = 0, "__builtin_offsetof" in tokens
    for before, token in pairwise(["", *tokens]):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if depth < 0 or token in ("{", "}", ";") or (token == "," and depth == 0):
            return False
        if _TYPE_WORD.fullmatch(token):
            if depth == 0:
                return False
        elif token.isidentifier() and not (token in words or _KEYWORD.fullmatch(token)):
            is_member = before.endswith((".", "->")) or (before == "," and has_offsetof)
            if not (is_member or before in ("struct", "union", "enum")):
                return False
    return bool(tokens) and depth == 0
