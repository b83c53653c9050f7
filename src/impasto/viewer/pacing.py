"""How large and how often frames may be."""

from impasto.core.camera import Camera

FRAME_SECONDS = 1 / 42  # of work; the rest of a thirtieth of a second is for sending
LEAST_WIDTH = 320
TRAINING_SHARE = 0.12  # of the time, that frames may take from training
_MOST_SAVED = 0.1  # seconds of that share


class Resolution:
    """Finds the size at which a moving camera's frames take the time that they should."""

    def __init__(self) -> None:
        self._pixels = 640.0 * 360

    def shrunk(self, camera: Camera) -> Camera:
        factor = (camera.width * camera.height / self._pixels) ** 0.5
        return camera.downscaled(max(1.0, min(factor, camera.width / LEAST_WIDTH)))

    def learn(self, camera: Camera, seconds: float, wanted: float) -> None:
        # Part of the way, and never far, so that one slow frame does not blur the next.
        change = min(2.0, max(0.4, wanted / max(seconds, 1e-6))) ** 0.4
        self._pixels = camera.width * camera.height * change


class FrameBudget:
    """Seconds that the viewer may draw for, which accrue as training runs."""

    def __init__(self) -> None:
        self.seconds = _MOST_SAVED

    def accrue(self, trained: float) -> None:
        accrued = trained * TRAINING_SHARE / (1 - TRAINING_SHARE)
        self.seconds = min(self.seconds + accrued, max(_MOST_SAVED, accrued))
