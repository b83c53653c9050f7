"""python -m impasto.data.sfm PROJECT WORK THREADS TASK

Poses the photos that PROJECT lists, and writes their model, if they have one, to WORK/model, and
why any were left out to WORK/failures.json. Progress goes to standard output as lines of JSON:
a list for a stage, and an object for the model so far.

This is a process of its own because pycolmap brings its own OpenMP, and aborts on what it does not
expect.
"""

import json
import sys
from pathlib import Path
from typing import cast

from impasto.core.system.throttle import Throttle
from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.adjustment import from_given_poses
from impasto.data.sfm.clips import pose_clips
from impasto.data.sfm.job import FAILURES, MODEL, Contents, Task
from impasto.data.sfm.mapping import Model
from impasto.data.sfm.posing import pose_photos

_LEAST_PAUSE, _MOST_SHARE = 1.0, 0.01  # seconds between models; of the time
_MOST_POINTS = 4000


def _sample_of(model: Model) -> dict[str, list[object]]:
    images, ids = sorted(model.reg_image_ids()), sorted(model.point3D_ids())
    return {
        "poses": [model.image(own).cam_from_world().matrix().tolist() for own in images],
        "points": [model.point3D(own).xyz.tolist() for own in ids[:: 1 + len(ids) // _MOST_POINTS]],
    }


def main(project: Path, work: Path, threads: int, task: Task) -> None:
    def report(stage: str, done: float) -> None:
        print(json.dumps([stage, done]), flush=True)

    throttle = Throttle(_LEAST_PAUSE, _MOST_SHARE)

    def show(model: Model) -> None:
        if throttle.is_due:
            with throttle.working():
                print(json.dumps(_sample_of(model)), flush=True)

    pycolmap.logging.logtostderr = True  # and not to files in the temporary folder
    contents = Contents.read(project)
    photos, pose = contents.photos, pose_clips if contents.moving else pose_photos
    if task == "pose":
        model, failures = pose(project, photos, work, threads, report, show)
    else:
        model, failures = from_given_poses(project, photos, work, threads, report, task), {}
    (work / FAILURES).write_text(json.dumps(failures))
    if model is not None:
        (work / MODEL).mkdir()
        model.write(work / MODEL)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), cast(Task, sys.argv[4]))
