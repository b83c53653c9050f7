"""Projects in the cache folder, named by the content that they were made from."""

import hashlib
import json
import shutil
from pathlib import Path

from impasto.core.callbacks import Report
from impasto.core.errors import ImpastoError
from impasto.core.files.cache_folder import FOLDER_VARIABLE
from impasto.core.files.confinement import capture_cache
from impasto.core.options import PrepareOptions
from impasto.data.depth.files import DEPTHS
from impasto.data.digests import digest_of
from impasto.data.prepare.child import OnModel
from impasto.data.prepare.project import (
    Prepared,
    describe,
    gather,
    has_its_photos,
    is_posed,
    pose,
    require_most_posed,
)
from impasto.data.prepare.source import Source
from impasto.data.prepare.staging import commit, staging

PROJECTS = "prepared"
# Raise it when the same source would give other photos or poses. No run depends on it.
_REVISION = 4


def key_of(source: Source, options: PrepareOptions) -> str:
    every = source.photos + source.videos + ((source.rig,) if source.rig else ())
    files = [(file.name, file.digest) for file in every]
    maps = (path for file in source.photos if file.depth for path in file.depth[:2] if path)
    files += [(DEPTHS, digest_of(path, None)) for path in maps]
    settings = [options.resolution, options.frames, *(["dynamic"] if options.dynamic else [])]
    content = json.dumps([_REVISION, settings, files]).encode()
    return hashlib.sha256(content).hexdigest()[:24]


def project_folder(key: str, source: Path) -> Path:
    cache = capture_cache()
    if cache is None:
        raise ImpastoError(
            f"There is nowhere to keep the prepared photos of {source}. Set {FOLDER_VARIABLE} to a "
            "folder of your own, or run `impasto prepare` and train on what it makes."
        )
    return cache / PROJECTS / key


def cached_project(
    source: Source, options: PrepareOptions, report: Report, beside: Path, on_model: OnModel
) -> Prepared:
    """Posing that loses most of the photos is not cached. Its project goes next to `beside`."""
    project = project_folder(key_of(source, options), source.path)
    if not (has_its_photos(project) and is_posed(project)):
        with staging(project.parent) as staged:
            gather(source, staged, options, report)
            if not is_posed(staged):
                pose(source, staged, report, on_model)
            require_most_posed(source, staged, beside)
            if not (has_its_photos(project) and is_posed(project)):
                shutil.rmtree(project, ignore_errors=True)  # whatever a cache cleaner left of it
            commit(staged, project)
    return describe(source, project)
