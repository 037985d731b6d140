"""Sizes and ages as people write them."""

import re

_NUMBER = r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})"
_SECONDS = {
    "s sec secs second seconds": 1,
    "min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86400,
    "w wk wks week weeks": 7 * 86400,
    "mo month months": 30 * 86400,
    "y yr yrs year years": 365 * 86400,
}
_UNITS = {name: seconds for names, seconds in _SECONDS.items() for name in names.split()}


def parse_size(text: str) -> int:
    match = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgtp])(i?))?(?:b|bytes?)?", text.strip().lower())
    if not match:
        raise ValueError(f"'{text}' is not a size; write one as 500MB, 2GB or 1.5GiB")
    number, prefix, binary = match.groups()
    factor: int = (1024 if binary else 1000) ** " kmgtp".index(prefix or " ")
    return round(float(number) * factor)


def parse_age(text: str) -> float:
    """In seconds."""
    words = text.strip().lower()
    part = rf"{_NUMBER}\s*([a-z]+)\s*"
    parts = re.findall(part, words) if re.fullmatch(f"(?:{part})+", words) else []
    if any(unit == "m" for _, unit in parts):
        raise ValueError(f"'{text}' may be minutes or months; write 'min' or 'mo'")
    if words != "0" and not (parts and all(unit in _UNITS for _, unit in parts)):
        raise ValueError(f"'{text}' is not an age; write one as 12h, 30d or '2 weeks'")
    return sum(float(number) * _UNITS[unit] for number, unit in parts)
