"""The order in which a camera numbers its files."""

import re


def natural_key(name: str) -> list[str | int]:
    """Sorts 9 before 10."""
    parts = re.split(r"(\d+)", name, flags=re.ASCII)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def printable(text: str) -> str:
    """A file's name may not be valid Unicode, and then cannot be sent to a browser."""
    return text.encode(errors="replace").decode()
