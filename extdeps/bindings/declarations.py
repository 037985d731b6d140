"""What a header declares, as JSON data. Each size, offset, value and address is a question."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pycparser import CParser, c_ast
from pycparser.c_generator import CGenerator
from pycparser.c_parser import ParseError

from extdeps.bindings.preprocessed import TOKEN, Declaration
from extdeps.bindings.probe import CType
from extdeps.bindings.prototypes import Prototype, type_text
from extdeps.bindings.questions import Questions

_PLAIN = {
    "char": "c_char",
    "char signed": "c_byte",
    "char unsigned": "c_ubyte",
    "_Bool": "c_bool",
    "bool": "c_bool",
    "": "c_int",
    "unsigned": "c_uint",
    "short": "c_short",
    "short unsigned": "c_ushort",
    "long": "c_long",
    "long unsigned": "c_ulong",
    "long long": "c_longlong",
    "long long unsigned": "c_ulonglong",
    "float": "c_float",
    "double": "c_double",
    "double long": "c_longdouble",
    "_Float32": "c_float",
    "_Float64": "c_double",
}
_BUILT_IN = (
    *("_Float16", "_Float32", "_Float64", "_Float128", "_Float32x", "_Float64x", "__bf16"),
    *("__fp16", "__float80", "__float128", "__int128_t", "__uint128_t", "__builtin_va_list"),
    "bool",
)
_NO_RETURN = re.compile(r"[(,:[]_*[nN]oreturn_*[]),]")
_MOST_LEVELS = 128
_TOO_DEEP = f"its type is nested more than {_MOST_LEVELS} levels deep"


class _Typedef(NamedTuple):
    kind: CType
    is_const: bool
    names: list[str]
    """Its own, and those of the typedefs that it repeats."""
    node: Any
    """What the last of those stands for."""
    extras: str = ""


class Declarations:
    def __init__(self, declarations: Iterable[Declaration]) -> None:
        self.questions = Questions()
        self.names: dict[str, dict[str, Any]] = {}
        """The library's own."""
        self.prototypes: dict[str, Prototype] = {}
        self.bodies: dict[str, set[str]] = {}
        """The words of each function and variable that a header defines."""
        self._addresses: dict[str, int] = {}
        """The question for each function and variable."""
        self._records: dict[str, dict[str, Any]] = {}
        self._untagged: dict[Any, str] = {}
        """By its node, which all the declarators of `typedef struct {...} T, *P;` share."""
        self._enums: list[list[str]] = []
        self._typedefs: dict[str, _Typedef] = {}
        self._doubts: list[tuple[int, CType, CType, CType]] = []
        """A question, the type that depends on it, and what that is if it holds and if not."""
        self._parser = CParser()
        for self._declaration in declarations:
            if self._declaration.is_own or not self._declaration.words.isdisjoint(("typedef", "{")):
                self._read(self._declaration)

    def as_data(self) -> dict[str, Any]:
        for question, kind, as_read, otherwise in self._doubts:
            kind[:] = otherwise if self.questions.is_rejected(question) else as_read
        symbols = {
            name: [question, self._symbols_among(self.bodies.get(name, ()))]
            for name, question in self._addresses.items()
        }
        return {
            "names": self.names,
            "records": self._records,
            "enums": self._enums,
            "symbols": symbols,
        }

    def ask_about_function(
        self, name: str, expansion: Sequence[str] | None = None, or_directly: bool = False
    ) -> None:
        """`expansion` is that of a call, if a macro has the function's name."""
        uses, prototype = self._symbols_among(expansion or [name]), self.prototypes[name]
        wordings = prototype.wordings(None if expansion is None else " ".join(expansion))
        wordings += prototype.wordings(None) if or_directly else []
        self._addresses[name] = self.questions.ask(*wordings, uses=[name, *uses])
        self.names[name] |= {"question": self._addresses[name], "uses": uses}

    def ask_for_value(self, tokens: Sequence[str]) -> dict[str, Any]:
        """The facts of a name that stands for that expression."""
        uses = self._symbols_among(tokens)
        line = f"EXTDEPS_VALUE(extdeps_answer, ({' '.join(tokens)}))"
        return {
            "kind": "value",
            "question": self.questions.ask(line, uses=uses),
            "uses": uses,
            "has_literal": any(token.endswith('"') for token in tokens),
        }

    def _symbols_among(self, words: Iterable[str]) -> list[str]:
        return sorted(
            {word for word in words if word in self.prototypes or word in self._addresses}
        )

    def _read(self, declaration: Declaration) -> None:
        # Each is parsed alone, so that one that cannot be read costs no other.
        known = [word for word in declaration.words if word in self._typedefs or word in _BUILT_IN]
        count = len(self.names)
        try:
            text = "".join(f"typedef int {word};" for word in known) + declaration.text
            for node in self._parser.parse(text).ext[len(known) :]:
                if isinstance(node, c_ast.Typedef):
                    self._typedef(node)
                elif isinstance(node, c_ast.Decl):
                    self._declare(node)
        except (ParseError, AssertionError, RecursionError) as error:
            why = f"`{declaration.text[:200]}` cannot be read"
            why += ": it is nested too deeply" if isinstance(error, RecursionError) else ""
            while len(self.names) > count:  # such as the tag of a struct that is half read
                self.names.popitem()
            for word in declaration.words - {*known} if declaration.is_own else ():
                self.names.setdefault(word, {"kind": "refused", "why": why})

    def _name(self, name: str | None, kind: str, **facts: Any) -> None:
        if name and self._declaration.is_own:
            self.names[name] = {"kind": kind, **facts}

    def _typedef(self, node: Any) -> None:
        kind = self._checked_type(node.type, f"(*({node.name}*)0)")
        if kind[0] == "record" and not self._records[kind[1]]["name"]:
            self._records[kind[1]]["name"] = node.name
        if kind[0] == "record" and self._declaration.extras and "spelled" in self._records[kind[1]]:
            alignment, usual = (
                f"__alignof__({text})" for text in (node.name, self._records[kind[1]]["spelled"])
            )
            line = f'_Static_assert({alignment} <= 16 || {alignment} == {usual}, "");'
            kind = self._doubt(line, kind, f"an attribute aligns {node.name} beyond 16 bytes")
        repeated = self._typedef_of(node.type)
        names, extras = [node.name, *repeated.names], repeated.extras + self._declaration.extras
        is_const = self._is_const(node.type)
        self._typedefs[node.name] = _Typedef(kind, is_const, names, repeated.node, extras)
        self._name(node.name, "type", type=kind)

    def _declare(self, node: Any) -> None:
        name, declared = node.name, self._typedef_of(node.type).node
        if not (name and self._declaration.is_own):
            self._type(node.type, name or "")
        elif isinstance(declared, c_ast.FuncDecl):
            self._declare_function(node, declared)
        elif "_Thread_local" in node.storage:
            self._name(name, "refused", why="each thread has its own")
        else:
            self._declare_variable(node)

    def _declare_function(self, node: Any, declared: Any) -> None:
        name, body = node.name, self._declaration.body
        if body is not None:
            self.bodies[name] = body
        if declared.args is None and name in self.prototypes:
            return
        kind = self._function(declared)
        if kind[0] != "function":
            return self._name(name, "refused", why=kind[1])
        if declared.args is None and body is None:  # `int f();` takes whatever it is given
            kind = [*kind[:3], True]
        extras = self._declaration.extras + self._typedef_of(node.type).extras
        self.prototypes[name] = Prototype(name, kind, declared, extras)
        prototype = _text(node).removeprefix("extern ")
        results = self._typedef_of(declared.type).names
        self._name(name, "function", type=kind, prototype=prototype, result_names=results)
        if "_Noreturn" in node.funcspec or _NO_RETURN.search(extras):
            self.names[name]["never_returns"] = True

    def _declare_variable(self, node: Any) -> None:
        name, kind = node.name, self._checked_type(node.type, node.name)
        is_const, initial = self._is_const(node.type), TOKEN.findall(_text(node.init))
        if node.init:
            self.bodies[name] = {*initial}
        line = f"EXTDEPS_ADDRESS(extdeps_answer, {name})"
        self._addresses[name] = question = self.questions.ask(line, uses=[name])
        is_text = kind[0] == "array" and kind[1] == ["plain", "c_char"]
        if "static" in node.storage and (is_text or kind[0] not in ("array", "record")):
            is_literal = is_const and is_text and isinstance(node.init, c_ast.Constant)
            self.names[name] = self.ask_for_value(initial if is_literal else [name])
            self.names[name]["is_const"] = is_const
            return
        if kind[0] == "array" and kind[2] is None and node.init:
            kind = ["array", kind[1], self.questions.number(f"sizeof {name} / sizeof *{name}")]
        self._name(name, "variable", type=kind, is_const=is_const, question=question, uses=[name])

    def _is_const(self, node: Any) -> bool:
        if isinstance(node, c_ast.ArrayDecl):
            return self._is_const(node.type)
        return self._typedef_of(node).is_const or "const" in getattr(node, "quals", ())

    def _typedef_of(self, node: Any) -> _Typedef:
        names = getattr(node.type, "names", [""]) if isinstance(node, c_ast.TypeDecl) else [""]
        return self._typedefs.get(names[0]) or _Typedef([], False, [], node)

    def _checked_type(self, node: Any, value: str) -> CType:
        """An attribute can make it another type than we read, so then the compiler is asked."""
        kind = self._type(node, value)
        if self._levels(kind) > _MOST_LEVELS:
            return ["refused", _TOO_DEEP]
        if not self._declaration.extras or "{" in (text := type_text(node)):
            return kind
        why = f"an attribute makes its `{text}` a vector, or gives it another size or convention"
        return self._doubt(f"EXTDEPS_HAS_TYPE({value}, {text})", kind, why)

    def _doubt(self, line: str, kind: CType, why: str) -> CType:
        """A copy of a type, which `as_data` turns into a refusal if the line was rejected."""
        checked = list(kind)
        self._doubts.append((self.questions.ask(line), checked, kind, _without_base(kind, why)))
        return checked

    def _levels(self, kind: CType) -> int:
        match kind:
            case ["refused", why] if why == _TOO_DEEP:
                return _MOST_LEVELS
            case ["record", key]:
                return int(self._records[key].get("levels", 0))
            case ["pointer", ["record", _], _]:
                return 0
            case ["pointer" | "array", inner, _]:
                return 1 + self._levels(inner)
            case ["function", result, parameters, _]:
                return 1 + max(map(self._levels, [result, *(inner for _, inner in parameters)]))
        return 0

    def _type(self, node: Any, value: str) -> CType:
        """`value` is an expression of that type, by which to ask about one that has no name."""
        if isinstance(node, c_ast.TypeDecl):
            return self._type(node.type, value)
        if isinstance(node, c_ast.PtrDecl):
            target = self._type(node.type, value and f"(*{value})")
            return ["pointer", target, self._is_const(node.type)]
        if isinstance(node, c_ast.ArrayDecl):
            length = node.dim and self.questions.number(_text(node.dim))
            return ["array", self._type(node.type, value and f"{value}[0]"), length]
        if isinstance(node, c_ast.FuncDecl):
            return self._function(node)
        if isinstance(node, c_ast.Struct | c_ast.Union):
            return self._record(node, value)
        if isinstance(node, c_ast.Enum):
            return self._enum(node, value)
        return self._named(list(getattr(node, "names", ["this type"])))

    def _named(self, words: list[str]) -> CType:
        if words[0] == "wchar_t" and words[0] in self._typedefs:
            return [*self._typedefs["wchar_t"].kind[:2], "wide"]
        if words[0] in self._typedefs:
            return self._typedefs[words[0]].kind
        idle = ("int", "_Complex", "" if "char" in words else "signed")
        name = " ".join(sorted(word for word in words if word not in idle))
        if name in _PLAIN:
            return ["complex" if "_Complex" in words else "plain", _PLAIN[name]]
        return ["void"] if name == "void" else ["refused", f"ctypes has no {name}"]

    def _function(self, node: Any) -> CType:
        parameters = []
        given = node.args.params if node.args else []
        for one in (one for one in given if not isinstance(one, c_ast.EllipsisParam)):
            if isinstance(one, c_ast.ID):
                return ["refused", f"the type of its parameter {one.name} is not known"]
            is_array = isinstance(one.type, c_ast.ArrayDecl)  # whose length need be no constant
            kind = (
                ["array", self._type(one.type.type, "")] if is_array else self._type(one.type, "")
            )
            if kind[0] in ("array", "function"):
                kind = [
                    "pointer",
                    kind[1] if kind[0] == "array" else kind,
                    self._is_const(one.type),
                ]
            parameters += [] if kind == ["void"] else [[one.name, kind]]
        is_variadic = any(isinstance(one, c_ast.EllipsisParam) for one in given)
        return ["function", self._type(node.type, ""), parameters, is_variadic]

    def _enum(self, node: Any, value: str) -> CType:
        number = self.questions.number
        if node.values and self._declaration.is_own:
            self._enums.append([member.name for member in node.values.enumerators])
            for name in self._enums[-1]:
                self._name(name, "number", number=number(name))
        # An attribute of a typedef may give it another size than its tag has.
        spelled = f"__typeof__({value or 0})" if value or not node.name else f"enum {node.name}"
        kind = ["enum", number(f"sizeof({spelled})"), number(f"({spelled})-1 < 0")]
        self._tag(node, kind)
        return kind

    def _record(self, node: Any, value: str) -> CType:
        word = "struct" if isinstance(node, c_ast.Struct) else "union"
        key = f"{word} {node.name or len(self._records)}"
        if not node.name:
            key = self._untagged.setdefault(node, key)
        record = self._records.setdefault(key, {"name": node.name, "is_union": word == "union"})
        self._tag(node, ["record", key])
        spelled = key if node.name else value and f"__typeof__({value})"
        if node.decls is not None and spelled and "members" not in record:
            members = [self._member(member, spelled) for member in self._flattened(node)]
            record["levels"] = 1 + max((self._levels(member[1]) for member in members), default=0)
            record["members"], record["spelled"] = members, spelled
            record["size"] = self.questions.number(f"sizeof({spelled})")
            record["alignment"] = self.questions.number(f"__alignof__({spelled})")
        return ["record", key]

    def _flattened(self, node: Any) -> Iterator[Any]:
        """Its members, with those of the structs and unions in it that have no name."""
        for member in (member for member in node.decls if isinstance(member, c_ast.Decl)):
            if member.name:
                yield member
            elif isinstance(member.type, c_ast.Struct | c_ast.Union) and not member.type.name:
                yield from self._flattened(member.type)
            else:
                self._type(member.type, "")  # it may declare a tag, or enumerators

    def _member(self, node: Any, spelled: str) -> list[Any]:
        """Its name and type, whether it is a bit field, and the question for its place."""
        if node.bitsize:
            line = f"EXTDEPS_BIT_FIELD(extdeps_answer, {spelled}, {node.name})"
            return [node.name, self._type(node.type, ""), True, self.questions.ask(line)]
        value = f"(({spelled}*)0)->{node.name}"
        item = kind = self._checked_type(node.type, value)
        while item[0] == "array":
            item, value = item[1], f"{value}[0]"
        # The compiler refuses the address of a number that it stores in the other byte order.
        offset = f"__builtin_offsetof({spelled}, {node.name}) + 0 * sizeof &{value}"
        return [node.name, kind, False, self.questions.number(offset)]

    def _tag(self, node: Any, kind: CType) -> None:
        """A tag has a name space of its own, so any other name comes first."""
        if node.name not in self.names:
            self._name(node.name, "type", type=kind)


def _without_base(kind: CType, why: str) -> CType:
    """What remains usable of a type that is not what we read: a pointer is still a handle."""
    match kind:
        case ["pointer", target, is_const]:
            return ["pointer", _without_base(target, why), is_const]
        case ["function", _, parameters, is_variadic]:
            return ["function", ["refused", why], parameters, is_variadic]
    return ["refused", why]


def _text(node: Any) -> str:
    return str(CGenerator().visit(node)) if node else ""
