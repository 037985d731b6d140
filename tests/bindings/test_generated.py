"""Random structs, prototypes and constants: bind must do what a C program does with them.

Each value is one that its type holds exactly, and the library notes all that it is given in `seen`.
"""

import random
import subprocess
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

import extdeps


class Scalar(NamedTuple):
    name: str
    bits: int
    """Of an integer, or of a real's significand."""
    family: str

    def sample(self, rng):
        if self.family == "real":
            return Fraction(rng.getrandbits(self.bits) * rng.choice((1, -1)), 2 ** rng.randrange(9))
        low = -(2 ** (self.bits - 1)) if self.family == "signed" else 0
        return rng.choice((low, low + 2**self.bits - 1, low + rng.getrandbits(self.bits)))


class Struct(NamedTuple):
    name: str
    leaves: list[tuple[str, Scalar]]
    """Paths such as `.a[1].b`, which read alike in C and Python. A union has one member's."""


WIDTHS = {"char": 8, "short": 16, "int": 32, "long": 64}
INTEGERS = [
    Scalar("_Bool", 1, "unsigned"),
    Scalar("enum sign", 32, "signed"),
    *(
        Scalar(f"{s} {name}", bits, s)
        for name, bits in WIDTHS.items()
        for s in ("signed", "unsigned")
    ),
]
REALS = [
    Scalar("float", 24, "real"),
    Scalar("double", 53, "real"),
    Scalar("long double", 63, "real"),
]
SCALARS = INTEGERS + REALS * 2


def in_c(value):
    return f"({value.numerator}.0L / {value.denominator})"


def in_python(value):
    if isinstance(value, int):
        return value
    wide = np.longdouble(value.numerator) / value.denominator
    return float(wide) if float(wide) == wide else wide


def exactly(value):
    """As the C program prints it: in 256ths, modulo 2**64."""
    return str(int(Fraction(*value.as_integer_ratio()) * 256) % 2**64)


class Generator:
    def __init__(self, seed):
        self.rng, self.count, self.structs = random.Random(seed), 0, []
        self.include = f"#include <generated{seed}.h>"
        self.header = ["enum sign { MINUS = -1 };", "extern unsigned long seen;"]
        self.header += ["unsigned long scaled(long double x);"]
        self.source = [self.include, "unsigned long seen;"]
        self.source += ["unsigned long scaled(long double x) { return (__int128)(x * 256); }"]
        self.callbacks, self.program, self.steps = [], [], []

    def name(self, start):
        self.count += 1
        return f"{start}{self.count}"

    def members(self, depth):
        """A struct or a union without a name, and its leaves."""
        rng, texts, leaves = self.rng, [], []
        for _ in range(rng.randint(1, 4)):
            name, choice = self.name("m"), rng.random()
            if choice < 0.3:
                kind = rng.choice(INTEGERS)
                width = rng.randint(1, kind.bits)
                gap = rng.choice(("", "", "int : 0;", "char : 3;"))
                texts.append(f"{kind.name} {name} : {width}; {gap}")
                leaves.append([(f".{name}", kind._replace(bits=width))])
            elif choice < 0.45 and depth:
                text, inner = self.members(depth - 1)
                name = rng.choice(("", name))
                texts.append(f"{text} {name};")
                leaves.append([(f".{name}{path}" if name else path, kind) for path, kind in inner])
            else:
                kind = rng.choice(self.structs[:4] if choice < 0.55 and self.structs else SCALARS)
                length = rng.choice((0, 0, 0, 2))
                extra = rng.choice(("", "", "", "", "packed", "aligned(8)"))
                size = f"[{length}]" if length else ""
                texts.append(f"{kind.name} {name}{size} __attribute__(({extra}));")
                starts = [f".{name}[{at}]" for at in range(length)] or [f".{name}"]
                leaves.append([(s + path, leaf) for s in starts for path, leaf in leaves_of(kind)])
        word = rng.choice(("struct", "struct", "union"))
        extra = rng.choice(("", "", "", "packed", "aligned(16)"))
        used = (
            rng.choice(leaves) if word == "union" else [leaf for group in leaves for leaf in group]
        )
        return f"{word} __attribute__(({extra})) {{ {' '.join(texts)} }}", used

    def add_struct(self):
        (text, leaves), name = self.members(2), self.name("s")
        pack = self.rng.choice(("", "", "", "1", "2", "4"))
        self.header += [f"#pragma pack({pack})", f"typedef {text} {name};", "#pragma pack()"]
        self.structs.append(Struct(name, leaves))

    def add_constant(self):
        rng, name = self.rng, self.name("C")
        if rng.random() < 0.3:
            data = bytes(rng.choices((0, 0, 34, 44, 65, 92, 123, 200), k=rng.randrange(6)))
            text = "".join(f"\\{byte:o}" for byte in data)
            self.header.append(
                rng.choice(('#define {} "{}"', 'static const char {}[] = "{}";')).format(name, text)
            )
            self.program.append(
                f"for (int i = 0; i < sizeof {name} - 1; i++) show({name}[i] & 255);"
            )
            self.steps.append(f"shown += lib.{name}.encode(errors='surrogateescape')")
            return
        kind = rng.choice(SCALARS)
        step = rng.choice(("", " >= 0", " * 1" if kind.family == "real" else " / 2"))
        value = f"(({kind.name}){in_c(kind.sample(rng))}{step})"
        forms = f"#define {name} {value}", f"static const {kind.name} {name} = {value};"
        self.header.append(rng.choice(forms))
        self.program.append(f"show({name});")
        self.steps.append(f"shown.append(lib.{name})")

    def add_function(self):
        """It notes its arguments, calls back with its numbers, and returns a known value."""
        rng, name = self.rng, self.name("f")
        kinds = rng.choices(SCALARS + self.structs, k=rng.randrange(10))
        result, parameters, given = rng.choice(SCALARS + self.structs), [], {"c": [], "python": []}
        body, setting = [], []
        for kind in kinds:
            variable, is_pointer = self.name("a"), isinstance(kind, Struct) and rng.random() < 0.3
            parameters.append(f"{kind.name}{'*' if is_pointer else ''} {variable}")
            given["c"].append(f"&{variable}" if is_pointer else variable)
            given["python"].append(variable)
            setting.append(f"static {kind.name} {variable};")
            if isinstance(kind, Struct):
                self.steps.append(f"{variable} = lib.{kind.name}()")
            for path, leaf in leaves_of(kind):
                value = leaf.sample(rng)
                setting.append(f"{variable}{path} = {in_c(value)};")
                self.steps.append(f"{variable}{path} = in_python({value!r})")
                whole = f"(*{variable})" if is_pointer else variable
                body.append(f"seen = seen * 31 + scaled({whole}{path});")
        numbers = [(k, v) for k, v in zip(kinds, given["python"], strict=True) if k in SCALARS]
        if numbers:
            types, names = [kind.name for kind, _ in numbers], [v for _, v in numbers]
            answer = rng.choice(INTEGERS + REALS[:2])
            value, listed = (
                answer.sample(rng),
                ", ".join(map(" ".join, zip(types, names, strict=True))),
            )
            parameters.append(f"{answer.name} (*back)({', '.join(types)})")
            body.append(f"seen += scaled(back({', '.join(names)}));")
            shows = "".join(f"show({variable});" for variable in names)
            self.callbacks.append(
                f"{answer.name} {name}_back({listed}) {{ {shows} return {in_c(value)}; }}"
            )
            given["c"].append(f"{name}_back")
            given["python"].append(f"lambda *given: shown.extend(given) or in_python({value!r})")
        body.append(f"static {result.name} r;")
        body += [f"r{path} = {in_c(leaf.sample(rng))};" for path, leaf in leaves_of(result)]
        prototype = f"{result.name} {name}({', '.join(parameters) or 'void'})"
        definition = f"{prototype} {{ {' '.join(body)} return r; }}"
        if rng.random() < 0.2:
            self.header.append(f"static inline {definition}")
        else:
            self.header.append(f"{prototype};")
            self.source.append(definition)
        shows = "".join(f"show(r{path});" for path, _ in leaves_of(result))
        call = f"{result.name} r = {name}({', '.join(given['c'])});"
        self.program.append(f"{{ {' '.join(setting)} {call} {shows} show(seen >> 8); }}")
        self.steps.append(f"r = lib.{name}({', '.join(given['python'])})")
        self.steps += [f"shown.append(r{path})" for path, _ in leaves_of(result)]
        self.steps.append("shown.append(lib.seen.value >> 8)")

    def main(self):
        show = 'static void show(long double x) { printf("%lu ", scaled(x)); }'
        start = ["#include <stdio.h>", self.include, show, *self.callbacks]
        return "\n".join([*start, "int main() {", *self.program, "}"])


def leaves_of(kind):
    return kind.leaves if isinstance(kind, Struct) else [("", kind)]


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 12))]
)
def test_bind_does_what_a_c_program_does(c_library, tmp_path, seed):
    made = Generator(seed)
    for add, count in ((made.add_struct, 25), (made.add_constant, 40), (made.add_function, 40)):
        for _ in range(count):
            add()
    header = "\n".join([*made.header, ""])
    lib = extdeps.bind(c_library(f"generated{seed}", header, ["\n".join(made.source)]))
    command = ["gcc", "-w", "-Wno-psabi", "-xc", "-", *lib.library.cflags, *lib.library.ldflags]
    subprocess.run([*command, "-o", tmp_path / "main"], input=made.main(), text=True, check=True)
    expected = subprocess.check_output([tmp_path / "main"], text=True).split()
    shown = []
    exec(
        "\n".join(made.steps),
        {"lib": lib, "shown": shown, "in_python": in_python, "Fraction": Fraction},
    )
    assert len(shown) > 200
    assert list(map(exactly, shown)) == expected
