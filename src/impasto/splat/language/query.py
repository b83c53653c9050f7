"""From words, or a point in a picture, to how relevant each pixel and each Gaussian is."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from impasto.core.arrays.codes import LEAST_SQUARE, Codes, CosineQuery
from impasto.core.arrays.splats import CENTRE
from impasto.core.camera import Camera
from impasto.core.options import LevelName
from impasto.splat.language.encoding import Encoder
from impasto.splat.language.field import LanguageField
from impasto.splat.language.segmenting import LEVELS
from impasto.splat.scene import SplatScene

NEGATIVES = ("object", "things", "stuff", "texture")
PHRASE = "a photo of a {}."
SHARPNESS = 10.0
# A mask begins below the best match by this share of its lead over even odds, or by at least this.
SLACK_SHARE, LEAST_SLACK = 0.4, 0.04
LEAST_MATCH = 12  # Gaussians that make up the best match
LEAST_KNOWN = 0.5  # of a code or a pixel that must be more than unmasked surface
EXAMPLE_COSINE = 0.75  # the cosine at which an example's relevancy is even
COARSER_BONUS = 1.1  # on a level's support, when choosing one for an example
_SPOT = 3  # pixels across, of an example
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Query:
    level: int
    comparison: CosineQuery  # with the wanted vector, then any that it must beat
    baseline: float  # a cosine that it must beat too
    peak: float = 1.0  # the best match's relevancy
    threshold: float = 0.5  # of the mask; above 1 if nothing was found

    @property
    def found(self) -> bool:
        return self.threshold <= 1

    @cached_property
    def probe(self) -> CosineQuery:
        """The comparison, and a last product that is positive only where enough is known.

        That is Σ amount · (known − LEAST_KNOWN) over the atoms. Dividing by the feature's length
        keeps its sign, so a pixel's test needs no blend of its own.
        """
        gram, products = self.comparison
        known = (gram.diagonal() > 0).to(products)
        return CosineQuery(gram, torch.cat([products, known[:, None] - LEAST_KNOWN], dim=1))

    def relevancy(self, probed: Tensor) -> Tensor:
        """From the cosines [Q + 1, ...] of `probe` to [...], in [0, 1]."""
        wanted, rivals, known = probed[0], probed[1:-1], probed[-1] > 0
        best = rivals.amax(dim=0).clamp_(min=self.baseline) if len(rivals) else self.baseline
        return (wanted - best).mul_(SHARPNESS).sigmoid_().mul_(known)

    def of_codes(self, codes: Codes) -> Tensor:
        """Each Gaussian's own relevancy."""
        gram, products = self.probe
        parts = []
        for indices, weights in zip(*(array.split(_ROWS_AT_ONCE) for array in codes), strict=True):
            atoms = indices.long()
            pairs = gram[atoms[:, :, None], atoms[:, None]] * weights[:, :, None] * weights[:, None]
            dots = (products[atoms] * weights[..., None]).sum(dim=1)
            cosines = dots.T / pairs.sum(dim=(1, 2)).clamp(min=LEAST_SQUARE).sqrt()
            parts.append(self.relevancy(cosines))
        return torch.cat(parts)


def by_text(field: LanguageField, encoder: Encoder, text: str, level: LevelName) -> Query:
    """At the granularity with the best match, unless one is named."""
    vectors = encoder.of_texts([PHRASE.format(re.sub(r"(?i)^(an?|the) ", "", text)), *NEGATIVES])
    queries = []
    for index in _levels(level):
        meanings = field.levels[index].meanings
        comparison = CosineQuery(meanings @ meanings.T, meanings @ vectors.T.to(meanings))
        query = Query(index, comparison, encoder.least_cosine)
        relevancy = query.of_codes(field.levels[index].codes)
        best = relevancy.topk(min(LEAST_MATCH, len(relevancy))).values.tolist()
        queries.append(replace(query, peak=min(best, default=0.0)))
    query = max(queries, key=lambda query: query.peak)
    slack = max(LEAST_SLACK, SLACK_SHARE * (query.peak - 0.5))
    return replace(query, threshold=query.peak - slack if query.peak > 0.5 else 2.0)


def by_example(
    field: LanguageField, scene: SplatScene, camera: Camera, x: float, y: float, level: LevelName
) -> Query:
    """The thing at that pixel, at the granularity that most views agree on, unless one is named."""
    kernels = scene.kernels
    # Projected for the whole picture, since a splat's shape depends on the field of view.
    raster = scene.renderer.settings_for(scene.model, camera)
    rows, splats = projected = kernels.project(scene.model, raster)
    splats[:, CENTRE] += torch.tensor([_SPOT / 2 - x, _SPOT / 2 - y]).to(splats)
    tiles, choices = scene.renderer.frame_of(projected, camera.resized(_SPOT, _SPOT)).band.tiles, []
    for index in _levels(level):
        dictionary, support, codes = field.levels[index]
        image = kernels.blend_codes(splats, tiles, codes.of_rows(rows), len(dictionary))
        amounts = image.mean(dim=(1, 2))
        products = dictionary @ normalize(amounts @ dictionary, dim=0)
        query = Query(
            index, CosineQuery(dictionary @ dictionary.T, products[:, None]), EXAMPLE_COSINE
        )
        if float(amounts[dictionary.any(dim=1)].sum()) < LEAST_KNOWN:  # nothing is there
            query = replace(query, peak=0.0, threshold=2.0)
        choices.append((query.found, float(amounts @ support) * COARSER_BONUS**index, query))
    return max(choices, key=lambda choice: choice[:2])[2]


def _levels(level: LevelName) -> list[int]:
    return [index for index, name in enumerate(LEVELS) if level in (name, "auto")]
