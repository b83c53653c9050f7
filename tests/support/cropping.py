"""Crops of the demo scene, saved in a copy of a run."""

import shutil

import numpy as np

from impasto.core.trim import Box, Trim
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene

NOWHERE = Box(np.array([0, -30.0, 0]), np.eye(3), np.ones(3))


def aside(run):
    """Some of the floor, out of the first view: under its camera."""
    eye = OpenedScene.open(run).framing.eye
    return Box(eye * [0.55, 0, 0.55], np.eye(3), np.array([0.9, 0.6, 0.9]))


def cropped(run, folder, box):
    copy = shutil.copytree(run, folder / "cropped")
    Run.open(copy).save_trim(Trim(box))
    return copy
