"""Measures docs/performance.md again: runs each command on it, and copies in what that prints.

    python benchmarks/figures.py SCENES --runs FOLDER --opensplat BINARY

Run it with nothing else on the machine. After an interruption, the same command carries on.
"""

import hashlib
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from string import Template

import tyro

BENCHMARKS = Path(__file__).resolve().parent
PAGE = BENCHMARKS.parent / "docs" / "performance.md"
BLOCK = re.compile(
    r"(?P<start>```\npython benchmarks/(?P<command>[^`]*?)\n```\n\n<!-- measured -->\n)"
    r".*?(?P<end><!-- end -->)",
    re.DOTALL,
)


def commands_on(page: Path) -> list[str]:
    return [block["command"] for block in BLOCK.finditer(page.read_text("utf-8"))]


def words_of(command: str, paths: Mapping[str, Path]) -> list[str]:
    return [Template(word).substitute(paths) for word in shlex.split(command)]


def output_of(script: str, *words: str) -> str | None:
    """None if it fails, when it has said why on the terminal."""
    command = [sys.executable, "-X", "utf8", BENCHMARKS / script, *words]
    done = subprocess.run(
        command, cwd=BENCHMARKS.parent, stdout=subprocess.PIPE, encoding="utf-8", check=False
    )
    return None if done.returncode else done.stdout.strip()


def require_one_machine(runs: Path) -> None:
    record, here = runs / "machine.txt", output_of("machine.py") or sys.exit(1)
    if not record.exists():
        record.write_text(here, "utf-8")
    if (there := record.read_text("utf-8")) != here:
        sys.exit(f"{runs} was begun with {there} This is {here} Choose a new --runs folder.")


def main(scenes: Path, /, runs: Path, opensplat: Path, page: Path = PAGE) -> None:
    """The page changes only once every command has worked, so it never mixes two machines.

    Args:
        scenes: A folder with the captures that the page lists, under those names.
        runs: A folder for the runs, and for what each command printed.
        opensplat: A binary of OpenSplat 1.2.
        page: The page to measure.
    """
    given = {"SCENES": scenes, "RUNS": runs, "OPENSPLAT": opensplat}
    paths = {name: path.resolve() for name, path in given.items()}
    if missing := [str(path) for path in (scenes, opensplat) if not path.exists()]:
        sys.exit(f"Cannot find {' or '.join(missing)}.")
    (runs / "printed").mkdir(parents=True, exist_ok=True)
    require_one_machine(runs)

    def kept(command: str) -> Path:
        digest = hashlib.sha256(shlex.join(words_of(command, paths)).encode()).hexdigest()
        return runs / "printed" / f"{digest[:16]}.md"

    # The page is read afresh each time, so that it can be edited in the hours that this takes.
    failed: list[str] = []
    while left := [c for c in commands_on(page) if c not in failed and not kept(c).exists()]:
        print(f"\n{len(left)} to go: {left[0]}", flush=True)
        began, printed = time.monotonic(), output_of(*words_of(left[0], paths))
        if printed is None:
            failed.append(left[0])
        else:
            kept(left[0]).write_text(printed, "utf-8")
            print(f"{printed}\nThat took {time.monotonic() - began:.0f} s.", flush=True)
    if failed:
        sys.exit("\n".join([f"{page} is unchanged, as these failed:", *failed]))

    def filled(block: re.Match[str]) -> str:
        return f"{block['start']}\n{kept(block['command']).read_text('utf-8')}\n\n{block['end']}"

    page.write_text(BLOCK.sub(filled, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    tyro.cli(main)
