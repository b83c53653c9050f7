"""Projects in the cache folder, named by the content that they were made from."""

import hashlib
import json
import shutil
from pathlib import Path

from impasto.core.cache_folder import FOLDER_VARIABLE, cache_folder
from impasto.core.errors import ImpastoError
from impasto.core.options import PrepareOptions
from impasto.data.prepare.project import (
    SPARSE,
    Prepared,
    commit,
    describe,
    gather,
    has_its_photos,
    is_posed,
    pose,
    staging,
)
from impasto.data.prepare.source import Source
from impasto.data.sfm.job import Report

PROJECTS = "prepared"
_REVISION = 1  # raise it when the same source would give other photos, or other names


def key_of(source: Source, options: PrepareOptions) -> str:
    every = source.photos + source.videos + ((source.rig,) if source.rig else ())
    files = [(file.name, file.digest) for file in every]
    # Runs hold keys, so a new option that is left at its default may not change them.
    settings = [options.resolution, options.frames, *(["dynamic"] if options.dynamic else [])]
    content = json.dumps([_REVISION, settings, files]).encode()
    return hashlib.sha256(content).hexdigest()[:24]


def cached_photos(source: Source, options: PrepareOptions, report: Report) -> Path:
    """The project, which may have no poses yet."""
    cache = cache_folder()
    if cache is None:
        raise ImpastoError(
            f"There is nowhere to keep the poses of {source.path}. Set {FOLDER_VARIABLE} to a "
            "folder of your own, or run `impasto prepare` and train on what it makes."
        )
    project = cache / PROJECTS / key_of(source, options)
    if not has_its_photos(project) or (source.rig and not is_posed(project)):
        shutil.rmtree(project, ignore_errors=True)  # whatever a cache cleaner left of it
        with staging(project.parent) as staged:
            gather(source, staged, options, report)
            commit(staged, project)
    return project


def cached_project(source: Source, options: PrepareOptions, report: Report) -> Prepared:
    project = cached_photos(source, options, report)
    if not is_posed(project):
        shutil.rmtree(project / SPARSE / "0", ignore_errors=True)
        pose(source, project, report)
    return describe(source, project)
