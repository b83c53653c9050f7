"""Writes a scene's Gaussians as a file for other programs."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import writing
from impasto.core.gaussians import sh_degree_of
from impasto.core.options import ExportOptions
from impasto.core.protocols import Scene
from impasto.core.timing import moves
from impasto.core.world_frame import Vector
from impasto.export.page import Page
from impasto.export.placement import way_back
from impasto.export.presentation import for_a_player, without_a_player
from impasto.export.size_search import Attempt, Setting, best_within
from impasto.export.small_file import small_file
from impasto.export.source import ExportSource
from impasto.export.target import check_vacant, nothing_to_export, write_with_sidecar
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.compression.sized_sog import SogFit
from impasto.splat.compression.sized_spz import SpzFit
from impasto.splat.formats import i4d, spz
from impasto.splat.formats.file import COARSENESSES, FormatError, Packing
from impasto.splat.formats.table import FORMATS, MOVING_FORMAT, Format

PAGE = ".html"
SUFFIXES = (*FORMATS, PAGE)
_AMPLE = 19  # bytes for each Gaussian, from which a file may fit with its finest rounding


@dataclass(frozen=True)
class Exported:
    path: Path
    gaussians: int
    dropped: int  # rows with a NaN, an infinity or a zero quaternion
    size: int  # in bytes
    offset: Vector  # add it to the file's positions, once turned back, to get the capture's
    sidecar: Path | None  # the file that records that, if the file left the capture's coordinates
    sh_degree: int
    psnr: float | None  # against renders of the whole, uncompressed scene, unless it is streamed
    lossless: bool = False  # whether it has every Gaussian, unrounded
    levels: int = 1  # of detail; `gaussians` counts the finest, and `size` all the files


def export_splats(
    opened: OpenedScene,
    scene: Scene,
    path: Path,
    options: ExportOptions,
    *,
    overwrite: bool,
    controls: Mapping[str, float] | None = None,
    report: Callable[[float], None] = lambda done: None,
) -> Exported:
    """`scene` is the opened one, perhaps trimmed or held still."""
    check_vacant(path, overwrite=overwrite)
    if _is_page(path):
        options = for_a_player(options, opened)
    else:
        without_a_player(options, has_a_view=path.suffix.lower() in (".ply", i4d.SUFFIX))
    source = ExportSource(
        opened, scene, controls or {}, options, format_has_up=_has_up(path, options)
    )
    if len(source.whole.means) == 0:
        raise nothing_to_export(opened.name)
    placement, kind = source.placement, _format_of(path, source)
    stored_in = _unit_of(kind, source)
    unit, limit = placement.unit * stored_in, options.max_bytes
    page = Page(source, path.stem, options, unit) if _is_page(path) else None
    room = limit if page is None or limit is None else page.room_within(limit)
    try:
        chosen = _chosen(source, kind, options, room, unit, report)
    except FormatError as error:
        raise ImpastoError(f"Cannot export to {path}: {error}. Choose another format.") from error
    if chosen is None:
        raise ImpastoError(
            f"No {path.suffix} file of this scene fits in {limit:,} bytes. Raise --max-size."
        )
    if chosen.count == 0:
        raise ImpastoError(
            f"At that size, {opened.name} has nothing left inside its trim. Raise --keep."
        )
    psnr = _score(source, kind, Packing(spz_axes=options.spz_axes), unit, chosen)
    content = chosen.content if page is None else page.holding(chosen.content)
    sidecar = write_with_sidecar(path, content, None if page else way_back(placement, stored_in))
    degree = chosen.setting.degree
    lossless = kind.lossless and chosen.fraction == 1 and degree == sh_degree_of(source.whole)
    figures = chosen.count, source.dropped, len(content)
    return Exported(path, *figures, placement.offset, sidecar, degree, psnr, lossless)


def _chosen(
    source: ExportSource,
    kind: Format,
    options: ExportOptions,
    limit: int | None,
    unit: float,
    report: Callable[[float], None],
) -> Attempt | None:
    total, packing = len(source.whole.means), Packing(spz_axes=options.spz_axes)
    degree = min(sh_degree_of(source.whole), kind.most_degree, options.sh_degree)

    def encode(setting: Setting, fraction: float, steps: int = 0) -> Attempt:
        fraction = max(fraction, 1 / total)
        if limit is None:
            file, usage = source.keeping(fraction, setting.degree)
        else:
            file, usage = source.best_of(fraction, setting.degree, steps)
        own = replace(packing, coarseness=setting.coarseness, usage=usage)
        return Attempt(
            setting, fraction, len(file.gaussians.means), kind.encode(file.scaled(1 / unit), own)
        )

    if limit is None:
        return encode(Setting(degree, 0), options.keep or 1.0)
    if limit <= 0:
        return None
    if kind not in (FORMATS[".sog"], FORMATS[".spz"]):
        levels = range(COARSENESSES if kind.adjustable else 1)
        score = partial(_score, source, kind, packing, unit)
        return best_within(limit, range(degree + 1), levels, encode, score)
    if limit > _AMPLE * total and len((plain := encode(Setting(degree, 0), 1.0)).content) <= limit:
        return plain
    fit = SogFit if kind is FORMATS[".sog"] else partial(SpzFit, axes=options.spz_axes)
    if (made := small_file(source, fit(source.teacher, limit, unit), degree, report)) is None:
        return None
    return Attempt(Setting(made.degree, 0), made.count / total, made.count, made.content)


def _score(
    source: ExportSource, kind: Format, packing: Packing, unit: float, attempt: Attempt
) -> float:
    """From the bytes themselves, so that it is what a reader will get."""
    with writing(Path(tempfile.gettempdir())), tempfile.TemporaryDirectory() as folder:
        (copy := Path(folder, "copy")).write_bytes(attempt.content)
        back = kind.read(copy, packing).scaled(unit)
    return source.psnr(back.gaussians, back.motion)


def numbered(path: Path, index: int, count: int) -> Path:
    """With the number before the whole of its format's ending."""
    ending = next((end for end in SUFFIXES if path.name.lower().endswith(end)), path.suffix)
    cut, digits = len(path.name) - len(ending), max(4, len(str(count - 1)))
    return path.parent / f"{path.name[:cut]}_{index:0{digits}}{path.name[cut:]}"


def holds_motion(path: Path) -> bool:
    return path.suffix.lower() in (PAGE, i4d.SUFFIX)


def _has_up(path: Path, options: ExportOptions) -> bool:
    """An SPZ that was asked to have a PLY's axes has left its specification's."""
    suffix = path.suffix.lower()
    like_a_ply = suffix == ".spz" and options.spz_axes == "ply"
    return suffix in FORMATS and FORMATS[suffix].upright and not like_a_ply


def _unit_of(kind: Format, source: ExportSource) -> float:
    """The file's unit of length, in those wanted. Every moment of a moving scene gets the same."""
    if kind not in (FORMATS[".spz"], MOVING_FORMAT):
        return 1.0
    scene = source.opened.scene()
    every = scene.gaussians() if moves(scene.time_range) else None
    return spz.unit_for(source.whole if every is None else every, source.placement.unit)


def _is_page(path: Path) -> bool:
    return path.suffix.lower() == PAGE


def _format_of(path: Path, source: ExportSource) -> Format:
    """For a page, that of the scene inside it."""
    if _is_page(path):
        return FORMATS[".sog"] if source.motion is None else MOVING_FORMAT
    for suffix, kind in (FORMATS | {i4d.SUFFIX: MOVING_FORMAT}).items():
        if path.name.lower().endswith(suffix):
            return kind
    raise ImpastoError(
        f"Cannot export to {path}: its name must end in {', '.join(SUFFIXES)}, or "
        f"{i4d.SUFFIX} if it moves. For a mesh, add --mesh."
    )
