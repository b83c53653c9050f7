"""What a run takes from --init: Gaussians in the right place, a split, and the user's edits."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy
import torch

from impasto.core.callbacks import Notify
from impasto.core.edits import Edits
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.protocols import Method, ViewSource
from impasto.core.trim import Trim
from impasto.core.world_frame import as_vector
from impasto.data.capture import Capture, Photo
from impasto.data.files import read_bytes, read_json
from impasto.ops.setup import Setup
from impasto.run.config import Config
from impasto.run.folder import CAMERA_PATHS, LANGUAGE, Run
from impasto.run.scenes import is_splat_file, read_splats
from impasto.splat.formats.file import SplatFile
from impasto.splat.language.field import LanguageField, fingerprint
from impasto.train.config.request import Request
from impasto.train.startup.alignment import Pair, Similarity, align, common_photos
from impasto.train.startup.pose_check import resembles_photos


def run_named_by(config: Config) -> Run | None:
    init = None if config.init is None else Path(config.init)
    return None if init is None or is_splat_file(init) else Run.open(init)


def with_inherited(request: Request) -> Request:
    """Left out, --test-every and --background stay as they were."""
    if (earlier := run_named_by(request.config)) is None:
        return request
    data = earlier.config.data
    named = None if data.random_background == "always" else data.background
    return replace(
        request, inherited={"data": {"test_every": data.test_every, "background": named}}
    )


@dataclass(frozen=True)
class InitRun:
    run: Run
    pairs: Sequence[Pair]
    # To the new capture's coordinates. With None, they can only be taken to be the same.
    alignment: Similarity | None
    trim: Trim  # read early, so that a damaged one stops the job before a run is replaced
    edits: Edits

    @classmethod
    def of(cls, config: Config, photos: Sequence[Photo]) -> InitRun | None:
        if (run := run_named_by(config)) is None:
            return None
        pairs = common_photos(run.manifest.photos, photos)
        if (alignment := align(pairs)) is None:  # then a shared name is a coincidence
            pairs = [(old, new) for old, new in pairs if old.digest and old.digest == new.digest]
        return cls(run, pairs, alignment, run.load_trim(), run.load_edits())

    def split(self, capture: Capture, config: Config, notify: Notify) -> Capture:
        """What it held out stays held out, and what it was fitted to can never be."""
        was_held = {photo.name for photo in self.run.manifest.test}
        asked = {photo.name for photo in capture.test}
        held = asked - {new.name for _, new in self.pairs}
        held |= {new.name for old, new in self.pairs if old.name in was_held}
        if held == asked:
            return capture
        if not held:
            raise ImpastoError(
                f"{self.run.folder} was fitted to every photo that would be held out, so they "
                "cannot score a run that starts from it. Leave out --test-every, or --init."
            )
        if config.data.test_every != self.run.config.data.test_every:
            notify(f"The photos of {self.run.folder} keep its split. Only new ones are split anew.")
        train = tuple(photo for photo in capture.photos if photo.name not in held)
        if not train:
            raise ImpastoError(
                f"{self.run.folder} held out every photo of {capture.root}. Give some others."
            )
        return replace(
            capture, train=train, test=tuple(p for p in capture.photos if p.name in held)
        )

    def with_unit(self, capture: Capture) -> Capture:
        """The run's unit and level, where the capture has none of its own."""
        frame, alignment = self.run.manifest.frame, self.alignment
        if alignment is None:
            return capture
        metres = frame.metres and frame.metres / alignment.scale
        up = as_vector(alignment.rotation @ frame.up) if frame.level else None
        if alignment.is_identity:  # then its exports go on where they were
            return replace(capture, metres=metres or capture.metres, up=up or capture.up)
        return replace(capture, metres=capture.metres or metres, up=capture.up or up)

    def copy_edits_to(self, run: Run, notify: Notify) -> None:
        """The trim, the edits and the camera paths, in the new run's coordinates."""
        if self.edits != Edits():
            move = self._to_scene(run)
            run.save_edits(self.edits.moved(move.scale, move.rotation, move.shift))
        if trim := self.trim:
            run.save_trim(replace(trim, crop=trim.crop and self._to_scene(run).of_box(trim.crop)))
        for path in sorted((self.run.folder / CAMERA_PATHS).glob("*.json")):
            try:
                content = self._moved_path(path)
            except (ImpastoError, ValueError, KeyError, TypeError):
                notify(f"{path} is not a path that impasto can move to the new run's coordinates.")
                continue
            target = run.folder / CAMERA_PATHS / path.name
            if not target.exists():
                with atomic_write(target) as file:
                    file.write(content)
            elif read_bytes(target) != content:
                run.save_camera_path(content)

    def copy_language_field_to(self, run: Run, notify: Notify) -> None:
        """Once the run has finished, each of its Gaussians takes the nearest old one's codes."""
        if not (self.run.folder / LANGUAGE).exists():
            return
        if run.config.method != "splat":
            notify(f"The language field stays with {self.run.folder}: a moving scene has none.")
            return
        old, new = (read_splats(each.folder).gaussians for each in (self.run, run))
        field = LanguageField.load(self.run.folder / LANGUAGE, old)
        tree = scipy.spatial.KDTree(self._to_scene(run).of_points(old.means.double().numpy()))
        nearest = torch.from_numpy(tree.query(new.means, workers=torch.get_num_threads())[1])
        replace(field.of_rows(nearest), geometry=fingerprint(new)).save(run.folder / LANGUAGE)

    def _to_scene(self, run: Run) -> Similarity:
        origins = (np.array(each.manifest.frame.origin) for each in (self.run, run))
        return (self.alignment or Similarity.identity()).between(*origins)

    def _moved_path(self, path: Path) -> bytes:
        if self.alignment is None or self.alignment.is_identity:
            return read_bytes(path)
        fields = read_json(path)
        if "impasto" not in fields:
            raise ValueError("nerfstudio's paths are in coordinates of their own")
        for frame in fields["camera_path"]:
            pose = np.array(frame["camera_to_world"], float).reshape(4, 4)
            pose[:3, :3] = self.alignment.rotation @ pose[:3, :3]
            pose[:3, 3] = self.alignment.of_points(pose[:3, 3])
            frame["camera_to_world"] = pose.ravel().tolist()
        return json.dumps(fields).encode()


def start_aligned(
    start: Callable[[SplatFile | None], Method],
    setup: Setup,
    views: ViewSource,
    init: SplatFile | None,
    earlier: InitRun | None,
    notify: Notify,
) -> Method:
    """The first state of a new run. A scene that starts it is aligned, checked, or refused."""
    alignment = earlier.alignment if earlier else None
    if init is None or alignment is None:
        method = start(init)
        if init is not None:
            _require_same_coordinates(setup, method, views, init)
        return method
    if not alignment.is_identity:
        notify(f"Aligned {setup.config.init} to this capture by their common photos.")
        init = alignment.of_file(init)
    return start(init)


def _require_same_coordinates(
    setup: Setup, method: Method, views: ViewSource, init: SplatFile
) -> None:
    # Gaussians that all have one opacity were never fitted, and so look like no photo.
    fitted = setup.group.total(len(init.gaussians.opacity_logits.unique()) > 1)
    if fitted and not resembles_photos(method.scene(), views) and setup.group.is_leader:
        raise ImpastoError(
            f"{setup.config.init} looks like none of the photos from their cameras, so it is not "
            "in the capture's own coordinates. Give --init a run that has three or more photos in "
            "common with the capture, to align it by, or leave --init out."
        )


def inherit_language_field(run: Run, notify: Notify) -> None:
    try:
        if earlier := InitRun.of(run.config, run.manifest.photos):
            earlier.copy_language_field_to(run, notify)
    except ImpastoError as error:
        notify(f"No language field was carried over from --init. {error}")
