"""Gaussians with a query, as a Scene."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn.functional import max_pool2d

from impasto.core.arrays.codes import Codes
from impasto.core.arrays.splats import mean_depth
from impasto.core.camera import Camera, spread_cameras
from impasto.core.gaussians import take_rows
from impasto.core.protocols import MASK, RELEVANCY, Render, RenderOptions
from impasto.core.trim import Trim
from impasto.splat.language.coverage import covered
from impasto.splat.language.field import LanguageField
from impasto.splat.language.query import Query
from impasto.splat.pruning.clusters import cluster_sizes
from impasto.splat.scene import SplatScene

LEAST_ALPHA = 0.5  # of a pixel in a mask
LEAST_INSIDE = 0.8  # a Gaussian's share within the masks, over that of the usual one
STRAYS = 0.02  # of a selection; a cluster of it that is smaller, and apart, is left out
_GHOSTLY = -3.5  # an opacity logit at which Gaussians hardly hide each other
_VOTING_VIEWS, _VOTING_SIDE = 24, 256


@dataclass(frozen=True)
class QueriedScene(SplatScene):
    codes: Codes = field(kw_only=True)
    query: Query = field(kw_only=True)

    @classmethod
    def of(cls, scene: SplatScene, language: LanguageField, query: Query) -> QueriedScene:
        settings = scene.model, scene.kernels, scene.near, scene.up, scene.antialiased
        return cls(*settings, codes=language.levels[query.level].codes, query=query)

    def trimmed(self, trim: Trim) -> QueriedScene:
        if not trim:
            return self
        rows = self.rows_kept(trim)
        return replace(self, model=take_rows(self.model, rows), codes=self.codes.of_rows(rows))

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        if not {RELEVANCY, MASK} & set(options.layers):
            return super().render(camera, options)
        kernels, query = self.kernels, self.query
        frame = self.frame(camera, options)
        asked = self.codes.of_rows(frame.rows), query.probe, options.background
        (colour, alpha, depth), cosines = kernels.blend_cosines(
            frame.splats, frame.band.tiles, *asked
        )
        assert alpha is not None and depth is not None
        relevancy = query.relevancy(cosines).mul_(alpha > LEAST_ALPHA)
        layers = {RELEVANCY: relevancy, MASK: relevancy >= query.threshold}
        return Render(colour, alpha, mean_depth(depth, alpha), layers)

    def matching(self, cameras: Sequence[Camera]) -> Tensor:
        """bool [N]: the Gaussians of what was asked for.

        One that other things hide can have any code, so it must also lie mostly within the masks.
        """
        matching = self.query.of_codes(self.codes) >= self.query.threshold
        rows = matching.nonzero()[:, 0]
        own, options = take_rows(self.model, rows), RenderOptions(layers=(MASK,))
        own.opacity_logits.fill_(_GHOSTLY)
        inside, views = own.means.new_zeros(2, len(rows))
        for camera in (c.within(_VOTING_SIDE) for c in spread_cameras(cameras, _VOTING_VIEWS)):
            mask = max_pool2d(self.render(camera, options).layers[MASK].float()[None], 3, 1, 1)
            frame = self.with_model(own).frame(camera)
            planes = torch.cat([mask, torch.ones_like(mask), mask])
            within, whole, _ = covered(frame, planes).unbind(1)
            inside.index_add_(0, frame.rows, within / whole.clamp(min=1e-20))
            views.index_add_(0, frame.rows, (whole > 0).float())
        shares = inside / views.clamp(min=1)
        usual = shares.median()  # which is low for a thing that is often hidden
        return matching.index_fill_(0, rows[shares < LEAST_INSIDE * usual], False)

    def selected(self, cameras: Sequence[Camera]) -> Tensor:
        """Those, less any crumbs that lie apart from the rest."""
        matching = self.matching(cameras)
        rows = matching.nonzero()[:, 0]
        strays = cluster_sizes(take_rows(self.model, rows)) < STRAYS * len(rows)
        return matching.index_fill_(0, rows[strays], False)

    def part(self, rows: Tensor) -> SplatScene:
        return self.with_model(take_rows(self.model, rows))
