"""A run or a splat file, opened to be looked at."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch

from impasto.core.callbacks import Notify
from impasto.core.camera import Array, Camera, distinct_poses
from impasto.core.edits import Edits
from impasto.core.errors import ImpastoError
from impasto.core.files.confinement import capture_cache
from impasto.core.files.naming import natural_key
from impasto.core.framing import FIELD_OF_VIEW, USUAL_UP, FieldOfView, Framing, unit
from impasto.core.gaussians import on_device
from impasto.core.options import UP_AXES, BackendName, SpzAxes, UpName
from impasto.core.protocols import Scene
from impasto.core.timing import moves, time_at
from impasto.core.trim import Box, Trim
from impasto.core.view import Colour, View
from impasto.core.world_frame import NEAR_PLANE, Vector
from impasto.data.capture import Photo
from impasto.data.files import is_file
from impasto.data.images.decoding import UndecodableError
from impasto.data.read import root_of
from impasto.data.views import PhotoViews
from impasto.nerf import file as nerf
from impasto.nerf.scene import FieldScene
from impasto.ops.backend import CPU, kernels_for
from impasto.run.folder import Run
from impasto.run.pictures import THUMBNAIL_SIZE
from impasto.run.scenes import is_splat_file, require_field_kernels, scene_of
from impasto.run.sharded import ShardedScene
from impasto.run.viewing.covering import cameras_for
from impasto.run.viewing.layout import Layout, analyse_layout, framing_from_outside, stands_alone
from impasto.splat.dynamic.scene import MovingScene
from impasto.splat.formats.file import SplatFile
from impasto.splat.formats.table import read_splat_file
from impasto.splat.scene import SplatScene

_TIME_SLACK = 0.1  # of the range, which covers a held-out frame just beyond either end
_WIDEST = np.radians(80)  # across a first view of a file, which a 16:9 picture just fits in


@dataclass(frozen=True)
class OpenedScene:
    name: str
    scene: Callable[[], Scene]  # untrimmed, and as it is now
    framing: Framing
    layout: Layout
    origin: Vector  # the scene's coordinates are the capture's less this
    background: Colour
    run: Run | None = None
    notes: tuple[str, ...] = ()  # for the user, from opening it
    field_of_view: FieldOfView = field(default_factory=FieldOfView)  # of default views
    route: tuple[Camera, ...] = ()  # that a default flight keeps to; a file has none
    rotation: Array | None = None  # these are a file's: see SplatFile
    unit: float = 1.0
    unsound: int = 0  # rows that were left out on reading it
    from_nerfstudio: bool = False  # and so in the coordinates of the paths that it saves
    up_is_given: bool = False  # by --up, which overrules a level among the edits
    edits: Edits = field(default_factory=Edits)
    unedited: OpenedScene | None = None  # itself before those, if they have been applied

    @classmethod
    def open(
        cls,
        source: Path | SplatFile,
        device: torch.device = CPU,
        backend: BackendName = "auto",
        up: UpName | None = None,
        spz_axes: SpzAxes = "rub",
        streaming: Callable[[ShardedScene], bool] | None = None,
    ) -> OpenedScene:
        """A run's shards are joined, unless `streaming` says that they will do as they are."""
        if up is not None and up not in UP_AXES:
            raise ImpastoError(f"--up is {up!r}. Choose from: {', '.join(UP_AXES)}.")
        chosen = None if up is None else np.array(UP_AXES[up], float)
        if isinstance(source, SplatFile):
            return cls._of_file(Path("scene"), source, device, backend, chosen)
        if is_splat_file(source) and nerf.is_field_file(source):
            return cls._of_field(source, device, backend, chosen)
        if is_splat_file(source):
            return cls._of_file(source, read_splat_file(source, spz_axes), device, backend, chosen)
        run = Run.open(source)
        if chosen is not None:
            frame = replace(run.manifest.frame, up=tuple(chosen.tolist()))
            run = replace(run, manifest=replace(run.manifest, frame=frame))
        sharded = None if streaming is None else ShardedScene.of(run, device, backend)
        streams = streaming is not None and sharded is not None and streaming(sharded)
        scene = sharded if sharded is not None and streams else scene_of(run, device, backend)
        opened = cls.of_run(run, lambda: scene)
        if chosen is not None:
            opened = replace(opened.unedited or opened, up_is_given=True).with_edits(opened.edits)
        return replace(opened, notes=run.notes())

    @classmethod
    def of_run(cls, run: Run, scene: Callable[[], Scene]) -> OpenedScene:
        manifest, origin = run.manifest, np.array(run.manifest.frame.origin)
        # The other faces of a panorama would turn a flight every way at each place.
        ahead = [
            photo for photo in manifest.train if photo.name == photo.whole_name
        ] or manifest.train
        found = analyse_layout([photo.camera.relative_to(origin) for photo in ahead], scene())
        place = found.framing, found.layout, manifest.frame.origin
        opened = cls(run.folder.resolve().name, scene, *place, run.config.data.background, run)
        in_order = sorted(ahead, key=lambda photo: natural_key(photo.name))
        route = tuple(distinct_poses([photo.camera.relative_to(origin) for photo in in_order]))
        opened = replace(opened, field_of_view=found.field_of_view, route=route)
        return opened.with_edits(run.load_edits())

    @classmethod
    def _of_file(
        cls,
        path: Path,
        file: SplatFile,
        device: torch.device,
        backend: BackendName,
        up: Array | None,
    ) -> OpenedScene:
        sound = file.sound()
        model = on_device(sound.gaussians, device)
        scene = SplatScene(model, kernels_for(device, backend), 0, USUAL_UP, file.antialiased)
        framing = file.framing
        if framing is None or up is not None:
            framing = framing_from_outside(
                scene, next(u for u in (up, file.up, USUAL_UP) if u is not None)
            )
        scene = replace(scene, near=NEAR_PLANE * framing.distance, up=unit(framing.up))
        if sound.motion is not None:
            scene = MovingScene.of(scene, sound.motion)
        opened = cls._framed_as_stored(path, scene, framing, file)
        unsound = len(file.gaussians.means) - len(model.means)
        # Of PLY files, only nerfstudio's say which way is up.
        theirs = path.suffix.lower() == ".ply" and file.up is not None
        opened = replace(opened, rotation=file.rotation, unit=file.unit, from_nerfstudio=theirs)
        return replace(opened, notes=file.notes, unsound=unsound)

    @classmethod
    def _of_field(
        cls, path: Path, device: torch.device, backend: BackendName, up: Array | None
    ) -> OpenedScene:
        require_field_kernels(backend)
        file, kernels = nerf.read(path, device), kernels_for(device, backend)
        upward = file.framing.up if up is None else up
        scene = FieldScene(file.model, kernels, device, upward, crops=file.crops)
        framing = file.framing if up is None else framing_from_outside(scene, up)
        return cls._framed_as_stored(path, scene, framing, file)

    @classmethod
    def _framed_as_stored(
        cls, path: Path, scene: Scene, framing: Framing, file: SplatFile | nerf.FieldFile
    ) -> OpenedScene:
        """No file holds its photos' field of view, so a view from among them gets a usual one."""
        angles = FieldOfView()
        if framing is file.framing and not stands_alone(scene, [framing.camera(1, 1)]):
            angles = FieldOfView(_WIDEST, FIELD_OF_VIEW, contain=False)
        place = framing, Layout.AROUND, file.offset
        return cls(path.stem, lambda: scene, *place, file.background, field_of_view=angles)

    def with_edits(self, edits: Edits) -> OpenedScene:
        """In place of any that it has. Their cuts are applied with the trim."""
        base = self.unedited or self
        framing, level = base.framing, None if base.up_is_given else edits.up
        if edits.first_view is not None or level is not None:
            eye, target = np.array(edits.first_view or (framing.eye, framing.target))
            framing = Framing.towards(
                eye, target, framing.up if level is None else unit(np.array(level))
            )
        length = 1 / edits.metres if edits.metres else base.unit
        return replace(base, framing=framing, unit=length, edits=edits, unedited=base)

    def without_first_view(self) -> OpenedScene:
        """One that the user chose says nothing of where the subject is."""
        chosen = self.edits.first_view is not None
        return self.with_edits(replace(self.edits, first_view=None)) if chosen else self

    @property
    def metres(self) -> float | None:
        """In one of the scene's units, if that is known."""
        return self.edits.metres or (self.run.manifest.frame.metres if self.run else None)

    @property
    def is_levelled(self) -> bool:
        """In the viewer."""
        return self.edits.up is not None and not self.up_is_given

    @property
    def is_level(self) -> bool:
        """Whether its up was measured or set, and not guessed."""
        return self.is_levelled or bool(self.run and self.run.manifest.frame.level)

    @property
    def photo_distance(self) -> float:
        """From a typical photo to its subject, wherever the first view has been put."""
        return (self.unedited or self).framing.distance

    def first_view(self, width: int, height: int) -> Camera:
        return self.framing.camera(width, height, self.field_of_view)

    @property
    def photos(self) -> tuple[Photo, ...]:
        """Those trained on, then those held out."""
        return () if self.run is None else self.run.manifest.photos

    def cameras(self) -> list[Camera]:
        """Of `photos`, in the scene's coordinates."""
        return [photo.camera.relative_to(np.array(self.origin)) for photo in self.photos]

    def photo_named(self, view: str) -> int:
        """By its name, with or without folders and ending, or its number as the viewer shows it."""
        photos = self.photos
        names = [(photo.name, photo.path.name, photo.path.stem) for photo in photos]
        for column in zip(*names, strict=True):
            if column.count(view) == 1:
                return column.index(view)
        if view.isdecimal() and 1 <= int(view) <= len(photos):
            return int(view) - 1
        raise ImpastoError(
            f"{self.name} has no one photo called {view!r}. Give a name such as "
            f"{photos[0].name}, or a number from 1 to {len(photos)}."
        )

    def is_held_out(self, index: int) -> bool:
        return self.run is not None and index >= len(self.run.manifest.train)

    def photo(self, index: int, resolution: int) -> View:
        """From the capture if that is still there, and otherwise the run's thumbnail."""
        assert self.run is not None
        photo, origin = self.photos[index], np.array(self.origin)
        original = photo.with_paths(_last_photo_root(self.run).joinpath)
        try:
            if is_file(original.path):
                return PhotoViews([original], resolution=resolution, origin=origin).view(0)
        except UndecodableError:
            pass
        small = Photo(photo.name, self.run.thumbnails()[index], photo.camera)
        return PhotoViews([small], resolution=THUMBNAIL_SIZE, origin=origin).view(0)

    def from_capture(self, point: Sequence[float]) -> Array:
        """A point of the capture's coordinates, in the scene's."""
        moved: Array = np.subtract(point, self.origin)
        return moved if self.rotation is None else moved @ self.rotation

    def saved_trim(self) -> Trim:
        return Trim() if self.run is None else self.run.load_trim()

    def crop_to_use(self, trim: bool) -> Box | None:
        return self.saved_trim().crop if trim else None

    def scene_to_use(self, trim: bool, notify: Notify) -> Scene:
        for note in self.notes:
            notify(note)
        if not (trim and (saved := self.saved_trim())):
            return self.scene()
        notify("Applying the trim that was set in the viewer; --no-trim leaves it out.")
        return self.scene().trimmed(saved)

    def check_time(self, time: float) -> None:
        first, last = times = self.scene().time_range
        if not moves(times):
            raise ImpastoError(f"{self.name} does not move. Leave out --time.")
        slack = _TIME_SLACK * (last - first)
        if not first - slack <= time <= last + slack:
            raise ImpastoError(
                f"--time is {time:g}, and {self.name} runs from {first:g} to {last:g}. "
                "Give a time between them."
            )

    def sample_cameras(self) -> list[Camera]:
        """Its training cameras in order of name, or for a file some round it or in it."""
        if self.run is None:
            scene, times = self.scene(), self.scene().time_range
            around = cameras_for(scene, self.framing, stands_alone=self.field_of_view.contain)
            shares = np.random.default_rng(0).permutation(np.linspace(0, 1, len(around))).tolist()
            return [replace(c, time=time_at(times, s)) for c, s in zip(around, shares, strict=True)]
        cameras, photos = self.cameras(), self.run.manifest.train
        order = sorted(range(len(photos)), key=lambda index: natural_key(photos[index].name))
        return [cameras[index] for index in order]


def _last_photo_root(run: Run) -> Path:
    """Where the run's photo paths last started from. It may no longer exist."""
    if run.manifest.prepared is None:
        with suppress(ImpastoError):  # a zip may have been damaged since
            return root_of(run.manifest.capture)
        return run.manifest.capture
    from impasto.data.prepare.cached import PROJECTS

    return (capture_cache() or run.folder) / PROJECTS / run.manifest.prepared
