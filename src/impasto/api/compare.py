"""`impasto compare`."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from impasto.api.evaluate import scene_to_score, views_of
from impasto.core.camera import spread_indices
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.options import BackendName, DeviceName
from impasto.core.protocols import RenderOptions, view_within
from impasto.export.comparison_page import comparison_page, data_url
from impasto.export.target import check_absent
from impasto.ops.backend import choose_device
from impasto.run.folder import COMPARISON, EVALUATION, METRICS, Run
from impasto.train.evaluation.comparison import ComparedRun, Comparison, common_photos, differences
from impasto.train.evaluation.exposure import ExposurePredictor
from impasto.train.evaluation.lpips import load_lpips
from impasto.train.evaluation.scores import Evaluation, score_views
from impasto.train.events import Listener, Notice, ignore
from impasto.train.metrics import read_metrics

PICTURES, PICTURE_SIDE = 6, 800


def compare(
    runs: Sequence[str | PathLike[str]],
    *,
    out: str | PathLike[str] | None = None,
    data: str | PathLike[str] | None = None,
    resolution: int | None = None,
    lpips: bool | None = None,
    overwrite: bool = False,
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    listener: Listener = ignore,
) -> Comparison:
    """Score runs on the same photos at the same size, and write a page of them side by side.

    The page is `out`, or else compare.html in the first run's eval folder.
    """
    if isinstance(runs, str) or len(runs) < 2:
        raise ImpastoError("Give two or more runs to compare.")
    if resolution is not None and resolution < 1:
        raise ImpastoError(f"--resolution is {resolution}. Give a number of pixels above zero.")
    opened, chosen = [Run.open(Path(run)) for run in runs], choose_device(device)
    if out is not None:
        if Path(out).suffix.lower() != ".html":
            raise ImpastoError(f"--out is {out}. Give a name that ends in .html.")
        check_absent([Path(out)], overwrite=overwrite)
    page = opened[0].folder / EVALUATION / COMPARISON if out is None else Path(out)
    sides = (run.config.data.eval_resolution for run in opened)
    resolution = resolution or min(filter(None, sides), default=None)
    common, network = common_photos(opened), load_lpips(chosen, lpips)
    own_photos = [run.manifest.test or run.manifest.train for run in opened]
    if common is None:
        listener(Notice("These runs have no photos in common, so each is scored on its own."))
    elif any(tuple(some) != own for some, own in zip(common[0], own_photos, strict=True)):
        kind = "held out" if common[1] else "trained on"
        listener(
            Notice(f"The splits differ. Scoring the {len(common[0][0])} photos that all {kind}.")
        )

    compared, pictures = [], dict[tuple[int, str], list[str | None]]()
    for number, run in enumerate(opened):
        for note in run.notes():
            listener(Notice(note))
        photos = own_photos[number] if common is None else common[0][number]
        held_out = bool(run.manifest.test) if common is None else common[1]
        views, background = (
            views_of(run, data, photos, resolution, listener),
            run.config.data.background,
        )
        scene, count = scene_to_score(run, chosen, backend)
        scores = score_views(scene, views, background, None, network, ExposurePredictor.of(run))
        step = run.load_shards()[1].step
        evaluation = Evaluation("test" if held_out else "train", scores, count, None)
        compared.append(
            ComparedRun(run.folder, evaluation, step, read_metrics(run.folder / METRICS, step))
        )
        for index in spread_indices(len(views), PICTURES):
            view = view_within(views, index, PICTURE_SIDE)
            blank = [data_url(view.over(background)), *[None] * len(opened)]
            row = pictures.setdefault((number if common is None else 0, view.name), blank)
            row[1 + number] = data_url(scene.render(view.camera, RenderOptions(background)).colour)

    found = differences([run.config for run in opened])
    comparison = Comparison(tuple(compared), found, common is not None, page)
    with atomic_write(page) as file:
        file.write(
            comparison_page(comparison, [(name, row) for (_, name), row in pictures.items()])
        )
    return comparison
