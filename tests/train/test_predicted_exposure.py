import numpy as np

from impasto.demo.still_life import orbit
from impasto.train.evaluation.exposure import ExposurePredictor

CAMERAS = orbit(80, 8, 8)


def errors_for(log_gains):
    predictor = ExposurePredictor.fitted(CAMERAS[::2], log_gains[::2], 4.0)
    np.testing.assert_allclose(np.log(predictor.gains(CAMERAS[2])), log_gains[2], atol=1e-12)
    return np.log([predictor.gains(camera) for camera in CAMERAS[1::2]]) - log_gains[1::2]


def test_exposure_that_follows_the_cameras_aim_is_predicted():
    log_gains = 0.3 * np.array([camera.rotation[2, [0, 1, 0]] for camera in CAMERAS])
    assert errors_for(log_gains).std() < 0.1 * log_gains.std()


def test_random_exposure_is_not_guessed_at():
    log_gains = np.random.default_rng(0).normal(0, 0.2, (80, 3))
    assert errors_for(log_gains).std() < 1.05 * log_gains[1::2].std()
