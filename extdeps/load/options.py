"""What a call allows, for everything that it causes."""

from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from extdeps.load.library import Library
    from extdeps.recipe.spec import Spec
    from extdeps.resolve.plan import Lock


SourceChoice = Literal["auto", "download", "system"]
SOURCE_CHOICES = ("auto", "download", "system")


class Options(NamedTuple):
    """They hold now, and for every kernel that is compiled later for the same ops."""

    source: SourceChoice = "auto"
    offline: bool = False
    lock: "Lock | None" = None
    install: bool = True
    """If false, only what has a receipt is used, and nothing is run or written."""
    force: bool = False
    require_gpu: bool = False
    recheck: bool = False
    """Whether to finish a smoke test that lacked a GPU, if there is one now, to test again a found
    copy that failed, and to check that what is installed can still be loaded."""

    @property
    def lasting(self) -> "Options":
        """Without those that ask for something to be done once."""
        return self._replace(force=False, require_gpu=False, recheck=False)

    def spec_text(self, spec: "Spec", library: "Library") -> str:
        """For a reader that may have no lock file: with the version that ours chose."""
        is_pinned = self.lock and library.origin == "download"
        return str(spec._replace(constraint=f"=={library.version}") if is_pinned else spec)
