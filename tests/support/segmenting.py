"""A segmenter that is always right about the demo scene."""

from contextlib import contextmanager

import pytest
import torch
from language import object_ids

from impasto.run.viewing.opened import OpenedScene
from impasto.splat.language import targets


@contextmanager
def true_masks(run):
    """Yields a list of the photos that it has been asked about."""
    opened, asked = OpenedScene.open(run), []
    images = [opened.photo(n, 512).over(opened.background) for n in range(len(opened.photos))]

    class Tracer:
        def __init__(self, *settings):
            pass

        def masks(self, image):
            asked.append(next(n for n, own in enumerate(images) if torch.equal(own, image)))
            ids = torch.from_numpy(object_ids(opened.cameras()[asked[-1]]))
            return ids.unique(return_inverse=True)[1].short().repeat(3, 1, 1)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(targets, "Segmenter", Tracer)
        yield asked
