"""Gaussians with a query, as a Scene."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.codes import Codes
from impasto.core.gaussians import take_rows
from impasto.core.protocols import MASK, RELEVANCY, Render, RenderOptions
from impasto.core.splats import mean_depth
from impasto.core.trim import Trim
from impasto.splat.floaters import clump_sizes
from impasto.splat.language.field import LanguageField
from impasto.splat.language.query import Query
from impasto.splat.scene import SplatScene

LEAST_ALPHA = 0.5  # of a pixel in a mask
STRAYS = 0.02  # of a selection; a clump of it that is smaller, and apart, is left out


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
        rows, splats = self.drawing.project(self.model, camera, options)
        tiles = kernels.bin_tiles(splats, camera.width, 0, camera.height)
        colour, alpha, depth = kernels.blend(splats, tiles, options.background, depth=True)
        assert alpha is not None and depth is not None
        cosines = kernels.blend_cosines(splats, tiles, self.codes.of_rows(rows), query.comparison)
        relevancy = query.relevancy(cosines).mul_(alpha > LEAST_ALPHA)
        layers = {RELEVANCY: relevancy, MASK: relevancy >= query.threshold}
        return Render(colour, alpha, mean_depth(depth, alpha), layers)

    def matching(self) -> Tensor:
        """bool [N]: the Gaussians of what was asked for."""
        return self.query.of_codes(self.codes) >= self.query.threshold

    def selected(self) -> Tensor:
        """Those, less any crumbs that lie apart from the rest."""
        matching = self.matching()
        rows = matching.nonzero()[:, 0]
        strays = clump_sizes(take_rows(self.model, rows)) < STRAYS * len(rows)
        return matching.index_fill_(0, rows[strays], False)

    def part(self, rows: Tensor) -> SplatScene:
        return SplatScene(
            take_rows(self.model, rows), self.kernels, self.near, self.up, self.antialiased
        )
