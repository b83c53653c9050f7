"""Files' names, as they are sorted and shown."""

import re
from collections.abc import Sequence

MOST_NAMED = 20  # photos, in a message that the user must act on

_NAMES_SHOWN = 3


def natural_key(name: str) -> list[str | int]:
    """Sorts 9 before 10."""
    parts = re.split(r"(\d+)", name, flags=re.ASCII)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def printable(text: str) -> str:
    """A file's name may not be valid Unicode, and then cannot be sent to a browser."""
    return text.encode(errors="replace").decode()


def some_of(names: Sequence[str], most: int = _NAMES_SHOWN) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")
