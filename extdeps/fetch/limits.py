"""How much an archive may hold."""

MAX_BYTES = 20 << 30
MAX_ENTRIES = 200_000
MAX_PATH_BYTES = 1024


class Refused(Exception):
    """Why an archive cannot be unpacked, as words that follow its name; and what to do."""

    def __init__(self, reason: str, hint: str = "Pin another archive in the recipe.") -> None:
        super().__init__(reason)
        self.hint = hint


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise Refused(f"it unpacks to more than the limit of {MAX_BYTES >> 30} GiB")


def check_entries(count: int) -> None:
    if count > MAX_ENTRIES:
        raise Refused(f"it holds more than the limit of {MAX_ENTRIES:,} entries")
