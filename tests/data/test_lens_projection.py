import numpy as np
import pytest

from impasto.data.lens_projection import project, slopes_at
from impasto.data.lenses import LENS_MODELS, Lens
from support.other_tools import colmap_camera

RAYS = np.vstack([[0, 0, 2], np.random.default_rng(0).normal(size=(2000, 3))])


def lens_of(model, seed):
    if not model.n_focals:
        return Lens.panorama(240, 120)
    random = np.random.default_rng(seed)
    terms = (
        random.uniform(0.3, 1, 2) if model.name in ("EUCM", "FOV") else random.normal(0, 0.03, 12)
    )
    parameters = [*[110, 113][: model.n_focals], 111, 97, *terms][: model.n_parameters]
    return Lens(model, 240, 180, tuple(parameters))


@pytest.mark.parametrize("model", LENS_MODELS, ids=lambda model: model.name)
def test_each_model_agrees_with_colmap(model):
    for seed in range(4):
        lens = lens_of(model, seed)
        ours, theirs = project(lens, RAYS), colmap_camera(lens).img_from_cam(RAYS)
        wider = model.name.endswith("FISHEYE") and "PRISM" not in model.name
        rows = RAYS[:, 2] > (0 if wider else -np.inf)
        np.testing.assert_allclose(ours[rows], theirs[rows], rtol=1e-7, atol=1e-7)
        assert np.isfinite(ours[~rows]).all()
        if model.n_focals:
            middle = np.array([120.0, 90.0])
            expected = colmap_camera(lens).cam_from_img(middle)
            np.testing.assert_allclose(slopes_at(lens, middle), expected, atol=1e-7)
