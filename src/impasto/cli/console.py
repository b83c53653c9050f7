"""Where text goes: results to standard output, and all else to standard error."""

import json
import shlex
import sys
from pathlib import Path

from rich.console import Console

from impasto.cli import WORDS
from impasto.core.options import flag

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


def report_json(value: object, indent: int | None = None) -> None:
    results.print(json.dumps(value, indent=indent))  # which escapes all but printable ASCII


def command(*words: str | Path) -> str:
    """A command that can be pasted into a shell."""
    return shlex.join(["impasto", *map(str, words)])


def was_typed(name: str) -> bool:
    """Whether the command has that option or its --no- form, which a default value cannot show."""
    typed = {word.partition("=")[0].replace("_", "-") for word in WORDS.get()}
    return bool(typed & {flag(name), flag(f"no_{name}")})


def is_attended() -> bool:
    """Whether there is a terminal, with someone at it to press Ctrl-C."""
    return all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr))
