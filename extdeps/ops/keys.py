"""A kernel's key: the pairs that jit_prepare gives."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from extdeps.errors import CompileError

DeviceName = Literal["cpu", "cuda"]


class KernelKey(NamedTuple):
    op: str
    device: DeviceName
    text: str
    """As the op wrote it, such as «T:float32«N=1f."""

    @property
    def pairs(self) -> Mapping[str, str]:
        before, *parts = self.text.split("«")
        if before.strip():
            raise self._malformed(before)
        pairs = {}
        for part in parts:
            cut = min((at for at in map(part.find, ":=") if at >= 0), default=0)
            name, value = part[:cut].strip(), part[cut + 1 :]
            if not (name.isascii() and name.isidentifier()) or "\n" in value:
                raise self._malformed(part)
            try:
                pairs[name] = str(int(value, 16)) if part[cut] == "=" else value
            except ValueError:
                raise self._malformed(part) from None
        return pairs

    @property
    def file_name(self) -> str:
        """What the op runtime looks for when no host finds kernels for it."""
        digest = 0xCBF29CE484222325  # 64-bit FNV-1a, as in native/kernels.cc
        for byte in self.text.encode("utf-8", "surrogateescape"):
            digest = (digest ^ byte) * 0x100000001B3 % (1 << 64)
        return f"{self.op}_{self.device}_{digest:x}.so"

    def _malformed(self, part: str) -> CompileError:
        return CompileError(
            f"{self.op}: jit_prepare wrote {part!r} in its key",
            "Each part of a key is «name:text or «name=hexadecimal, and each name is a macro's.",
        )
