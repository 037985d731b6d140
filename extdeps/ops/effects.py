"""Telling from compiled code whether it may keep state. native/effects.cc reads the answer.

Code keeps none if it has no variable that outlasts a call, and calls only functions that are known
to keep none. The compiler has by then removed the variables that nothing writes. Any other code
may be random or count its calls, so a graph must run it just as the eager calls would.
"""

import ctypes
import re
from collections.abc import Iterable

from extdeps.hook.isolation import path_of
from extdeps.platform.loader import file_of
from extdeps.platform.object_files import ObjectSymbols, object_symbols

_HARMLESS_VARIABLE = re.compile(
    r"_ZStL8__ioinit|DW\.ref\.|\.gomp_|_ZGV"  # the compiler's
    r"|_ZZ?N7extdeps|extdeps_|.*ExtdepsGlue"  # ours
)
_STATELESS_FUNCTION = re.compile(
    r"_ZNK?(6jittor|7extdeps)|_Znwm?N7extdeps"
    r"|_Z(NK?)?(S[tasbiod]|9__gnu_cxx)|_Z(n[wa]|d[la]|T[IVST]|GV[bcden])"  # C++, and vector maths
    r"|__(cxa|gxx|stack_chk|kmpc|atomic|aarch64|ctype)_|_Unwind_|GOMP_|omp_(?!get_wtime)"
    r"|(__(isoc23_)?)?(mem(p?cpy|move|set|cmp|r?chr)|v?snprintf|bcmp"
    r"|str(n?(len|cmp|casecmp|cpy|cat)|r?chr|str|c?spn|to(u?ll?|l?d|f)))(_chk)?$"
    r"|pthread_mutex_|__[a-z]+[sdtxhb][ifc]+[0-9]?$"
    r"|(_GLOBAL_OFFSET_TABLE_|__(dso_handle|errno_location|assert_fail|libc_single_threaded))$"
    r"|((m|c|re|aligned_)alloc|posix_memalign|free|abort|qsort|bsearch|l*abs)$"
)
_STATEFUL_CXX = re.compile(r"random_device|chrono|_ZSt[34]c(in|out|err|log)$|fstream|file")
_STATEFUL_INSTRUCTION = re.compile(r"rd(rand|seed|tsc)|readcyclecounter|rndr|cntvct")
"""These leave no symbol, so the sources are searched for them."""
_DECLARE_PURE = "_ZN7extdeps12declare_pureEv"
_DECLARE_STATEFUL = "_ZN7extdeps16declare_statefulEv"


def effect_marks(
    objects: Iterable[str], texts: Iterable[str], entry: str, provided: Iterable[str]
) -> list[str]:
    """Linker flags that mark a binary with what its objects may do.

    `entry` is a function that it exports. `provided` are the functions of the op library that it
    is linked with, which has its own marks.
    """
    symbols = list(map(object_symbols, objects))
    # Elsewhere the call stands in a constructor, and speaks for that op alone.
    is_inline_code = any("extdeps_is_inline_code" in table.defined for table in symbols)
    if is_inline_code and any(_DECLARE_PURE in table.undefined for table in symbols):
        return [f"-Wl,--defsym=extdeps_is_pure={entry}"]
    if may_keep_state(symbols, provided) or any(map(_STATEFUL_INSTRUCTION.search, texts)):
        return [f"-Wl,--defsym=extdeps_may_keep_state={entry}"]
    return []


def may_keep_state(symbols: list[ObjectSymbols], provided: Iterable[str]) -> bool:
    if not all(_HARMLESS_VARIABLE.match(name) for table in symbols for name in table.variables):
        return True
    called = {name for table in symbols for name in table.undefined}
    if _DECLARE_STATEFUL in called:
        return True
    called = called.difference(provided, *(table.defined for table in symbols))
    unknown = {
        name for name in called if not _STATELESS_FUNCTION.match(name) or _STATEFUL_CXX.search(name)
    }
    return not all(map(_is_in_libm, unknown))


def _is_in_libm(name: str) -> bool:
    libm = ctypes.CDLL("libm.so.6")
    return hasattr(libm, name) and file_of(libm[name]) == path_of(libm)
