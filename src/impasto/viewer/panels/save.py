"""Downloads. They go to the browser, so no path on this machine is ever chosen there."""

import io
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import viser
from PIL import Image

from impasto.core.callbacks import Report
from impasto.core.errors import ImpastoError
from impasto.core.options import ExportOptions
from impasto.core.protocols import TIME
from impasto.core.system.libraries import require
from impasto.core.timing import moves
from impasto.export.field_file import export_field
from impasto.export.splat_file import SUFFIXES, export_splats, holds_motion
from impasto.export.streamed import export_streamed
from impasto.export.surface.points import export_points
from impasto.nerf import file as nerf
from impasto.nerf.scene import FieldScene
from impasto.run.pictures import as_pixels
from impasto.run.viewing.reframing import NothingLeftError, contents, framed_for_a_surface
from impasto.splat.dynamic.scene import held_at
from impasto.splat.formats import i4d
from impasto.viewer.session import Session
from impasto.viewer.state import Client, ViewerState, tell
from impasto.viewer.working import stem_for, working

_USUAL = ".ply"
_MESH, _OBJ, _POINTS = "Textured mesh .glb", "Textured mesh .obj", "Points .ply"
_STREAMED, _SITE = "Streamed SOG .zip", "Site .zip"


class SavePanel:
    def __init__(
        self, gui: viser.GuiApi, state: ViewerState, sessions: Mapping[int, Session]
    ) -> None:
        self._state, self._sessions = state, sessions
        self._formats: tuple[str, ...] = ()
        if state.scene.gaussians() is not None:
            self._formats = (*SUFFIXES, *(i4d.SUFFIX,) * moves(state.scene.time_range))
            self._formats += _STREAMED, _SITE, _MESH, _OBJ, _POINTS
        elif isinstance(state.scene, FieldScene):
            self._formats = nerf.SUFFIX, _MESH, _OBJ, _POINTS
        shown, choices = bool(self._formats), self._formats or (_USUAL,)
        with gui.add_folder("Save", order=5):
            gui.add_button("Snapshot").on_click(state.later(self._snapshot))
            first = _USUAL if _USUAL in choices else choices[0]
            self._format = gui.add_dropdown("Format", choices, initial_value=first, visible=shown)
            self._limit = gui.add_number(
                "Max size (MB)", 0.0, min=0.0, step=0.01, hint="0 is no limit"
            )
            gui.add_button("Download", visible=shown).on_click(state.later(self._download))
        self._format.on_update(state.later(self._offer_limit))
        self._offer_limit()

    @property
    def _takes_a_limit(self) -> bool:
        return self._format.value in {*SUFFIXES, i4d.SUFFIX}.intersection(self._formats)

    def _offer_limit(self, client: Client | None = None) -> None:
        self._limit.visible = self._takes_a_limit

    def _snapshot(self, client: Client) -> None:
        session = self._sessions.get(client.client_id)
        if session is not None and (picture := session.snapshot()) is not None:
            content = io.BytesIO()
            Image.fromarray(as_pixels(picture)).save(content, "PNG", compress_level=1)
            client.send_file_download(
                f"{stem_for(self._state.opened.name)}.png",
                content.getvalue(),
                save_immediately=True,
            )

    def _download(self, client: Client) -> None:
        state, session, kind = self._state, self._sessions.get(client.client_id), self._format.value
        if session is None or kind not in self._formats:
            return
        state.refresh()
        with working(client, state.opened.name, kind.split()[-1]) as (target, report):
            try:
                self._export(kind, target, dict(session.controls), report)
            except NothingLeftError as error:
                raise ImpastoError(
                    "Nothing is left to download. Under Trim, move or widen the crop, or lower "
                    "Floaters."
                ) from error
            for sidecar in target.parent.glob("*.offset.json") if any(state.opened.origin) else ():
                tell(client, f"{sidecar.name} can reveal the place. Keep it private.")

    def _export(self, kind: str, target: Path, controls: dict[str, float], report: Report) -> None:
        opened, scene = self._state.reframed(), self._state.scene
        if (time := controls.pop(TIME, None)) is not None and not holds_motion(target):
            scene = held_at(scene, time)
        contents(opened, scene, self._state.trim.crop)
        limited = self._takes_a_limit and self._limit.value > 0
        size = str(max(1, round(1e6 * self._limit.value))) if limited else None
        options, advance = ExportOptions(max_size=size), partial(report, "Exporting")
        whole = framed_for_a_surface(self._state.opened, opened, self._state.scene)
        if kind in (_MESH, _OBJ):
            require("trimesh")
            from impasto.export.surface.mesh_file import export_mesh

            export_mesh(
                whole, scene, target, ExportOptions(texture=True), overwrite=False, report=report
            )
        elif kind == _POINTS:
            export_points(whole, scene, target, options, overwrite=False, report=advance)
        elif kind in (_STREAMED, _SITE):
            folder, as_site = target.with_suffix(""), kind == _SITE
            export_streamed(
                lambda: (opened, scene),
                folder,
                options,
                as_site=as_site,
                overwrite=False,
                report=advance,
            )
            shutil.make_archive(str(folder), "zip", folder)
        elif kind == nerf.SUFFIX:
            export_field(opened, scene, target, options, overwrite=False, report=advance)
        else:
            export_splats(
                opened, scene, target, options, overwrite=False, controls=controls, report=advance
            )
