"""Prints figures as Markdown, which figures.py copies into the manual."""


def heading(*names: object) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def paragraph(text: str) -> None:
    print(f"\n{text}", flush=True)


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"
