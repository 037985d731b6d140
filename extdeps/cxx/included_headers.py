"""The headers that op sources include from their own folders."""

import os
from collections.abc import Mapping

from extdeps.cxx.lexer import includes, tokenize
from extdeps.cxx.sources import OpSources, read_text_file


def included_headers(texts: Mapping[str, str], sources: OpSources) -> dict[str, str]:
    """The ops' headers, and all that these and `texts` include. Both are by path."""
    found = {header.path: header.text for header in sources.op_headers}
    pending = [*texts.items(), *found.items()]
    while pending:
        including, text = pending.pop()
        beside = [os.path.dirname(including)] if os.path.isabs(including) else []
        for name in includes(tokenize(text)):
            for folder in dict.fromkeys([*beside, *sources.folders]):
                path = os.path.realpath(f"{folder}/{name}")
                if path not in found and os.path.isfile(path) and os.access(path, os.R_OK):
                    found[path] = read_text_file(path)
                    pending.append((path, found[path]))
    return found
