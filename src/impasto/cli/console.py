"""Where text goes: results to standard output, and all else to standard error."""

import shlex
import sys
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


def is_attended() -> bool:
    """Whether there is a terminal, with someone at it to press Ctrl-C."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))
