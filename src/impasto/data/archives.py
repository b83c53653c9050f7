"""A capture in a zip, which is unpacked once into the cache folder."""

import hashlib
import lzma
import shutil
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from zipfile import BadZipFile, ZipFile, ZipInfo

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import writing
from impasto.core.files.cache_folder import FOLDER_VARIABLE
from impasto.core.files.confinement import capture_cache
from impasto.data.files import IMAGE_FOLDERS, is_file, reading
from impasto.data.limits import MAX_ZIP_FILES, MAX_ZIP_GROWTH, require_at_most
from impasto.data.prepare.staging import commit, staging

SUFFIXES = (".zip", ".r3d")  # the second is Record3D's
UNPACKED = "unpacked"
_ALWAYS_ALLOWED = 100_000_000  # bytes, however small the zip
_NOT_WRAPPERS = (*IMAGE_FOLDERS, "keyframes", "sparse")  # readers look for these by name
_DAMAGE = BadZipFile, EOFError, zlib.error, lzma.LZMAError, NotImplementedError, ValueError
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


def is_archive(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and is_file(path)


def unpacked(path: Path) -> Path:
    """The folder that holds a zip's capture. Any other path is returned as it is."""
    if not is_archive(path):
        return path
    try:
        with reading(path), ZipFile(path) as archive:
            members = _members(path, archive)
            folder = _folder_for(path, members)
            if not all(is_file(folder / name) for name in members):
                _unpack(path, archive, members, folder)
    except _DAMAGE as error:
        raise ImpastoError(
            f"{path} is cut short, or is not a zip that impasto can read: {error}. Copy it again, "
            "or unzip it and give the folder."
        ) from error
    return folder


def _members(path: Path, archive: ZipFile) -> dict[str, ZipInfo]:
    """Its files by their names, without the folders that wrap them all."""
    require_at_most(MAX_ZIP_FILES, len(archive.infolist()), "files", path)
    members = {}
    for member in archive.infolist():
        if member.header_offset < 0:
            raise BadZipFile("its start is missing")
        name = _name_of(member)
        parts = PurePosixPath(name).parts
        has_drive = (parts and parts[0].endswith(":")) or any(Path(part).drive for part in parts)
        if name.startswith("/") or ".." in parts or has_drive:
            raise ImpastoError(
                f"{path} names {name!r:.100}, which is outside it. Zip the folder again."
            )
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise ImpastoError(f"{path} needs a password. Unzip it, and give the folder.")
        if (
            parts
            and not name.endswith("/")
            and not any(p == "__MACOSX" or p[0] == "." for p in parts)
        ):
            members[parts] = member
    if not members:
        raise ImpastoError(f"{path} holds no files. Zip the capture's folder again.")
    while _are_wrapped([*members]):
        members = {parts[1:]: member for parts, member in members.items()}
    return {"/".join(parts): member for parts, member in members.items()}


def _name_of(member: ZipInfo) -> str:
    """Windows may write backslashes, and macOS writes UTF-8 without saying so."""
    name = member.filename.replace("\\", "/")
    if not member.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):
            return name.encode("cp437").decode()
    return name


def _are_wrapped(names: Sequence[tuple[str, ...]]) -> bool:
    top = names[0][0]
    return top not in _NOT_WRAPPERS and all(len(name) > 1 and name[0] == top for name in names)


def _folder_for(path: Path, members: Mapping[str, ZipInfo]) -> Path:
    if (cache := capture_cache()) is None:
        raise ImpastoError(
            f"There is nowhere to unpack {path}. Set {FOLDER_VARIABLE} to a folder of your own, or "
            "unzip it and give the folder."
        )
    listed = sorted((name, member.file_size, member.CRC) for name, member in members.items())
    return cache / UNPACKED / hashlib.sha256(ascii(listed).encode()).hexdigest()[:24]


def _unpack(path: Path, archive: ZipFile, members: Mapping[str, ZipInfo], folder: Path) -> None:
    """zipfile reads no more of a member than its stated size, and links become plain files."""
    size = sum(member.file_size for member in members.values())
    most = max(_ALWAYS_ALLOWED, MAX_ZIP_GROWTH * path.stat().st_size)
    require_at_most(most, size, "bytes once unpacked", path)
    with staging(folder.parent) as staged:
        if size > shutil.disk_usage(staged).free:
            raise ImpastoError(
                f"{path} unpacks to {size / 1e9:.1f} GB, for which {folder.parent} has no room. "
                f"Set {FOLDER_VARIABLE} to a folder that has."
            )
        for name, member in members.items():
            with archive.open(member) as packed, writing(folder):
                (staged / name).parent.mkdir(parents=True, exist_ok=True)
                with (staged / name).open("wb") as file:
                    shutil.copyfileobj(packed, file)
        if not all(is_file(folder / name) for name in members):
            shutil.rmtree(folder, ignore_errors=True)  # whatever a cache cleaner left of it
        commit(staged, folder)
