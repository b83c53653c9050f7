import pytest
import torch

from impasto.core.arrays.codes import Codes, CosineQuery
from support.scenes import (
    REFERENCE,
    assert_same_image,
    assert_same_rows,
    lens_for,
    noise,
    random_gaussians,
)

ATOMS, WIDTH, TOP, BOTTOM = 7, 45, 16, 37


def setting(count):
    splats = REFERENCE.project(random_gaussians(count), lens_for(WIDTH, BOTTOM)).splats
    indices = (noise(1, len(splats), 4).sigmoid() * ATOMS).short()  # with repeats in a row
    return splats, Codes(indices, noise(2, len(splats), 4).softmax(dim=1))


@pytest.mark.parametrize("count", [0, 1, 150])
def test_codes_and_their_gradient_match_the_reference(kernels, count):
    splats, codes = setting(count)
    tiles, band = (k.bin_tiles(splats, WIDTH, TOP, BOTTOM) for k in (kernels, REFERENCE))
    image = kernels.blend_codes(splats, tiles, codes, ATOMS)
    exact = codes._replace(weights=codes.weights.double())
    assert_same_image(image, REFERENCE.blend_codes(splats.double(), band, exact, ATOMS))
    assert torch.allclose(
        image.sum(dim=0), kernels.blend(splats, tiles, (0, 0, 0)).alpha, atol=1e-5
    )

    d_image = noise(3, *image.shape)
    right = REFERENCE.blend_codes_backward(splats.double(), band, codes.indices, d_image.double())
    assert_same_rows(
        kernels.blend_codes_backward(splats, tiles, codes.indices, d_image), right, 0.02
    )


def test_no_image_of_features_is_needed(kernels):
    (splats, codes), atoms, wanted = setting(150), noise(4, ATOMS, 20), noise(5, 20, 3)
    tiles = kernels.bin_tiles(splats, WIDTH, TOP, BOTTOM)
    every = torch.arange(20, dtype=torch.int16).repeat(len(splats), 1)
    dense = Codes(every, (codes.weights[..., None] * atoms[codes.indices.long()]).sum(dim=1))
    features = kernels.blend_codes(splats, tiles, dense, 20)
    coefficients = kernels.blend_codes(splats, tiles, codes, ATOMS)
    assert torch.allclose(features, torch.einsum("khw,kf->fhw", coefficients, atoms), atol=1e-5)

    comparison, background = CosineQuery(atoms @ atoms.T, atoms @ wanted), (0.2, 0.5, 0.9)
    picture, cosines = kernels.blend_cosines(splats, tiles, codes, comparison, background)
    for ours, plain in zip(
        picture, kernels.blend(splats, tiles, background, depth=True), strict=True
    ):
        assert torch.allclose(ours, plain, atol=1e-5)
    explicit = torch.einsum("fhw,fq->qhw", torch.nn.functional.normalize(features, dim=0), wanted)
    assert explicit.abs().max() > 1
    assert torch.allclose(cosines, explicit, atol=1e-3)
