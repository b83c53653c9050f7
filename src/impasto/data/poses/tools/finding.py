"""Recognises other programs' pose files by their names and first bytes, and picks the reader."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from impasto.core.files.naming import some_of
from impasto.data.files import RUN_MANIFEST, is_file
from impasto.data.poses.listing import Listing
from impasto.data.poses.tools.meshroom import read_meshroom
from impasto.data.poses.tools.metashape import read_metashape
from impasto.data.poses.tools.nvm import read_nvm
from impasto.data.poses.tools.opensfm import read_opensfm
from impasto.data.poses.tools.polycam import read_polycam
from impasto.data.poses.tools.realitycapture import TABLE_HEADER, read_sidecars, read_table
from impasto.data.poses.tools.record3d import read_record3d


class _Readable(NamedTuple):
    read: Callable[[Path, Path], Listing]  # of the file, and the folder to search for photos
    name: str  # a pattern for the end of the path, in lower case
    mark: str  # a pattern that its first bytes hold
    one_per_photo: bool = False


class _Unreadable(NamedTuple):
    maker: str
    name: str
    mark: str
    remedy: str


_Kind = TypeVar("_Kind", _Readable, _Unreadable)

_SIDECAR = r"xcr:(Rotation|Position)|\A(?![\s\S]*</rdf:RDF)[\s\S]*xcr:"
_RECORD3D_KEYS = '"(initPose|frameTimestamps|perFrameIntrinsicCoeffs)"'
# A file that is cut short may have lost its mark, so a format's usual name asks for less.
_UNFINISHED_CHUNK = r"\A\s*(<\?xml[^>]*>\s*)?(<document[^>]*>\s*)?(<chunk[^>]*>\s*)?(<[^>]*)?\Z"
_UNFINISHED_OBJECT = r"\A\s*(\{[^}]*)?\Z"
_LIST = r"\A\s*(\[|\Z)"

_READABLE = (  # the best first
    _Readable(read_metashape, r".*\.xml", r"<document[^>]*>\s*<chunk[\s\S]*<sensors"),
    _Readable(read_metashape, r"cameras\.xml", rf"<document[^>]*>\s*<chunk|{_UNFINISHED_CHUNK}"),
    _Readable(read_sidecars, r".*\.xmp", _SIDECAR, one_per_photo=True),
    _Readable(read_table, r".*\.[ct]sv", TABLE_HEADER),
    _Readable(read_meshroom, r"(?!camerainit\.|viewpoints\.)[^/]*\.sfm", ""),
    _Readable(read_meshroom, r".*\.json", r'"version"\s*:\s*\[[\s\S]*"(views|featuresFolders)"'),
    _Readable(read_meshroom, r"sfm\.json", _UNFINISHED_OBJECT),
    _Readable(read_opensfm, r"reconstruction\.topocentric\.json", _LIST),
    _Readable(read_opensfm, r"reconstruction\.json", _LIST),
    _Readable(read_opensfm, r"reconstruction[^/]*\.json", r'"(shots|projection_type)"|\A[^:]*\Z'),
    _Readable(read_opensfm, r".*\.json", r'\A\s*\[\s*\{\s*"cameras"[\s\S]*"projection_type"'),
    _Readable(read_nvm, r".*\.nvm", ""),
    _Readable(read_polycam, r"keyframes/(corrected_)?cameras/.*\.json", "", one_per_photo=True),
    _Readable(read_polycam, r"(corrected_)?cameras/[^/]*\.json", '"t_00"', one_per_photo=True),
    _Readable(read_record3d, r"metadata(\.json)?", _RECORD3D_KEYS),
)
# Beside Record3D's first frame, less is enough.
_RECORD3D = _Readable(read_record3d, r"metadata(\.json)?", rf'"poses"|{_UNFINISHED_OBJECT}')

_CONVERT = "Convert them to COLMAP or transforms.json."
_REGISTRATION = "Export the registration as XMP, or as Internal/External camera parameters."
_UNREADABLE = (
    _Unreadable("OpenMVG", r"sfm_data[^/]*\.json", '"sfm_data_version"', _CONVERT),
    _Unreadable("OpenMVG", r"sfm_data[^/]*\.bin", "", _CONVERT),
    _Unreadable("Bundler", r".*\.out", "# Bundle file", _CONVERT),
    _Unreadable("Metashape", r".*\.ps[xz]", r"<document|\APK", "Export the cameras as XML."),
    _Unreadable("Meshroom", r"(sfm|cameras)[^/]*\.abc", "", "Make a .sfm with ConvertSfMFormat."),
    _Unreadable("RealityCapture", r".*\.r[cs](proj|align)", "", _REGISTRATION),
    _Unreadable("Record3D", r".*\.r3d", r"\APK", "Give that file itself."),
)

_PLACES = (
    "*/",
    "images/*/",
    "keyframes/*cameras/",
    "MeshroomCache/StructureFromMotion/*/",
    "MeshroomCache/ConvertSfMFormat/*/",
)
_ENDINGS = re.compile(r"(\.(xm[lp]|[ct]sv|sfm|json|nvm|bin|out|ps[xz]|abc|r[cs3]\w+)|^metadata)$")
_USUAL_NAMES = ("cameras.", "reconstruction", "metadata", "sfm")
_MOST_OPENED = 64  # of one ending in one folder, where each photo may have a sidecar
_BYTES_READ = 65_536


def reader_of(path: Path) -> Callable[[], Listing] | None:
    """For a file that the user named."""
    kind = _readable_kind(path)
    return kind and partial(kind.read, path, path.parent)


def reader_in(folder: Path) -> Callable[[], Listing] | None:
    """For the best pose file in a folder or just below it."""
    found = [(kind, path) for path in _candidates(folder) if (kind := _readable_kind(path))]
    if not found:
        return None
    order = (*_READABLE, _RECORD3D)
    # A larger file of one kind has more photos, or has points as well.
    found.sort(key=lambda one: (len(one[1].parts), order.index(one[0]), -one[1].stat().st_size))
    exports: dict[object, tuple[_Readable, Path]] = {}
    for kind, path in found:
        exports.setdefault(kind.read if kind.one_per_photo else path, (kind, path))
    (kind, path), *others = exports.values()
    return partial(_read, kind, path, folder, [str(other) for _, other in others])


def unreadable_maker_of(path: Path) -> str | None:
    kind = _kind_of(path, _UNREADABLE)
    return kind and kind.maker


def remedy_for(path: Path) -> str:
    """What to do with a file that has an `unreadable_maker_of`."""
    kind = _kind_of(path, _UNREADABLE)
    return kind.remedy if kind else _CONVERT


def unused_poses(folder: Path) -> tuple[str, ...]:
    """A note for each maker whose unreadable poses lie in a folder of photos."""
    notes: dict[str, str] = {}
    for path in _candidates(folder):
        if kind := _kind_of(path, _UNREADABLE):
            note = (
                f"{path} holds {kind.maker} poses, which are not "
                "used: the photos are posed afresh, so the scene has another scale and other axes. "
                f"To keep them, {kind.remedy[0].lower()}{kind.remedy[1:]}"
            )
            notes.setdefault(kind.maker, note)
    return tuple(notes.values())


def _read(kind: _Readable, path: Path, folder: Path, others: Sequence[str]) -> Listing:
    listing = kind.read(path, folder)
    note = f"Using the poses in {path}, not {some_of(others)}. To use another file, give its path."
    return replace(listing, warnings=(*listing.warnings, note)) if others else listing


def _readable_kind(path: Path) -> _Readable | None:
    kind = _kind_of(path, _READABLE)
    if kind is None and any(is_file(path.parent / f"{name}/0.jpg") for name in ("rgb", "rgbd")):
        return _kind_of(path, (_RECORD3D,))
    return kind


def _kind_of(path: Path, kinds: Sequence[_Kind]) -> _Kind | None:
    tail = "/".join(path.absolute().parts[-3:]).lower()
    named = [kind for kind in kinds if re.search(rf"(^|/)({kind.name})$", tail)]
    if named and is_file(path):
        with suppress(OSError), path.open("rb") as file:
            start = file.read(_BYTES_READ)
            text = start.decode(json.detect_encoding(start), errors="replace").rstrip("\0")
            return next((kind for kind in named if re.search(kind.mark, text)), None)
    return None


def _candidates(folder: Path) -> Iterator[Path]:
    for place in (folder, *(sub for pattern in _PLACES for sub in sorted(folder.glob(pattern)))):
        is_ours = place != folder and is_file(place / RUN_MANIFEST)
        if is_ours or any(part.startswith((".", "__")) for part in place.relative_to(folder).parts):
            continue
        by_ending = defaultdict(list)
        with suppress(OSError):
            for name in sorted(os.listdir(place)):  # noqa: PTH208  # a Path for each photo is slow
                if not name.startswith(".") and (ending := _ENDINGS.search(name.lower())):
                    by_ending[ending[0]].append(name)
        for names in by_ending.values():
            usual = [name for name in names if name.lower().startswith(_USUAL_NAMES)]
            spread = names[:: 1 + len(names) // _MOST_OPENED]
            yield from (place / name for name in dict.fromkeys(usual[:_MOST_OPENED] + spread))
