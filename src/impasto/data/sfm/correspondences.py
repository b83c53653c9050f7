"""The features of a project's photos, and the matches that have been verified between them."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from impasto.core.callbacks import Report
from impasto.data.sfm import database, pairs
from impasto.data.sfm.features import Detail, Features, find_features
from impasto.data.sfm.job import RawPhoto
from impasto.data.sfm.matching import match, principal_axes
from impasto.data.sfm.pairs import Pair

Item = TypeVar("Item")
Matched = tuple[Pair, NDArray[np.uint32]]  # with the rows of its matches in each photo

ALL_PAIRS_UP_TO = 20  # photos


class Search(NamedTuple):
    detail: Detail
    in_time: int  # partners for each photo
    on_the_map: int
    alike: int


class Correspondences:
    """They are kept in COLMAP's database, in a new folder `work`."""

    def __init__(
        self,
        project: Path,
        photos: Sequence[RawPhoto],
        search: Search,
        work: Path,
        threads: int,
        report: Report,
    ) -> None:
        self._threads, self._report, self.database = threads, report, work / "database.db"
        self._photos = photos
        self._matched: set[Pair] = set()
        work.mkdir()
        self.features = self._found(project, search)
        database.write_photos(self.database, photos, self.features)
        descriptors = [own.descriptors for own in self.features]
        self.looks, self._axes = pairs.global_descriptors(descriptors), principal_axes(descriptors)
        self.match("Matching photos", self._first_pairs(search))

    def match(self, stage: str, chosen: set[Pair]) -> None:
        new, self._matched = sorted(chosen - self._matched), chosen | self._matched
        with ThreadPoolExecutor(self._threads) as pool:
            found = self._counted(stage, pool.map(self._matched_rows, new), len(new))
            database.add_matches(
                self.database, self._usable(zip(new, found, strict=True)), self._threads
            )

    def _found(self, project: Path, search: Search) -> list[Features]:
        found = find_features(project, self._photos, search.detail, self._threads)
        return list(self._counted("Finding features", found, len(self._photos)))

    def _first_pairs(self, search: Search) -> set[Pair]:
        photos, everyone = self._photos, range(len(self._photos))
        chosen = set(combinations(everyone, 2)) if len(photos) <= ALL_PAIRS_UP_TO else set()
        chosen |= pairs.neighbours_in_time(photos, search.in_time)
        chosen |= pairs.neighbours_on_the_map(photos, search.on_the_map)
        chosen |= pairs.similar_images(self.looks, search.alike, everyone)
        return chosen | pairs.loop_closures(self.looks, photos)

    def _matched_rows(self, pair: Pair) -> NDArray[np.uint32]:
        first, second = (self.features[index].descriptors for index in pair)
        return match(first, second, self._axes)

    def _usable(self, found: Iterable[Matched]) -> Iterable[Matched]:
        return found

    def _counted(self, stage: str, items: Iterator[Item], count: int) -> Iterator[Item]:
        self._report(stage, 0)
        for done, item in enumerate(items, start=1):
            yield item
            self._report(stage, done / count)
