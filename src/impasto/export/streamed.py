"""Writes a scene as a streamed SOG in a folder, alone or with a player as a site."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import remove_own, writing
from impasto.core.files.naming import some_of
from impasto.core.files.sidecar import write_sidecar
from impasto.core.gaussians import on_device, sh_degree_of
from impasto.core.options import ExportOptions
from impasto.core.protocols import Scene
from impasto.core.system.allocator import release_freed_memory
from impasto.data.prepare.staging import staging
from impasto.export import site
from impasto.export.placement import way_back
from impasto.export.presentation import for_a_player, without_a_player
from impasto.export.source import ExportSource
from impasto.export.splat_file import Exported
from impasto.export.target import check_vacant, nothing_to_export
from impasto.run.folder import MANIFEST
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.compression.levels import coarser, coarser_counts
from impasto.splat.formats.file import Packing, SplatFile
from impasto.splat.formats.streamed_sog import INDEX, Writer


def is_streamed(path: Path) -> bool:
    return path.name == INDEX


def export_streamed(
    choose: Callable[[], tuple[OpenedScene, Scene]],
    folder: Path,
    options: ExportOptions,
    *,
    as_site: bool,
    overwrite: bool,
    report: Callable[[float], None],
) -> Exported:
    """It opens the scene itself, so that it can let go of that once it has a copy in place."""
    if options.max_size is not None:
        raise ImpastoError(
            "A streamed scene loads only what is in view. In place of --max-size, give --keep."
        )
    old = _own_files(folder, site.NAMES if as_site else (), overwrite=overwrite)
    files = site.player_files() if as_site else {}
    opened, scene = choose()
    options = for_a_player(options, opened) if as_site else without_a_player(options)
    source = ExportSource(opened, scene, {}, options)
    if len(source.whole.means) == 0:
        raise nothing_to_export(opened.name)
    if as_site:
        files |= site.own_files(source, folder.resolve().name, options)
    degree = min(options.sh_degree, sh_degree_of(source.whole))
    level = source.scene_of(
        source.keeping(max(options.keep or 1.0, 1 / len(source.whole.means)), degree)[0].gaussians
    ).model
    if len(level.means) == 0:
        raise nothing_to_export(opened.name)
    estimator, teacher, placement, dropped = (
        source.estimator,
        source.teacher,
        source.placement,
        source.dropped,
    )
    del opened, scene, source
    counts, sizes = [len(level.means), *coarser_counts(len(level.means))], {}
    writer = Writer(level.means / placement.unit)

    with staging(folder) as staged:

        def save(name: str, content: bytes) -> None:
            with writing(folder / name):
                (staged / name).parent.mkdir(exist_ok=True)
                sizes[name] = (staged / name).write_bytes(content)

        for number, count in enumerate(counts):
            report(sum(counts[:number]) / sum(counts))
            release_freed_memory()
            level = coarser(level, count, estimator, teacher) if number else level
            file = SplatFile(on_device(level, "cpu"), placement.antialiased)
            packing = Packing(min(number, 1), cache(partial(estimator.usage, level)))
            for name, content in writer.level(file.scaled(1 / placement.unit), packing):
                save(name, content)
            del file, packing
        for name, content in files.items():
            save(name, content)
        save(INDEX, writer.index({"generator": "impasto", "files": sorted(sizes)}))
        _require_room(folder, {*sizes} - old)
        for name in sizes:
            with writing(folder / name):
                (folder / name).parent.mkdir(exist_ok=True)
                (staged / name).replace(folder / name)
    remove_own(folder, old - {*sizes})
    report(1)
    sidecar = write_sidecar(folder / INDEX, None if as_site else way_back(placement))
    figures = counts[0], dropped, sum(sizes.values()), placement.offset
    return Exported(
        folder if as_site else folder / INDEX, *figures, sidecar, degree, None, levels=len(counts)
    )


def _own_files(folder: Path, more: tuple[str, ...], *, overwrite: bool) -> set[str]:
    """Those that an earlier export wrote there, which its index lists. All else is the user's."""
    if folder.exists() and not folder.is_dir():
        raise ImpastoError(f"Cannot export into {folder}, which is a file. Name a folder.")
    if (folder / MANIFEST).exists():
        raise ImpastoError(f"{folder} holds a run, which is not for sharing. Name another folder.")
    check_vacant(folder / INDEX, overwrite=overwrite)
    own: set[str] = set()
    with suppress(OSError, ValueError, LookupError, TypeError):
        own = {INDEX, *map(str, json.loads((folder / INDEX).read_bytes())["asset"]["files"])}
    if not more and own & {*site.NAMES}:
        raise ImpastoError(
            f"{folder} holds a site. To replace it, export to that folder with --site."
        )
    _require_room(folder, {INDEX, "0_0/meta.json", *more} - own)
    return own


def _require_room(folder: Path, names: set[str]) -> None:
    if taken := sorted(name for name in names if os.path.lexists(folder / name)):
        raise ImpastoError(
            f"{folder} holds {some_of(taken)}, which impasto has no record of writing and will not "
            "replace. Move that away, or name another folder."
        )
