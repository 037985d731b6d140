"""What a source needs, told from the words in it."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from extdeps import facts
from extdeps.build.toolchain import INCLUDE
from extdeps.cxx.definitions import spaced
from extdeps.cxx.lexer import identifiers, includes, tokenize
from extdeps.cxx.sources import OpSources, SourceFile, read_text_file
from extdeps.cxx.template import live_text
from extdeps.recipe.spec import CUDA_RUNTIME, NVCC, Spec

_MATH = (
    "abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2 "
    "expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb isfinite isinf isnan ldexp lgamma "
    "llrint llround log log10 log1p log2 lrint lround modf nan nearbyint nextafter pow remainder "
    "rint round scalbn signbit sin sinh sqrt tan tanh tgamma trunc"
)
_CONSTANTS = "INFINITY NAN HUGE_VAL M_E M_LN2 M_LN10 M_PI M_PI_2 M_PI_4 M_SQRT2 M_SQRT1_2"

# A word that is missing here costs only time: the source is then compiled with every header.
_SHORTCUTS = {
    "-DEXTDEPS_WITH_MAP": "unordered_map",
    "-DEXTDEPS_WITH_MATH": " ".join([_MATH, *(f"{name}f" for name in _MATH.split()), _CONSTANTS]),
    "-DEXTDEPS_WITH_OPTIONAL": "optional nullopt",
    "-DEXTDEPS_WITH_STREAMS": "cerr cout endl ostream ostringstream stringstream setprecision setw",
    "-DEXTDEPS_WITH_STRING": "string to_string",
    "-DEXTDEPS_WITH_UTILITY": "move pair swap",
    "-DEXTDEPS_WITH_VECTOR": "vector",
    "-includealgorithm": "max min sort",
    "-includecstdio": "fprintf printf puts snprintf",
    "-includecstdlib": "abort calloc malloc rand",
    "-includecstring": "memcmp memcpy memmove memset strcmp strlen",
    "-includelimits": "numeric_limits",
    "-includestdexcept": "invalid_argument logic_error out_of_range runtime_error",
}
STANDARD_WORDS = frozenset(" ".join(_SHORTCUTS.values()).split())
_TYPES = {
    "-DEXTDEPS_WITH_HALF": "float16 bfloat16",
    "-DEXTDEPS_WITH_COMPLEX": "complex64 complex128",
    "-includeextdeps/arithmetic.h": "extdeps_arithmetic",
}
_DEVICE_WORDS = {"__global__", "__device__"}
_DEVICE_HEADERS = ("cub/", "thrust/", "cooperative_groups", "curand_kernel")
_CUDA_HEADERS = ("helper_cuda.h", "cuda.h", "cuda_", "cuda/")
_CCCL = ("thrust", "cub")
_USES_CCCL = re.compile(r"\b(thrust|cub) ::|using namespace (thrust|cub) ;")
_CUBLAS_HANDLE = re.compile(r"(extern )?cublasHandle_t (?:jittor :: )?cublas_handle [;={]")


class Features(NamedTuple):
    words: set[str]
    headers: set[str]

    @property
    def has_device_code(self) -> bool:
        is_device_header = (name.startswith(_DEVICE_HEADERS) for name in self.headers)
        return bool(self.words & _DEVICE_WORDS) or any(is_device_header)

    @property
    def uses_cuda(self) -> bool:
        return self.has_device_code or any(name.startswith(_CUDA_HEADERS) for name in self.headers)

    @property
    def type_flags(self) -> list[str]:
        return self._flags(_TYPES)

    def shortcut(self, flags: Sequence[str], headers: Sequence[str]) -> list[str]:
        """Flags that leave out the standard headers which none of these seems to use."""
        macros = " ".join(flag[2:] for flag in flags if flag.startswith("-D"))
        texts = [macros, *map(read_text_file, headers)]
        words = self.words.union(*(_words_and_headers(text)[0] for text in texts))
        chosen = self._replace(words=words)._flags(_SHORTCUTS)
        return ["-DEXTDEPS_LIGHT", f"-I{INCLUDE}/light", *chosen]

    def _flags(self, table: dict[str, str]) -> list[str]:
        flags = []
        for flag, words in table.items():
            if not self.words.isdisjoint(words.split()):
                flags += ["-include", flag[8:]] if flag.startswith("-include") else [flag]
        return flags


def scan_features(
    text: str, files: Sequence[SourceFile] = (), folders: Sequence[str] = ()
) -> Features:
    """The features of `text`, and of the headers among `files` or in `folders` that it includes."""
    features = Features(set(), set())
    pending = [text]
    while pending:
        words, headers = _words_and_headers(pending.pop())
        features.words.update(words)
        for name in headers - features.headers:
            features.headers.add(name)
            pending += [file.text for file in files if file.name == name] or _read(name, folders)
    return features


def features_of(text: str, file: SourceFile, sources: OpSources) -> Features:
    """Of one source's text, with its op's header."""
    include = f'#include "{header}"\n' if (header := sources.header_of(file)) else ""
    features = scan_features(include + text, sources.files, sources.folders)
    features.words.update(_DEVICE_WORDS if file.name.endswith(".cu") else ())
    return features


def cuda_recipes(sources: OpSources, with_kernels: bool) -> list[Spec]:
    """What sources take without naming it: CUDA's runtime, and for device code nvcc too."""
    texts = {
        file: file.text if with_kernels else live_text(file.text, file.path)
        for file in sources.compiled
    }
    found = [features_of(text, file, sources) for file, text in texts.items()]
    if any(features.has_device_code for features in found):
        return [CUDA_RUNTIME, NVCC]
    return [CUDA_RUNTIME] if any(features.uses_cuda for features in found) else []


def unincluded_cccl(features: Features) -> str:
    """The includes for a source that uses more of Thrust or CUB than it includes."""
    used = [name for name in _CCCL if f"{name}::" in features.words]
    lines = [f'#include "extdeps/all_{name}.h"\n' for name in used]
    if "thrust" in used and not any(name.startswith("thrust/") for name in features.headers):
        lines.append('#include "extdeps/common_thrust.h"\n')
    return "".join(lines)


def expects_cublas_handle(texts: Iterable[str]) -> bool:
    """Whether they declare Jittor's handle, and leave it to us to define it."""
    joined = " ".join(spaced(tokenize(text)) for text in texts if "cublas_handle" in text)
    declarations = _CUBLAS_HANDLE.findall(joined)
    return bool(declarations) and all(declarations)


@lru_cache(maxsize=64)  # a library's sources share their headers
def _words_and_headers(text: str) -> tuple[frozenset[str], frozenset[str]]:
    tokens = tokenize(text)
    words = identifiers(tokens)
    if not words.isdisjoint(_CCCL):
        words.update(f"{first or second}::" for first, second in _USES_CCCL.findall(spaced(tokens)))
    return frozenset(words), frozenset(includes(tokens))


def _read(name: str, folders: Sequence[str]) -> list[str]:
    for path in (os.path.join(folder, name) for folder in folders):
        if facts.is_file(path) and os.access(path, os.R_OK):
            return [read_text_file(path)]
    return []
