"""What the page shows of each project."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from impasto import ImpastoError
from impasto.api.hosting import RunSummary, thumbnail_of
from impasto.studio.projects import Kind, Project, Record
from impasto.studio.studio import Studio
from impasto.studio.wording import reworded

_INTERRUPTED = (
    "The upload was interrupted. Delete this project and add its files again, keeping the tab "
    "open until they have all arrived."
)


class Status(msgspec.Struct, rename="camel"):
    """static/server.js repeats these."""

    name: str
    title: str
    kind: Kind
    seconds: float | None
    made: float
    notes: list[str]
    advice: list[str]
    state: Literal[
        "uploading", "queued", "posing", "training", "stopping", "stopped", "failed", "done"
    ] = "stopped"
    stage: str = ""
    done: float | None = None  # of the stage, or of training when nothing runs
    seconds_left: float | None = None
    ahead: int = 0  # jobs in the queue
    gaussians: int | None = None
    photos: int | None = None
    has_capture: bool = True
    has_scene: bool = False
    poster: int | None = None  # it changes when the picture does
    viewer: int | None = None  # and this, when the viewer starts afresh
    is_opening: bool = False
    error: str | None = None
    viewer_error: str | None = None


def status_of(studio: Studio, project: Project) -> Status:
    record, summary, damage = project.record(), None, None
    try:
        summary = project.summary()
    except (ImpastoError, OSError) as error:
        damage = str(error)
    notes, advice = (
        [text for text in dict.fromkeys(reworded(line, project) for line in lines) if text]
        for lines in (record.notes, record.advice)
    )
    made = record.made or (summary.saved if summary else 0.0)
    status = Status(
        project.name, record.title or project.name, record.kind, record.seconds, made, notes, advice
    )
    if summary is not None:
        status.photos, status.done = summary.photos, summary.progress
        status.has_scene = summary.progress is not None
    inside = record.source is not None or (summary and summary.capture.is_relative_to(studio.root))
    status.has_capture = bool(inside) and not record.uploading
    if picture := picture_of(project):
        with suppress(OSError):
            status.poster = picture.stat().st_mtime_ns // 1_000_000
    if viewer := studio.viewer_of(project):
        status.viewer, status.is_opening = viewer.port, not (viewer.port or viewer.ended.done())
        if viewer.ended.done() and (fault := viewer.ended.result().error):
            status.viewer_error = reworded(fault, project)
    _add_state(status, studio, project, record, summary, damage)
    return status


def picture_of(project: Project) -> Path | None:
    """A run that has never been opened here shows its first photo."""
    paths = project.poster, thumbnail_of(project.run)
    return next(
        (p for p in paths if p.is_file() and p.resolve().is_relative_to(project.root)), None
    )


def _add_state(
    status: Status,
    studio: Studio,
    project: Project,
    record: Record,
    summary: RunSummary | None,
    damage: str | None,
) -> None:
    jobs, upload = studio.jobs, studio.uploads.get(project)
    if job := jobs.child_of(project):
        progress = job.progress
        status.state = "stopping" if job.is_stopping else progress.phase
        status.stage, status.done = progress.stage, progress.done
        status.seconds_left, status.gaussians = progress.seconds_left, progress.gaussians
    elif project in jobs.waiting:
        status.state, status.ahead = "queued", 1 + jobs.waiting.index(project)
    elif upload is not None and not upload.is_abandoned:
        status.state, status.done = "uploading", upload.progress
    elif project in studio.copying:
        status.state = "uploading"
    elif record.uploading:
        status.state, status.error = "failed", reworded(record.error or _INTERRUPTED, project)
    elif summary is not None and summary.finished:
        status.state = "done"
    elif error := damage or jobs.unsaved.get(project) or record.error:
        status.state, status.error = "failed", reworded(error, project) or error
