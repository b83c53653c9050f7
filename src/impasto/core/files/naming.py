"""The order in which a camera numbers its files."""

import re


def natural_key(name: str) -> list[str | int]:
    """Sorts 9 before 10."""
    parts = re.split(r"(\d+)", name, flags=re.ASCII)
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
