import pytest
import torch

from impasto.core.arrays.splats import CENTRE, COLOUR, DEPTH, OPACITY, WHITENING, Layers
from impasto.core.gaussians import take_rows
from impasto.ops.reference.methods import packed, unpacked
from support.scenes import (
    BACKGROUND,
    REFERENCE,
    assert_same_rows,
    doubled,
    lens_for,
    noise,
    noise_like,
    random_gaussians,
)


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize(("count", "degree"), [(150, 3), (150, 0), (1100, 1), (1, 2), (0, 3)])
def test_projections_products_match_the_reference(kernels, count, degree, antialiased):
    gaussians, raster = random_gaussians(count), lens_for(degree=degree, antialiased=antialiased)
    wide, changes = doubled(gaussians), noise_like(gaussians)
    rows = kernels.project(gaussians, raster).rows
    ours = kernels.project_tangent(gaussians, raster, rows, changes)
    right = REFERENCE.project_tangent(wide, raster, rows, doubled(changes))
    for columns in (CENTRE, WHITENING, OPACITY, COLOUR, DEPTH):
        assert_same_rows(ours[:, columns], right[:, columns])

    roots = noise(1, len(rows), 9, 9)
    roots[:, 6:, 6:] *= torch.eye(3)
    for name, given in (
        ("project_backward_add", noise(2, len(rows), 12)),
        ("project_diagonal_add", packed(roots @ roots.mT)),
    ):
        totals, wanted = (g._make(torch.full_like(a, 1e-3) for a in g) for g in (gaussians, wide))
        getattr(kernels, name)(gaussians, raster, rows, given, totals)
        getattr(REFERENCE, name)(wide, raster, rows, given.double(), wanted)
        for total, right in zip(totals, wanted, strict=True):
            assert_same_rows(total, right)
        unseen = ~torch.isin(torch.arange(count), rows)
        assert all((array == 1e-3).all() for array in take_rows(totals, unseen))


@pytest.mark.parametrize("band", [(45, 0, 37), (3, 0, 40), (40, 16, 35)])
def test_blendings_products_match_the_reference(kernels, band):
    splats = REFERENCE.project(random_gaussians(100), lens_for(band[0], band[2])).splats
    splats[:, OPACITY] *= min(1, band[0] / 32)  # a tiny image would be opaque, and stop early
    changes = noise(1, *splats.shape) * splats.abs().clamp(max=1)
    weights = noise(2, 3, band[2] - band[1], band[0]).square()

    def products(kernels, splats, changes, weights):
        seen = splats, kernels.bin_tiles(splats, *band), BACKGROUND
        return (
            kernels.blend_tangent(*seen, changes),
            kernels.blend_normal(*seen, changes, weights),
            kernels.blend_curvature(*seen, kernels.blend(*seen).colour, weights),
        )

    ours = products(kernels, splats, changes, weights)
    right = products(REFERENCE, splats.double(), changes.double(), weights.double())
    assert_same_rows(ours[0], right[0], 5e-3)
    for columns in (CENTRE, WHITENING, OPACITY, COLOUR):
        assert_same_rows(ours[1][:, columns], right[1][:, columns], 1e-2)
        for others in (CENTRE, WHITENING, OPACITY, COLOUR):
            blocks = (unpacked(result[2])[:, columns][..., others] for result in (ours, right))
            assert_same_rows(*blocks, 1e-2)


def test_the_forward_product_is_the_adjoint_of_the_backward(kernels):
    gaussians, raster = random_gaussians(300), lens_for()
    v, u = noise_like(gaussians), noise(9, 3, 45, 70)
    rows, splats = kernels.project(gaussians, raster)
    seen = splats, kernels.bin_tiles(splats, 70, 0, 45), BACKGROUND
    forward = kernels.blend_tangent(*seen, kernels.project_tangent(gaussians, raster, rows, v))
    backward = gaussians._make(map(torch.zeros_like, gaussians))
    d_splats = kernels.blend_backward(*seen, kernels.blend(*seen), Layers(u))
    kernels.project_backward_add(gaussians, raster, rows, d_splats, backward)
    pulled = sum((a.double() * b).sum() for a, b in zip(v, backward, strict=True))
    assert (forward.double() * u).sum().item() == pytest.approx(pulled.item(), rel=2e-3)


def test_a_colour_that_is_not_finite_spreads_nowhere(kernels):
    gaussians, raster = random_gaussians(60), lens_for()
    gaussians.sh[::3, 2] = torch.nan
    rows, splats = kernels.project(gaussians, raster)
    seen, weights = (
        (splats, kernels.bin_tiles(splats, 70, 0, 45), BACKGROUND),
        torch.ones(3, 45, 70),
    )
    changes = kernels.project_tangent(gaussians, raster, rows, noise_like(gaussians))
    totals = gaussians._make(map(torch.zeros_like, gaussians))
    d_splats = kernels.blend_normal(*seen, changes, weights)
    kernels.project_backward_add(gaussians, raster, rows, d_splats, totals)
    blocks = kernels.blend_curvature(*seen, kernels.blend(*seen).colour, weights)
    kernels.project_diagonal_add(gaussians, raster, rows, blocks, totals)
    assert all(array.isfinite().all() and array.any() for array in totals)


def test_arrays_of_other_shapes_are_refused(kernels):
    gaussians, raster = random_gaussians(20), lens_for()
    rows, splats = kernels.project(gaussians, raster)
    with pytest.raises(ValueError, match="the shapes of the Gaussians"):
        kernels.project_tangent(gaussians, raster, rows, random_gaussians(19))
    tiles = kernels.bin_tiles(splats, 70, 0, 45)
    with pytest.raises(ValueError, match="weights must be"):
        kernels.blend_normal(splats, tiles, BACKGROUND, splats, torch.ones(3, 44, 70))
