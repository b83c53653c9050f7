"""A moving run, made to say that one camera filmed it."""

import shutil
from dataclasses import replace

import numpy as np

from impasto import Camera
from impasto.run.folder import Run


def filmed_by_one(moving_run, folder):
    """It travels from the first of the rig's cameras to the second."""
    run = Run.open(shutil.copytree(moving_run, folder))
    photos = run.manifest.train
    first = photos[0].camera
    last = next(p.camera for p in photos if not np.allclose(p.camera.eye, first.eye))
    filmed = []
    for photo, time in zip(photos, np.linspace(0, 1, len(photos)), strict=True):
        eye, sight = (
            (1 - time) * a + time * b
            for a, b in ((first.eye, last.eye), (first.rotation[2], last.rotation[2]))
        )
        camera = Camera.looking_at(
            eye, eye + sight, run.manifest.frame.up, first.fx, first.width, first.height
        )
        filmed.append(replace(photo, camera=replace(camera, time=time)))
    replace(run, manifest=replace(run.manifest, train=tuple(filmed), test=())).save_manifest()
    return folder
