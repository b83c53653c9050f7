from contextlib import closing
from json import dumps
from pathlib import Path

from tyro.conf import Positional

from impasto.cli.console import report
from impasto.core.options import DeviceName, Example, LevelName

NOT_FOUND = 3  # the exit status; 1 and 2 are errors


def main(
    run: Positional[Path],
    text: Positional[str | None] = None,
    like: Example | None = None,
    level: LevelName = "auto",
    out: Path | None = None,
    views: int = 4,
    json: bool = False,
    device: DeviceName = "auto",
    overwrite: bool = False,
) -> int:
    """Find something in an embedded run, by name or by pointing at it.

    Args:
        run: A run that `embed` has been given.
        text: What to look for, such as "red chair".
        like: A photo's name, and x and y from its top left corner, instead of words: as fractions
            below 1, or in pixels of the posed photo, which `prepare` may have shrunk.
        level: How large a piece to take.
        out: The folder for heat maps and masks. By default, one in the run.
        views: How many photos to draw them for.
        json: Print the answer as JSON.
        device: auto takes an NVIDIA GPU if there is one.
        overwrite: Replace pictures in --out.
    """
    from impasto.api import query
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        answer = query(
            run,
            text,
            like=like,
            level=level,
            out=out,
            views=views,
            device=device,
            overwrite=overwrite,
            listener=display,
        )
    if json:
        report(dumps(answer.to_json()))
    elif answer.centre is None:
        best = f" The best match has a relevancy of {answer.relevancy:.2f}." if text else ""
        report(f"Not found.{best}")
    else:
        centre = ", ".join(f"{value:.3f}" for value in answer.centre)
        score = f", with a relevancy of {answer.relevancy:.2f}" if text else ""
        report(
            f"Found {answer.gaussians:,} Gaussians around ({centre}), as a {answer.level}{score}."
        )
        if answer.pictures:
            report(f"Heat maps and masks: {answer.pictures[0].parent}")
    return 0 if answer.found else NOT_FOUND
