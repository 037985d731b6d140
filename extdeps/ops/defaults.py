"""C++ default arguments, as Python would write them."""

import re

from extdeps.ops.declarations import Constructor

_NAMES = {"true": "True", "false": "False", "nullptr": "None", "NULL": "None", "nullopt": "None"}


def python_default(default: str) -> str:
    """An expression that has no plain counterpart is left as it is."""
    text = default.strip().removeprefix("std::").removeprefix("jittor::")
    if text in _NAMES:
        return _NAMES[text]
    if re.fullmatch(r"ns_\w+", text):
        return f'"{text[3:]}"'
    if number := re.fullmatch(r"(-?\s*[\d.]+(?:e[-+]?\d+)?)[fFuUlL]*", text):
        return number[1].replace(" ", "")
    if items := re.fullmatch(r"(?:NanoVector|vector\s*<.*>)?\s*(?:\{([^{}]*)\}|\(\s*\))", text):
        parts = [python_default(part) for part in (items[1] or "").split(",") if part.strip()]
        return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    return text


def signature_text(name: str, constructor: Constructor) -> str:
    parts = (
        one.name if one.default is None else f"{one.name}={python_default(one.default)}"
        for one in constructor.parameters
    )
    return f"{name}({', '.join(parts)})"
