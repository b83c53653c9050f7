"""From photos to one model: quickly first, and then in the way that suits whatever went wrong."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

from impasto.core.callbacks import Report
from impasto.data.sfm import coordinates, database, failures, fisheyes, joining, mapping, pairs
from impasto.data.sfm.correspondences import ALL_PAIRS_UP_TO, Correspondences, Search
from impasto.data.sfm.features import Detail
from impasto.data.sfm.job import RawPhoto
from impasto.data.sfm.mapping import Model

FIRST = Search(Detail(side=1600, enlargement=1.5, count=4096), in_time=3, on_the_map=6, alike=10)
FIRST_OF_MANY = FIRST._replace(detail=replace(FIRST.detail, count=2500))  # they overlap more
SECOND = Search(Detail(side=2880, enlargement=3.0, count=8192), in_time=5, on_the_map=10, alike=16)
ALIKE_FOR_STRAYS = 50
EVERY_PAIR_UP_TO = 40  # photos left out, each of which is then matched with all the others
ENOUGH = 0.9  # of the photos; the few that are left are seldom worth starting again for
FISHEYE_GAIN = 1.02  # in observations, that a fisheye must bring if it poses no more photos


class Posing(NamedTuple):
    model: Model | None
    failures: dict[str, str]  # by the photo's name

    def is_enough(self, wanted: int) -> bool:
        """Of that many photos."""
        return len(self.failures) <= (1 - ENOUGH) * wanted + 1e-9


def in_more_detail(report: Report) -> Report:
    return lambda stage, done: report(f"{stage}, in more detail", done)


def pose_photos(
    project: Path,
    photos: Sequence[RawPhoto],
    work: Path,
    threads: int,
    report: Report,
    on_model: Callable[[Model], None],
) -> Posing:
    """Photos that have a pose keep it. `on_model` sees each model as it grows."""
    first = FIRST if len(photos) <= ALL_PAIRS_UP_TO else FIRST_OF_MANY
    given = sum(photo.pose is not None for photo in photos)
    results: list[Posing] = []
    for search, tell in ((first, report), (SECOND, in_more_detail(report))):
        found = Correspondences(project, photos, search, work / str(len(results)), threads, tell)
        results.append(Attempt(project, photos, found, threads, tell, on_model).run())
        if results[-1].is_enough(len(photos) - given):
            break
    return min(results, key=lambda result: len(result.failures))


def _posed(models: Sequence[Model]) -> set[int]:
    """The photos of the first."""
    return {image_id - 1 for model in models[:1] for image_id in model.reg_image_ids()}


class Attempt:
    """With one set of features. Lists of models have the largest first, and may be empty."""

    def __init__(
        self,
        project: Path,
        photos: Sequence[RawPhoto],
        found: Correspondences,
        threads: int,
        report: Report,
        on_model: Callable[[Model], None],
    ) -> None:
        self._on_model = on_model
        self.project, self.photos, self.threads, self.report = project, photos, threads, report
        self._found, self._given = found, coordinates.given_poses(photos)

    def run(self) -> Posing:
        photos = self.photos
        models = self._as_fisheyes(self._solved("Solving for poses"))
        if len(_posed(models)) < len(photos):
            models = self._with_strays(models)
        if models:
            self._finish(models[0])
        counts = [len(found.positions) for found in self._found.features]
        causes = failures.causes(
            counts, database.verified_pairs(self._found.database), _posed(models)
        )
        return Posing(next(iter(models), None), {photos[i].name: causes[i] for i in causes})

    def _solved(self, stage: str) -> list[Model]:
        if not self._given:
            return self._map(stage, None, lenient=False)
        poses = coordinates.centred(self._given)
        start = mapping.triangulated(self._found.database, poses, {}, self.threads)
        return self._map(stage, start, lenient=False) or [start]

    def _as_fisheyes(self, models: list[Model]) -> list[Model]:
        """The same matches through fisheye lenses, if there is cause and they explain more."""
        ordinary, cameras = self._found.database, database.cameras_of(self._found.database)
        focals = fisheyes.suspects(self.project, self.photos, cameras, next(iter(models), None))
        if not focals:
            return models
        self._found.database = Path(shutil.copy(ordinary, ordinary.with_stem("fisheyes")))
        database.make_fisheyes(self._found.database, focals, self.threads)
        others = self._solved("Solving for poses with a fisheye lens")
        old, new = (
            sum(m.compute_num_observations() for m in part[:1]) for part in (models, others)
        )
        if (len(_posed(others)), new) > (len(_posed(models)), FISHEYE_GAIN * old):
            return others
        self._found.database = ordinary
        return models

    def _with_strays(self, models: list[Model]) -> list[Model]:
        """More pairs for the photos left out, a more lenient mapper, and then the other models."""
        posed, everyone = sorted(_posed(models)), range(len(self.photos))
        strays = sorted(set(everyone) - set(posed))
        if len(strays) <= EVERY_PAIR_UP_TO:
            more = {
                (min(pair), max(pair)) for pair in product(strays, everyone) if len(set(pair)) > 1
            }
        else:  # a group that was left out looks most like itself, so the posed photos count apart
            more = pairs.similar_images(self._found.looks, ALIKE_FOR_STRAYS // 2, strays, strays)
            more |= pairs.similar_images(self._found.looks, ALIKE_FOR_STRAYS // 2, strays, posed)
        self._found.match("Matching the photos left out", more)
        stage = "Posing the photos left out"
        if not models:
            models = self._map(stage, None, lenient=True)
        best = self._grown(stage, models[0]) if models else None
        for other in models[1:]:
            assert best is not None
            if _posed([other]) - _posed([best]):
                both = joining.joined(best, other, self._found.database, self.threads)
                best = best if both is None else self._grown("Joining models", both)
        return [] if best is None else [best]

    def _grown(self, stage: str, start: Model) -> Model:
        found = [start, *self._map(stage, start, lenient=True)]
        return max(found, key=lambda model: int(model.num_reg_images()))

    def _finish(self, model: Model) -> None:
        if self._given:
            coordinates.restore(model, self._given)
        else:
            mapping.adjust(model, self.threads)
            coordinates.stand_upright(model, [photo.offset for photo in self.photos])
        mapping.colour_points(model, self._found.features)

    def _map(self, stage: str, start: Model | None, *, lenient: bool) -> list[Model]:
        count = 0 if start is None else start.num_reg_images()

        def on_posed(model: Model) -> None:
            nonlocal count
            count += 1
            self._on_model(model)
            self.report(stage, min(1.0, count / len(self.photos)))

        self.report(stage, min(1.0, count / len(self.photos)))
        fixed = bool(self._given)
        return mapping.models_of(
            self._found.database, start, self.threads, on_posed, lenient=lenient, fixed=fixed
        )
