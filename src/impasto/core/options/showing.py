"""The options of the commands that show a scene, or export it."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

from impasto.core.errors import ImpastoError
from impasto.core.options.checks import (
    check_fields,
    check_numbers,
    flag,
)
from impasto.core.options.choices import (
    Example,
    LayerName,
    LevelName,
    SpzAxes,
)

_OF_FLIGHTS = "path", "seconds", "fps", "size", "fov", "arc", "elevation", "still_camera"


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    host: str = "127.0.0.1"
    """The address to listen on. With any other, only those who have the printed address get in."""

    port: int = 8080
    """The port to listen on. If it is busy, the next free one is taken; 0 takes any."""

    def __post_init__(self) -> None:
        if not 0 <= self.port < 65536:
            raise ImpastoError(f"--port is {self.port}. Use a number from 0 to 65535.")


@dataclass(frozen=True, kw_only=True)
class Selection:
    """Which part of a scene to use."""

    trim: bool = True
    """Apply the crop, the deletions and the floater removal that were set in the viewer."""

    box: tuple[float, float, float, float, float, float] | None = None
    """Keep only what is between these two corners, in the capture's coordinates."""

    sphere: tuple[float, float, float, float] | None = None
    """Keep only what is within this centre and radius, in the capture's coordinates."""

    subject: bool = False
    """Keep only what the cameras circle."""

    select: str | None = None
    """Keep only this, such as "red chair", of a run that `embed` has been given."""

    remove: str | None = None
    """Leave out this, such as "red chair", and keep the rest."""

    select_like: Example | None = None
    """Keep only the thing at this photo's name, x and y."""

    remove_like: Example | None = None
    """Leave out the thing at this photo's name, x and y."""

    level: LevelName = "auto"
    """How large a piece --select, --remove and their -like forms take."""

    @property
    def wanted(self) -> str | Example | None:
        """What to select, or to remove."""
        return next((given for given in self._searches if given is not None), None)

    @property
    def _searches(self) -> tuple[str | Example | None, ...]:
        return self.select, self.remove, self.select_like, self.remove_like

    @property
    def has_shape(self) -> bool:
        return self.box is not None or self.sphere is not None or self.subject

    def __post_init__(self) -> None:
        if sum(given is not None for given in self._searches) > 1:
            raise ImpastoError("Give only one of --select, --remove and their -like forms.")
        if (self.box is not None) + (self.sphere is not None) + self.subject > 1:
            raise ImpastoError("Give only one of --box, --sphere and --subject.")
        check_numbers("box", self.box, 6)
        check_numbers("sphere", self.sphere, 4)
        if self.box is not None and any(self.box[i] == self.box[i + 3] for i in range(3)):
            raise ImpastoError(
                "--box is flat. Give x, y and z of one corner, and then the other's."
            )
        if self.sphere is not None and self.sphere[3] <= 0:
            raise ImpastoError("--sphere has no size. Give x, y and z, and then a radius.")


@dataclass(frozen=True, kw_only=True)
class VideoOptions(Selection):
    """How `render` draws."""

    path: Path | None = None
    """A camera_path.json, from our viewer or nerfstudio's. By default one suits the capture."""

    seconds: float | None = None
    """The video's length. By default the path's own, or 8."""

    fps: float | None = None
    """Frames a second. By default the path's own, or 30."""

    resolution: int | None = None
    """Pixels on the longer side. By default the path's own, or 1280."""

    background: str | None = None
    """A colour name, #rrggbb, or transparent. By default that of the path's crop, or the run's."""

    size: str | None = None
    """The width and height in pixels, such as 1080x1080."""

    fov: float | None = None
    """The vertical field of view, in degrees. By default the path's own, or the photos'."""

    arc: float | None = None
    """Make a turntable, which circles the subject by these degrees. With --elevation alone, 360."""

    elevation: float | None = None
    """Make a turntable that looks down by these degrees. By default, as the first view does."""

    time: float | None = None
    """Hold a moving scene at this time, while the camera flies."""

    still_camera: bool = False
    """Hold the camera where the path begins, while time runs."""

    layer: LayerName = "colour"
    """What to draw. In PNG files, depth has 16 bits and a stated unit."""

    ortho: bool = False
    """Draw one orthographic picture from above, with its scale, as a .png."""

    def __post_init__(self) -> None:
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise ImpastoError(f"--seconds is {self.seconds}. Give a length above zero.")
        if self.fps is not None and not 0.01 <= self.fps <= 1000:
            raise ImpastoError(f"--fps is {self.fps}. Use a rate from 0.01 to 1000.")
        for name, low, high in (("fov", 1, 150), ("arc", -3600, 3600), ("elevation", -89, 89)):
            if (angle := getattr(self, name)) is not None and not low <= angle <= high:
                raise ImpastoError(f"{flag(name)} is {angle:g}. Use {low} to {high} degrees.")
        if self.is_turntable and self.path is not None:
            raise ImpastoError("--arc and --elevation make a path of their own. Leave out --path.")
        if self.size is not None and self.resolution is not None:
            raise ImpastoError("--size and --resolution both set the size. Give only one.")
        if self.size is not None and self.sides is None:
            raise ImpastoError(f"--size is {self.size!r}. Give pixels, such as 1920x1080.")
        for name in _OF_FLIGHTS if self.ortho else ():
            if getattr(self, name) is not getattr(VideoOptions, name):
                raise ImpastoError(f"--ortho draws one picture from above. Leave out {flag(name)}.")
        if self.layer != "colour" and self.background is not None:
            raise ImpastoError(
                f"--layer {self.layer} is black where empty. Leave out --background."
            )
        super().__post_init__()
        check_fields(self)

    @property
    def is_turntable(self) -> bool:
        return self.arc is not None or self.elevation is not None

    @property
    def is_transparent(self) -> bool:
        return str(self.background).strip().lower() == "transparent"

    @property
    def sides(self) -> tuple[int, int] | None:
        found = re.fullmatch(
            r"([1-9]\d{0,8}) *[x×] *([1-9]\d{0,8})", str(self.size).strip().lower()
        )
        return None if found is None else (int(found[1]), int(found[2]))


@dataclass(frozen=True, kw_only=True)
class ExportOptions(Selection):
    keep: float | None = None
    """The fraction of the Gaussians to keep, such as 0.1."""

    max_size: str | None = None
    """The best picture that fits this size, such as 5MB or 800kB."""

    sh_degree: Literal[0, 1, 2, 3] = 3
    """The highest degree of view-dependent colour to keep."""

    upright: bool = False
    """Turn the scene so that -y is up, centre it, and put it in metres if the run knows its unit.
    SPZ and GLB are turned, and in metres, in any case."""

    scale: float | None = None
    """Multiply every length by this, after any change to metres."""

    rotate: tuple[float, float, float] | None = None
    """Then turn it by these degrees, about x, y and z in that order."""

    origin: tuple[float, float, float] | None = None
    """The point, in the capture's coordinates, to put at the origin."""

    spz_axes: SpzAxes = "rub"
    """Whether SPZ files, read or written, have y up as that format says, or a PLY's axes."""

    mesh_detail: int = 200
    """With --mesh or --points, how many voxels span the distance from a camera to the subject."""

    texture: bool = False
    """With --mesh, bake a texture in place of vertex colours."""

    faces: int | None = None
    """With --mesh, simplify to at most this many triangles. With --texture, 200,000 by default."""

    time: float | None = None
    """Export this moment of a moving scene, held still."""

    first_view: str | None = None
    """Open on this photo's view, by its name, or where this camera_path.json begins."""

    title: str | None = None
    """Of a page or a site. By default, its name."""

    background: str | None = None
    """Of a page or a site: a colour name or #rrggbb. By default the run's."""

    tour: Path | None = None
    """A camera_path.json for a page or a site to play. By default the last one that was saved in
    the viewer, or else a flight that suits the capture."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep is not None and self.max_size is not None:
            raise ImpastoError("--keep and --max-size both set the size. Give only one.")
        if self.keep is not None and not 0 < self.keep <= 1:
            raise ImpastoError(f"--keep is {self.keep:g}. Give a fraction up to 1: 0.1 is 10%.")
        if self.scale is not None and not 1e-9 <= self.scale <= 1e9:
            raise ImpastoError(f"--scale is {self.scale:g}. Give a factor from 1e-9 to 1e9.")
        check_numbers("rotate", self.rotate, 3)
        check_numbers("origin", self.origin, 3)
        if self.max_bytes == 0:
            raise ImpastoError(
                f"--max-size is {self.max_size!r}. Give a size such as 5MB or 800kB."
            )
        check_fields(self)

    @property
    def max_bytes(self) -> int | None:
        """Zero if it is not a size.

        humanfriendly's parser refuses ".5G", makes 4.1MB a byte short, and accepts "5 mangoes".
        """
        if self.max_size is None:
            return None
        found = re.fullmatch(
            r"(\d+\.?\d*|\.\d+) *(?:([kmg])(i?))?b?", str(self.max_size).strip().lower()
        )
        if found is None:
            return 0
        return int(
            Fraction(found[1]) * (1024 if found[3] else 1000) ** " kmg".index(found[2] or " ")
        )

    def check_suit_a_mesh(self) -> None:
        if self.keep is not None or self.max_size is not None:
            raise ImpastoError(
                "--keep and --max-size are for splats. For a mesh, lower --faces or --mesh-detail."
            )


def check_level(level: LevelName) -> None:
    ExportOptions(level=level)
