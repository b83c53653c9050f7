"""The server, against stand-ins for browsers."""

import gc
import io
import math
import shutil
import socket
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from common.viewer_client import StandIn
from PIL import Image

from impasto import Camera, ImpastoError, RenderOptions, ServerOptions, TrainOptions, api
from impasto.core.files.sidecar import CaptureTransform, write_sidecar
from impasto.core.gaussians import take_rows
from impasto.core.protocols import Control
from impasto.core.trim import Trim
from impasto.run.folder import Run
from impasto.run.viewing.filmed_route import FilmedRoute
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.dynamic.scene import RotorScene
from impasto.splat.formats.file import SplatFile
from impasto.splat.scene import SplatScene
from impasto.train.distributed.viewing import DistributedViewing
from impasto.train.events import Serving
from impasto.viewer.pacing import LEAST_WIDTH, Resolution
from impasto.viewer.session import Session
from support.filming import filmed_by_one
from support.scenes import lens_for, random_gaussians
from support.splat_files import write_splats
from support.viewer.viewing import ANY_PORT, control, eventually, put, training, viewing

SIZE = 96, 64


def next_picture(client, unlike=None):
    def arrived():
        picture = np.int16(client.frames[-1].open()) if client.frames else None
        new = picture is not None and (unlike is None or np.abs(picture - unlike).mean() > 8)
        return [picture] if new else None

    return eventually(arrived)[0]


def test_each_client_has_its_own_camera_and_display(run):
    with viewing(run) as served:
        first, second = StandIn(served.address, *SIZE), StandIn(served.address, *SIZE)
        start = next_picture(first)
        first.look(2)
        turned = next_picture(first, start)
        put(first, "Show", "Depth")
        next_picture(first, turned)
        assert np.abs(next_picture(second) - start).mean() < 8
    assert served.notices == []


def test_stale_requests_are_dropped(run, monkeypatch):
    render, gate, cameras = SplatScene.render, threading.Event(), []

    def held(scene, camera, options):
        cameras.append(camera)
        gate.wait()
        return render(scene, camera, options)

    with viewing(run) as served, closing(StandIn(served.address, *SIZE)) as client:
        start = next_picture(client)
        monkeypatch.setattr(SplatScene, "render", held)
        for angle in np.linspace(0.1, 2, 200):
            client.look(angle)
        eventually(lambda: cameras)
        client._socket.ping().wait()  # the server has then had them all
        gate.set()
        next_picture(client, start)
    assert len(cameras) < 20


def test_resolution_follows_the_cost_of_a_frame():
    window = Camera(np.eye(3, 4), 1, 1, 0, 0, 1280, 720)
    for seconds_a_pixel, width in ((1e-9, 1280), (0.025 / (800 * 450), 800), (1e-5, LEAST_WIDTH)):
        resolution = Resolution()
        for _ in range(30):
            camera = resolution.shrunk(window)
            resolution.learn(camera, seconds_a_pixel * camera.width * camera.height, 0.025)
        assert camera.width == pytest.approx(width, abs=3)


def test_a_scenes_own_controls_become_sliders(run, monkeypatch):
    render, asked = SplatScene.render, []
    monkeypatch.setattr(SplatScene, "controls", lambda _: [Control("t", "Time", 0, 2, 0.5, 1)])
    monkeypatch.setattr(SplatScene, "render", lambda *a: asked.append(a[2].controls) or render(*a))
    with viewing(run) as served, closing(StandIn(served.address, *SIZE)) as client:
        put(client, "Time", 1.5)
        eventually(lambda: asked[-1] == {"t": 1.5})


@pytest.mark.exhaustive
def test_the_view_keeps_near_the_one_camera_that_filmed_until_it_is_freed(
    moving_run, tmp_path, monkeypatch
):
    render, seen, run = RotorScene.render, [], filmed_by_one(moving_run, tmp_path / "run")
    route = FilmedRoute.of(OpenedScene.open(run))
    monkeypatch.setattr(RotorScene, "render", lambda *a: seen.append(a[1]) or render(*a))

    def strayed(time):
        return np.linalg.norm(seen[-1].eye - route.camera_at(time).eye) / route.reach

    with viewing(run) as served, closing(StandIn(served.address, *SIZE)) as client:
        client.look(3)
        put(client, "Moment", 1.0)
        eventually(lambda: seen[-1].time == 1)
        assert strayed(1) < 1.01
        put(client, "Free camera")
        eventually(lambda: client.look(3) or strayed(1) > 3)


def test_watching_changes_no_bit_of_training(capture, tmp_path):
    options = TrainOptions(steps=400, max_gaussians=2000)
    api.train(capture, tmp_path / "alone", options)
    with training(capture, tmp_path / "watched", options) as served:
        client = StandIn(served.address, *SIZE)
        client.orbit(math.inf)
    assert len(client.frames) > 1 and served.outcome.result().finished
    alone, watched = (
        Run.open(tmp_path / n).load_shards()[0][0].tensors for n in ("alone", "watched")
    )
    assert all(torch.equal(alone[name], watched[name]) for name in alone)


def test_crowds_neither_stall_training_nor_leave_anything(capture, tmp_path, monkeypatch):
    def visit(address):
        client = StandIn(address, *SIZE)
        eventually(lambda: client.orbit(0.05) and len(client.frames) > 2)
        client.vanish()

    def threads():
        """Not those of viser's pool, which grows to its limit whenever it is busy."""
        return sum("ThreadPoolExecutor" not in thread.name for thread in threading.enumerate())

    def admitted(*arguments):
        sessions.append(weakref.ref(session := Session(*arguments)))
        return session

    def all_freed():
        gc.collect()
        return not any(session() for session in sessions)

    # gc.get_objects would also hold a tuple that training is still building, which breaks it.
    sessions = []
    monkeypatch.setattr("impasto.viewer.viewer.Session", admitted)
    with training(capture, tmp_path) as served:
        idle = threads()
        for _ in range(2):
            step = served.step
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(visit, [served.address] * 8))
            assert served.step > step
            eventually(all_freed)
            eventually(lambda: threads() <= idle)
    assert served.notices == [] and len(sessions) == 16


def test_nonsense_from_a_browser_harms_nothing(capture, tmp_path, monkeypatch):
    tunnels = []
    monkeypatch.setattr("viser._viser.ViserTunnel", lambda *arguments: tunnels.append(arguments))
    with training(capture, tmp_path / "run") as served:
        client = StandIn(served.address, *SIZE)
        client.send("ShareUrlRequest")
        for changes in ({"fov": 0.0}, {"position": [math.nan] * 3}, {"image_height": 0}):
            client.look(1, **changes)
            time.sleep(0.05)
        client.look(1, image_width=10**9, image_height=10**7)
        eventually(lambda: client.frames and client.frames[-1].open().width == 2560)
        put(client, "Go to", "../../elsewhere")
        put(client, "Size (units)", [math.nan] * 3)
        put(client, "Show", "<b>")
        eventually(lambda: len(served.notices) == 1)
        put(client, "Show", "Alpha")
        step = served.step
        eventually(lambda: served.step > step + 20)
    assert tunnels == [] and not Run.open(tmp_path / "run").load_trim()
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_trim_that_fails_does_not_end_training(capture, tmp_path, monkeypatch):
    def exhausted(gaussians):
        raise MemoryError

    monkeypatch.setattr("impasto.splat.scene.cluster_sizes", exhausted)
    with training(capture, tmp_path) as served:
        put(StandIn(served.address, *SIZE), "Floaters", 5)
        eventually(lambda: served.notices)
        step = served.step
        eventually(lambda: served.step > step + 500)
    assert served.notices == ["The viewer failed: MemoryError()"]


def test_floaters_wait_for_workers_to_finish_and_are_then_removed(run):
    opened, events, saved = Run.open(run), [], api.load_scene(run)
    viewing = DistributedViewing(
        SimpleNamespace(size=2, broadcast=lambda words: words), lambda: saved
    )

    def slider(client):
        uuid, state = control(client, "Floaters"), {}
        for message in list(client.messages):
            if message.get("uuid") == uuid:
                state |= message.get("props", {}) | message.get("updates", {})
        return state

    with api.open_viewer(ANY_PORT, events.append) as viewer:
        viewer.training_begins(opened, viewing.scene, [], threading.Event())
        (address,) = (event.address for event in events if isinstance(event, Serving))
        with closing(StandIn(address, *SIZE)) as client:
            eventually(lambda: slider(client)["disabled"] and "worker" in slider(client)["hint"])
            viewing.disperse(lambda: saved)
            viewer.training_ends(True)
            eventually(lambda: not slider(client)["disabled"])
    view, crowd = (
        (lens_for(eye=(0.0, 0.0, -3.0)).camera, RenderOptions()),
        random_gaussians(300, size=-4),
    )
    crowd.means.mul_(0.01)[0] = torch.tensor([0.5, 0, 0])
    crowd.opacity_logits.fill_(5)
    littered, clean = (replace(saved, model=take_rows(crowd, torch.arange(n, 300))) for n in (0, 1))
    viewing = DistributedViewing(SimpleNamespace(size=2), lambda: littered)
    viewing.disperse(lambda: littered)
    wanted = clean.render(*view).colour
    assert not torch.equal(viewing.scene().render(*view).colour, wanted)
    assert torch.equal(viewing.scene().trimmed(Trim(floaters=5)).render(*view).colour, wanted)


def test_a_run_without_its_capture_compares_thumbnails(run, tmp_path):
    moved = shutil.copytree(run, tmp_path / "run")
    opened = Run.open(moved)
    manifest = (moved / "run.json").read_text().replace(str(opened.manifest.capture), "/gone")
    (moved / "run.json").write_text(manifest)
    with viewing(moved) as served, closing(StandIn(served.address, 64, 48)) as client:
        put(client, "Photo | render", 1.0)
        put(client, "Go to", "22. view_000.png (held out)")
        expected = np.int16(Image.open(moved / "thumbnails/test-0000.jpg"))
        eventually(lambda: np.abs(next_picture(client) - expected).mean() < 3)


def test_a_preview_flies_the_path(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    with viewing(copy) as served, closing(StandIn(served.address, *SIZE)) as client:
        start = next_picture(client)
        put(client, "Preview or stop")
        eventually(lambda: "two keyframes" in str(client.messages))
        for angle in (0, 2):
            client.look(angle)
            put(client, "Add keyframe")
            eventually(lambda angle=angle: f"/path/{angle // 2}" in str(client.messages))
        end = next_picture(client, start)
        put(client, "Seconds", 600.0)
        put(client, "Preview or stop")
        assert np.abs(next_picture(client, end) - start).mean() < 8


@pytest.mark.parametrize("count", [0, 1, 300])
def test_a_bare_file_opens_and_is_left_alone(tmp_path, count):
    path = tmp_path / "a <b>\udce9.ply"
    write_splats(path, SplatFile(random_gaussians(count)))
    sidecar = write_sidecar(path, CaptureTransform((5e6, 0, 0)))
    with viewing(path) as served, closing(StandIn(served.address, *SIZE)) as client:
        assert next_picture(client).any() == (count > 0)
        names = lambda: [m["filename"] for m in client.messages if "filename" in m]  # noqa: E731
        scene = ["a_b.ply", "a_b.ply.offset.json"] if count else []
        put(client, "Download")
        eventually(lambda: names() == scene if count else "Nothing is left" in str(client.messages))
        for label, value in (("Floaters", 3), ("Crop", True), ("Snapshot", True)):
            put(client, label, value)
        eventually(lambda: names() == [*scene, "a_b.png"])
        parts = lambda: [m["content"] for m in client.messages if m["type"] == "FileTransferPart"]  # noqa: E731
        eventually(lambda: parts() and parts()[-1].startswith(b"\x89PNG"))
        assert Image.open(io.BytesIO(parts()[-1])).size == SIZE
    assert served.notices == [] and set(tmp_path.iterdir()) == {path, sidecar}


def test_a_pause_does_not_use_up_a_time_budget(capture, tmp_path, monkeypatch):
    real, skipped = time.monotonic, [0]
    monkeypatch.setattr(time, "monotonic", lambda: real() + skipped[0])
    with training(capture, tmp_path, TrainOptions(time_budget=1000)) as served:
        client = StandIn(served.address, *SIZE)
        control(client, "Resume")
        put(client, "Pause")
        eventually(lambda: "Paused" in str(client.messages))
        step = served.step
        next_picture(client)
        skipped[0] = 5000
        put(client, "Resume")
        eventually(lambda: served.step > step + 5)
    assert Run.open(tmp_path).load_shards()[1].progress < 0.5


def test_it_listens_on_this_machine_alone_and_steps_past_a_busy_port(run):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with viewing(run, replace(ServerOptions(), port=port)) as served:
            host, _, taken = served.address.removeprefix("http://").partition(":")
            assert host == "127.0.0.1" and int(taken) > port
    assert served.notices == [f"Port {port} is busy, so the viewer has another."]


def test_an_impossible_address_is_refused(run):
    with pytest.raises(ImpastoError, match="Cannot listen"):
        api.view(run, ServerOptions(host="." * 70))
    with pytest.raises(ImpastoError, match="--port"):
        ServerOptions(port=70_000)
