"""Letting the compiler prove that inline code only reads its inputs.

The code is first compiled with const pointers to them. If that succeeds, the kernel is marked, and
no call of it has to compare its inputs before and after. That kernel is the one that runs, so only
code that uses the inputs' elements as plain values is tried.
"""

import re
from collections.abc import Sequence

from extdeps.ops.snapshot import header_paths
from extdeps.ops.targets import Snippet

_LOOPHOLE = re.compile(
    # What could get around a const, or bring in code that does.
    r'\b(ptr|mem_ptr|const_cast|u?intptr_t|(__)?asm\w*|union)\b|include\s*("|</)'
    # A pointer or a reference, which could be cast, or choose another overload when it is const.
    r"|\b(?!out\d*_p\b)\w*_p\b(?!\s*\[)|(?<!&)&(?!&)|\bauto\s*&&"
    r"|\b(template|decltype|_*typeof_*|(__builtin_)?addressof|ref|tie)\b"
)
_SILENCING = ("-w", "-fpermissive")


def const_input_flags(snippet: Snippet, flags: Sequence[str]) -> list[str]:
    """The flags for that attempt; or none, where its success would prove nothing."""
    is_provable = not (
        _LOOPHOLE.search("\n".join([snippet.header, snippet.body, *flags]))
        or header_paths(snippet.flags)
        or any(flag in _SILENCING for flag in flags)
    )
    return ["-DEXTDEPS_CONST_INPUTS"] if is_provable else []
