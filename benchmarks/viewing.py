"""The viewer's frame rate, its cost to training, and what clients leave behind. Linux only.

    python benchmarks/viewing.py SCENE RUN [--field RUN]

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import math
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

import tyro
from common.commands import log_of, time_training
from common.scenes import split_to
from common.tables import heading, paragraph, row
from common.viewer_client import StandIn

from impasto.run.scenes import read_splats

WINDOW = 1280, 720
CLIENTS = 8


@contextmanager
def serving(*words: str | Path) -> Iterator[tuple[str, "subprocess.Popen[str]"]]:
    command = [sys.executable, "-m", "impasto", *words, "--port", "0", "--device", "cpu"]
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **quiet) as process:
        try:
            found = re.search(r"http://\S+", process.stdout.readline())
            yield (found[0] if found else sys.exit(f"{command} opened no viewer")), process
        finally:
            process.terminate()


def frame_rate(source: Path, label: str, seconds: float, rounds: int) -> None:
    rates, widths, waits = [], [], []
    with serving("view", source) as (address, _), closing(StandIn(address, *WINDOW)) as client:
        client.orbit(seconds / 2)
        for _ in range(rounds):
            began, stopped = time.monotonic(), client.orbit(seconds)
            moving = [frame for frame in client.frames if began < frame.arrived <= stopped]
            rates.append(len(moving) / (stopped - began))
            widths += [frame.open().width for frame in moving]
            time.sleep(2)
            assert client.frames[-1].open().size == WINDOW
            waits.append(client.frames[-1].arrived - stopped)
    row(label, f"{median(rates):.0f}", f"{median(widths):.0f}", min(widths), f"{max(waits):.2f} s")


def edits(source: Path, rounds: int) -> None:
    """From each press until its first frame has arrived."""
    waits = []
    with serving("view", source) as (address, _), closing(StandIn(address, *WINDOW)) as client:
        client.orbit(1)
        for label in ["Tool", "Delete", *["Undo", "Redo"] * rounds]:
            time.sleep(0.5)
            while time.monotonic() < client.frames[-1].arrived + 0.5:
                time.sleep(0.1)
            known = (m for m in client.messages if m.get("props", {}).get("label") == label)
            value, began = "Sphere" if label == "Tool" else True, time.monotonic()
            client.send("GuiUpdateMessage", uuid=next(known)["uuid"], updates={"value": value})
            while client.frames[-1].arrived < began and time.monotonic() < began + 30:
                time.sleep(0.01)
            if label != "Tool":
                waits.append(time.monotonic() - began)
    paragraph(
        f"On the larger scene, a deletion, an undo or a redo shows within {max(waits):.2f} s."
    )


def cost_to_training(scene: Path, work: Path, steps: int, rounds: int) -> None:
    flags = "--steps", str(steps), "--max-gaussians", "50000", "--overwrite"

    def watched(moving: bool) -> float:
        began, rest = time.monotonic(), ("--test-every", "8", "--view", *flags)
        with serving("train", scene, "--out", work / "run", *rest) as (address, process):
            if moving:
                StandIn(address, *WINDOW).orbit(math.inf)
            assert process.wait() == 0
        return time.monotonic() - began

    times = [
        (time_training(scene, work / "run", *flags).seconds, watched(False), watched(True))
        for _ in range(rounds)
    ]
    heading("Training", "Took", "Extra")
    medians = [median(column) for column in zip(*times, strict=True)]
    for label, seconds in zip(
        ("Alone", "`--view`, with no client", "One moving client"), medians, strict=True
    ):
        row(label, f"{seconds:.1f} s", f"{seconds / medians[0] - 1:.0%}")


def crowds(scene: Path, work: Path, seconds: float, rounds: int) -> None:
    def visit(address: str) -> int:
        client = StandIn(address, *WINDOW)
        client.orbit(seconds)
        client.vanish()
        return len(client.frames)

    # Too few Gaussians to grow, so that memory is the viewer's doing.
    flags = "--out", work / "crowded", "--steps", "1000000", "--max-gaussians", "10000", "--view"
    heading("Crowd", "Steps so far", "Fewest frames", "Threads", "Memory")
    with serving("train", scene, *flags) as (address, process), ThreadPoolExecutor(CLIENTS) as pool:
        for number in range(1, rounds + 1):
            frames = min(pool.map(visit, [address] * CLIENTS))
            status = Path(f"/proc/{process.pid}/status").read_text()
            threads, memory = (
                int(re.search(rf"{key}:\s*(\d+)", status)[1]) for key in ("Threads", "VmRSS")
            )
            steps = max((line["step"] for line in log_of(work / "crowded")), default=0)
            row(number, f"{steps:,}", frames, threads, f"{memory / 1e3:.0f} MB")


def main(
    scene: tyro.conf.Positional[Path],
    run: tyro.conf.Positional[Path],
    field: Path | None = None,
    seconds: float = 6.3,
    rounds: int = 3,
    many: int = 1_000_000,
    steps: int = 4000,
) -> None:
    """Benchmark the viewer in a window of 1280×720.

    Args:
        scene: A capture to train on.
        run: A run of Gaussians to look at.
        field: A run of a radiance field to look at.
        seconds: How long the camera moves for; it takes 6.3 to go once round.
        rounds: Repeats of each measurement.
        many: The size of a larger scene to look at too.
        steps: The length of the training runs; 0 skips them.
    """
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        heading("Scene", "Frames a second", "Median width", "Least width", "Sharp after, at worst")
        frame_rate(run, f"{len(read_splats(run).gaussians.means):,} Gaussians", seconds, rounds)
        frame_rate(split_to(run, many, work / "many.ply"), f"{many:,} Gaussians", seconds, rounds)
        if field is not None:
            frame_rate(field, "A radiance field", seconds, rounds)
        edits(work / "many.ply", rounds)
        if steps:
            cost_to_training(scene, work, steps, rounds)
            crowds(scene, work, seconds / 2, 3 * rounds)


if __name__ == "__main__":
    tyro.cli(main)
