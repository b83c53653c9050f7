"""Several runs side by side: what each scored, how it got there, and how their settings differ."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from impasto.data.capture import Photo
from impasto.run.config import Config
from impasto.run.folder import Run
from impasto.train.config.registry import KINDS
from impasto.train.evaluation.scores import Evaluation


@dataclass(frozen=True)
class ComparedRun:
    folder: Path
    evaluation: Evaluation
    steps: int
    curve: Sequence[Mapping[str, float]]  # the lines of its metrics log

    @property
    def seconds(self) -> float:
        """Of training, without loading."""
        return self.curve[-1]["seconds"] if self.curve else 0.0


@dataclass(frozen=True)
class Comparison:
    runs: tuple[ComparedRun, ...]
    differences: dict[str, list[Any]]  # each run's value, by the setting's key
    same_views: bool  # whether all were scored on the same photos
    page: Path

    def to_json(self) -> dict[str, Any]:
        runs = [
            {"run": str(run.folder), **run.evaluation.to_json()}
            | {"steps": run.steps, "seconds": run.seconds, "curve": run.curve}
            for run in self.runs
        ]
        return {**vars(self), "runs": runs, "page": str(self.page)}

    def table(self) -> list[list[str]]:
        """A heading, and a row for each run. A column that no run has is left out."""
        columns: dict[str, list[str]] = {"Run": [str(run.folder) for run in self.runs]}
        for heading, name, form in (
            ("PSNR", "psnr", ".2f"),
            ("Corrected", "psnr_corrected", ".2f"),
            ("SSIM", "ssim", ".4f"),
            ("LPIPS", "lpips", ".4f"),
            ("Gaussians", "gaussians", ","),
        ):
            values = [getattr(run.evaluation, name) for run in self.runs]
            if any(value is not None for value in values):
                columns[heading] = ["" if v is None else format(v, form) for v in values]
        columns["Steps"] = [f"{run.steps:,}" for run in self.runs]
        columns["Seconds"] = [f"{run.seconds:.1f}" for run in self.runs]
        return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def differences(configs: Sequence[Config]) -> dict[str, list[Any]]:
    """A section that some runs lack is shown as "on", or None."""
    return dict(_differing([config.to_json() for config in configs]))


def _differing(sections: Sequence[Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    """Only the runs that have a section are compared within it, unless it is a part's."""
    having = [section for section in sections if isinstance(section, dict)]
    for name in dict.fromkeys(name for section in having for name in section):
        values = [own.get(name) if isinstance(own, dict) else None for own in sections]
        shown = ["on" if isinstance(value, dict) else value for value in values]
        compared = [v for v, own in zip(shown, sections, strict=True) if isinstance(own, dict)]
        in_a_part = prefix.count(".") == 3 and prefix.split(".")[1] in KINDS
        if any(value != compared[0] for value in (shown if in_a_part else compared)):
            yield prefix + name, shown
        yield from _differing(values, f"{prefix}{name}.")


def common_photos(runs: Sequence[Run]) -> tuple[list[list[Photo]], bool] | None:
    """Each run's record of the photos that all held out, or else that all trained on.

    Also says whether they were held out. None if there are neither.
    """
    for split in ("test", "train"):
        every = [{p.name: p for p in getattr(run.manifest, split)} for run in runs]
        names = [name for name in every[0] if all(name in own for own in every)]
        # Photos from different captures often share a name. A run of 0.1.0 has no digests.
        names = [n for n in names if len({own[n].digest for own in every} - {None}) <= 1]
        if names:
            return [[own[name] for name in names] for own in every], split == "test"
    return None
