"""All that a browser can ask of the studio, apart from how it asks."""

import asyncio
import os
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from impasto import ImpastoError
from impasto.api.hosting import writing
from impasto.studio import folders, uploads
from impasto.studio.children import Child
from impasto.studio.jobs import Jobs
from impasto.studio.projects import Kind, Project, new_project, projects_in
from impasto.studio.uploads import Declared, Upload
from impasto.studio.viewers import Viewers

LONGEST_WAIT = 7 * 24 * 3600  # seconds


class NewProject(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Its capture is that of the project `like`, or a `path`, or `files` that are then sent."""

    title: Annotated[str, msgspec.Meta(max_length=200)]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_WAIT)]
    kind: Kind = "still"
    files: tuple[Declared, ...] = ()
    path: str | None = None
    like: str | None = None


class UnknownProjectError(ImpastoError):
    pass


class Studio:
    """It is made and used on the event loop."""

    def __init__(self, root: Path) -> None:
        self.root, self.viewers = root, Viewers()
        self.jobs = Jobs([*projects_in(root).values()], self.viewers)
        self.uploads: dict[Project, Upload] = {}
        self.copying: set[Project] = set()
        self._deleting: set[Project] = set()

    def projects(self) -> dict[str, Project]:
        return {n: p for n, p in projects_in(self.root).items() if p not in self._deleting}

    def project(self, name: str) -> Project:
        if (project := self.projects().get(name)) is None:
            raise UnknownProjectError("There is no such project. It may have been deleted.")
        return project

    def viewer_of(self, project: Project) -> Child | None:
        return self.jobs.child_of(project) or self.viewers.child_of(project)

    async def create(self, new: NewProject) -> Project:
        project, original = new_project(self.root, new.title), None
        if new.like is not None:
            original = self._whole(self.project(new.like))
            capture = original.capture()
            if capture.is_relative_to(original.upload):
                capture = project.upload / capture.relative_to(original.upload)
            elif not capture.is_relative_to(self.root):
                raise ImpastoError("Its photos are outside the studio's folder. Add them afresh.")
        elif new.path is not None:
            capture = folders.chosen(self.root, new.path)
        else:
            uploads.check(new.files, self.root)
            self.uploads[project] = upload = Upload(project.upload, new.files)
            capture = upload.capture
        project.change(
            title=new.title.strip(),
            source=capture.relative_to(self.root).as_posix(),
            seconds=new.seconds,
            kind=new.kind,
            made=time.time(),
            uploading=True,
        )
        if original is not None:
            await self._copy(original, project)
        if project not in self.uploads:
            self.jobs.add(project)
        return project

    async def receive(self, project: Project, index: int, chunks: AsyncIterator[bytes]) -> None:
        """The last file queues the project."""
        if (upload := self.uploads.get(project)) is None:
            raise ImpastoError("That project takes no more files. Add them as a new one.")
        try:
            await upload.receive(index, chunks)
        except Exception as error:
            if self._end(project, upload) and isinstance(error, ImpastoError):
                project.change(error=str(error))
            raise
        if upload.is_complete and self._end(project, upload):
            self.jobs.add(project)

    def _end(self, project: Project, upload: Upload) -> bool:
        """False if it has ended. A new project may since have taken a deleted one's name."""
        if current := self.uploads.get(project) is upload:
            del self.uploads[project]
        return current

    def start(self, project: Project) -> None:
        self.jobs.add(self._whole(project))

    def open(self, project: Project) -> None:
        if self.jobs.child_of(project) is None:
            self.viewers.open(project)

    async def delete(self, project: Project) -> None:
        if project in self.copying:
            raise ImpastoError("Its capture is still being copied. Try again in a moment.")
        self._deleting.add(project)
        try:
            self.uploads.pop(project, None)
            self.jobs.stop(project)
            if child := self.jobs.child_of(project):
                await child.end()
            await self.viewers.end(project)
            await asyncio.to_thread(project.remove)
            self.jobs.unsaved.pop(project, None)
        finally:
            self._deleting.discard(project)

    async def close(self) -> None:
        await asyncio.gather(self.jobs.close(), self.viewers.end())

    def _whole(self, project: Project) -> Project:
        if project.record().uploading:
            raise ImpastoError("Not all of its files have arrived.")
        return project

    async def _copy(self, original: Project, project: Project) -> None:
        """With the poses. Either project can then be deleted without the other."""
        self.copying.add(project)
        try:
            for old, new in ((original.upload, project.upload), (original.cache, project.cache)):
                with writing(new), suppress(FileNotFoundError):
                    staged = shutil.ignore_patterns(".*.partial")
                    await asyncio.to_thread(
                        shutil.copytree, old, new, ignore=staged, copy_function=_link_or_copy
                    )
        except ImpastoError:
            project.remove()
            raise
        finally:
            self.copying.discard(project)


def _link_or_copy(source: str, target: str) -> None:
    """A hard link takes no time and no room, but memory cards and some drives have none."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
