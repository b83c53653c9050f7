"""Where text goes: results to standard output, and all else to standard error."""

import shlex
from pathlib import Path

from rich.console import Console

INTERRUPTED = 130  # the shell's status for Ctrl-C

# File names are text, never markup or emoji codes, and a path is never broken across lines.
results = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
messages = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def printable(text: object) -> str:
    """Names from a capture must not be able to send commands to the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def say(text: str, style: str | None = None) -> None:
    messages.print(printable(text), style=style)


def report(text: str) -> None:
    results.print(printable(text))


def command(*words: str | Path) -> str:
    """A command that can be pasted into a shell."""
    return shlex.join(["impasto", *map(str, words)])


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )
