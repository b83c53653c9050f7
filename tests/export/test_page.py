"""The exported page in headless Chromium, with no network."""

import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from impasto import ExportOptions, RenderOptions, api
from impasto.core.framing import Framing
from impasto.core.trim import Box
from impasto.export.paths.camera_path import CameraPath, path_to_json
from impasto.run.folder import Run
from impasto.run.pictures import as_pixels
from impasto.run.viewing.filmed_route import FilmedRoute
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.selection import selected
from impasto.splat.formats import i4d
from impasto.splat.formats.file import SplatFile
from support.cropping import aside, cropped
from support.filming import filmed_by_one
from support.scenes import random_gaussians
from support.splat_files import write_splats
from support.viewer.browser import guarded, psnr_between, screen, until

pytestmark = pytest.mark.exhaustive

SIZE = 480, 360


@pytest.fixture
def page(browser):
    size = dict(zip(("width", "height"), SIZE, strict=True))
    with browser.new_context(viewport=size, offline=True, has_touch=True) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "request",
            lambda r: r.url.startswith(("file:", "blob:", "data:")) or problems.append(r.url),
        )
        yield page
    assert problems == []


def open_page(page, source, path, options=None):
    """Returns our own render of the page's first view."""
    page.goto(api.export(source, path, options).path.as_uri())
    page.get_by_text("Drag to orbit").wait_for()
    page.add_style_tag(content="footer { opacity: 0 }")
    opened = OpenedScene.open(source)
    return lambda **changes: as_pixels(
        opened.scene()
        .render(
            replace(opened.framing, **changes).camera(*SIZE, opened.field_of_view),
            RenderOptions(),
        )
        .colour
    )


@pytest.mark.parametrize(("degree", "antialiased"), [(3, False), (1, True), (0, False)])
def test_it_draws_as_we_do(page, tmp_path, degree, antialiased):
    gaussians = random_gaussians(2000, degree=degree, size=-4.5 if antialiased else -3)
    gaussians.sh[:, 1:] = gaussians.sh[:40, 1:].repeat(50, 1, 1)  # few enough for a palette
    source = write_splats(tmp_path / "a.ply", SplatFile(gaussians, antialiased))
    ours = open_page(page, source, tmp_path / "<i>{{worker}}.html")()
    until(page, lambda: psnr_between(screen(page), ours) > 36)
    assert page.title() == "<i>{{worker}}"


@pytest.mark.parametrize("size", [(195, 422), (480, 200)])
def test_its_first_view_is_no_wider_than_the_photos_in_any_window(page, run, tmp_path, size):
    page.set_viewport_size({"width": size[0], "height": size[1]})
    open_page(page, run, tmp_path / "a.html")
    opened = OpenedScene.open(run)
    photo, first = opened.cameras()[0], opened.framing.camera(*size)
    focal = max(photo.fx * size[0] / photo.width, photo.fy * size[1] / photo.height)
    ours = opened.scene().render(replace(first, fx=focal, fy=focal), RenderOptions()).colour
    until(page, lambda: psnr_between(screen(page), as_pixels(ours)) > 35)


def test_it_opens_on_what_a_crop_has_left(page, run, tmp_path):
    copy = cropped(run, tmp_path, aside(run))
    open_page(page, copy, tmp_path / "a.html")
    until(page, lambda: (screen(page)[90:270, 150:330].max(axis=2) > 20).mean() > 0.25)


def test_a_drag_orbits_and_a_pinch_zooms(page, run, tmp_path):
    ours = open_page(page, run, tmp_path / "a.html", ExportOptions(upright=True))
    until(page, lambda: psnr_between(screen(page), ours()) > 33)
    framing = OpenedScene.open(run).framing
    right, ahead, _ = framing.axes()
    level = (framing.target - framing.eye) @ ahead

    page.mouse.move(100, 100)
    page.mouse.down()
    page.mouse.move(100 + SIZE[1] / 2, 100, steps=3)  # a quarter turn
    page.mouse.up()
    until(
        page,
        lambda: psnr_between(screen(page), ours(eye=framing.eye + level * (ahead - right))) > 33,
    )

    page.keyboard.press("h")
    until(page, lambda: psnr_between(screen(page), ours()) > 35)
    touches = page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 99), ("touchMove", 149), ("touchEnd", None)):
        points = (
            [{"x": 240 + side * gap / 2, "y": 180, "id": side + 1} for side in (-1, 1)]
            if gap
            else []
        )
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    nearer = ours(eye=framing.at(framing.distance / 1.5).eye)
    until(page, lambda: psnr_between(shot := screen(page), nearer) > psnr_between(shot, ours()) + 3)


def test_a_moving_scene_plays_and_is_sliced_as_we_do(page, moving_run, tmp_path):
    open_page(page, moving_run, tmp_path / "a.html")
    opened, slider = OpenedScene.open(moving_run), page.get_by_label("Time")
    until(page, lambda: float(slider.input_value()) > 0.05)
    page.mouse.click(200, 50)
    page.keyboard.press("Space")
    page.get_by_role("button", name="Play").wait_for()

    def ours(time):
        camera = replace(opened.first_view(*SIZE), time=time)
        return as_pixels(opened.scene().render(camera, RenderOptions()).colour)

    for time in (0.9, 0.1):
        slider.fill(str(time))
        until(page, lambda time=time: psnr_between(screen(page), ours(time)) > 36)
        assert psnr_between(screen(page), ours(1 - time)) < 31
    assert page.locator("#seconds").inner_text().startswith("0.")
    page.get_by_text("Play").click()
    until(page, lambda: psnr_between(screen(page), ours(0.1)) < 31)


def test_a_moving_scene_plays_before_its_end_has_come(browser, moving_run, tmp_path, monkeypatch):
    monkeypatch.setattr(i4d, "PART_ROWS", 20)
    content, rest = api.export(moving_run, tmp_path / "a.html").path.read_bytes(), threading.Event()
    cut = content.rindex(b'<script class="splats"')

    class Slow(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n" + content[:cut])
            rest.wait()
            self.wfile.write(content[cut:])

    opened = OpenedScene.open(moving_run)
    with ThreadingHTTPServer(("127.0.0.1", 0), Slow) as server, guarded(browser, *SIZE) as page:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page.goto(f"http://127.0.0.1:{server.server_port}/", wait_until="commit")
            slider = page.get_by_label("Time")
            until(page, lambda: float(slider.input_value()) > 0.02)
            slider.fill("1")
            until(page, lambda: float(slider.input_value()) < 0.95)
        finally:
            rest.set()
            server.shutdown()
        page.add_style_tag(content="footer { opacity: 0 }")
        last = opened.scene().render(replace(opened.first_view(*SIZE), time=1), RenderOptions())
        until(
            page,
            lambda: slider.fill("1") or psnr_between(screen(page), as_pixels(last.colour)) > 36,
        )


def test_it_keeps_near_the_one_camera_that_filmed_until_it_is_freed(page, moving_run, tmp_path):
    page.emulate_media(reduced_motion="reduce")
    open_page(page, run := filmed_by_one(moving_run, tmp_path / "run"), tmp_path / "a.html")
    opened = OpenedScene.open(run)
    route, first = FilmedRoute.of(opened), replace(opened.first_view(*SIZE), time=0)
    held = route.holding(first)
    assert held is not first and FilmedRoute.of(OpenedScene.open(moving_run)) is None
    shows(page, as_pixels(opened.scene().render(held, RenderOptions()).colour), 30)
    page.keyboard.press("f")
    page.keyboard.press("h")
    shows(page, as_pixels(opened.scene().render(first, RenderOptions()).colour))


def shows(page, picture, least=35):
    until(page, lambda: psnr_between(screen(page), picture) > least)


def has_left(page, picture):
    until(page, lambda: psnr_between(screen(page), picture) < 25)


def test_a_trackpads_pinch_doubles_and_a_double_click_focuses(page, run, tmp_path):
    ours, opened = open_page(page, run, tmp_path / "a.html"), OpenedScene.open(run)
    framing, first = opened.framing, opened.first_view(*SIZE)
    page.locator("canvas").dispatch_event("wheel", {"deltaY": -69.31, "ctrlKey": True})
    shows(page, ours(eye=framing.at(framing.distance / 2).eye), 32)
    page.get_by_role("button", name="Home").click()
    shows(page, ours())
    depth = float(opened.scene().render(first, RenderOptions()).depth[270, 150])
    point = first.eye + depth * first.rays_through(np.array([[150.0, 270]]))[0]
    page.mouse.dblclick(150, 270)
    shows(page, ours(eye=point + (framing.eye - point) / 1.6, target=point), 23)


@pytest.mark.parametrize("mode", ["Fly", "Walk"])
def test_keys_move_the_camera_and_home_brings_it_back(page, run, tmp_path, mode):
    first = open_page(page, run, tmp_path / "a.html")()
    page.get_by_role("button", name=mode).click()
    assert "W, A, S and D" in page.locator("#help").inner_text() or "Pinch" in page.inner_text(
        "#help"
    )
    page.keyboard.down("w")
    has_left(page, first)
    page.keyboard.up("w")
    assert page.locator("#help").is_hidden()
    page.keyboard.press("?")
    page.locator("#help").wait_for()
    page.keyboard.press("Home")
    shows(page, first)


WANDERING = """async () => {
  const { Camera } = await import("player/camera.js");
  const settings = JSON.parse(document.getElementById("settings").textContent);
  const [camera, eyes] = [new Camera(settings), []];
  let seed = 1;
  const random = () => (seed = (seed * 16807) % 2147483647) / 2 ** 30 - 1;
  for (let step = 0; step < 3000; step++) {
    camera.mode = ["orbit", "fly", "walk"][Math.floor(step / 100) % 3];
    const [a, b, c] = [random(), random(), random()].map((x) => 3 * x ** 3);
    [() => camera.turn(a, b), () => camera.zoom(Math.exp(a)), () => camera.pan(a, b),
     () => camera.move(a, b, c)][Math.floor(2 * (random() + 1))]();
    eyes.push(camera.eye);
  }
  return [eyes, settings];
}"""


def test_no_moves_take_the_camera_far_from_the_photos_or_under_them(page, run, tmp_path):
    open_page(page, run, tmp_path / "a.html")
    eyes, settings = page.evaluate(WANDERING)
    eyes, opened = np.array(eyes, float) / np.linalg.norm(settings["eye"]), OpenedScene.open(run)
    framing = opened.framing
    taken = np.array([camera.eye - framing.target for camera in opened.route]) / framing.distance
    assert np.isfinite(eyes).all() and eyes.std(axis=0).min() > 0.1
    assert np.linalg.norm(eyes, axis=1).max() < 1.6 * np.linalg.norm(taken, axis=1).max()
    assert -eyes[:, 1].max() > min(0, (taken @ framing.up).min()) - 0.1


def test_it_takes_a_title_a_background_a_first_view_and_a_tour(page, run, tmp_path):
    copy, title = (
        cropped(run, tmp_path, Box(np.zeros(3), np.eye(3), np.full(3, 3.0))),
        "<b>Pears</b> & {{splats}}",
    )
    opened = OpenedScene.open(copy)
    away = Framing.along(opened.cameras()[9], 4, opened.framing.up).camera(*SIZE)
    Run.open(copy).save_camera_path(path_to_json(CameraPath([away] * 30, 30), opened.origin))
    options = ExportOptions(title=title, background="#204060", first_view="view_003")
    open_page(page, copy, tmp_path / "a.html", options)
    assert page.title() == title == page.inner_text("h1")
    page.add_style_tag(content="h1 { opacity: 0 }")
    left, scene = selected(opened, options, print)

    def ours(camera):
        camera = Framing.along(camera, 4, scene.up).camera(*SIZE, left.field_of_view)
        return as_pixels(scene.render(camera, RenderOptions((32 / 255, 64 / 255, 96 / 255))).colour)

    shows(page, ours(opened.cameras()[opened.photo_named("view_003")]))
    page.get_by_role("button", name="Tour").click()
    shows(page, ours(away))


def test_it_survives_a_lost_context(page, run, tmp_path):
    first = open_page(page, run, tmp_path / "a.html")()
    page.evaluate("""() => {
      const gl = document.querySelector("canvas").getContext("webgl2");
      window.lose = gl.getExtension("WEBGL_lose_context");
      lose.loseContext();
    }""")
    page.get_by_text("Waiting for the browser").wait_for()
    page.evaluate("lose.restoreContext()")
    page.locator("img").wait_for(state="hidden")
    shows(page, first)


@pytest.mark.parametrize("before", [b"</script>\n</body>", b'<script class="splats"'])
def test_a_page_that_is_cut_short_says_so_over_its_poster(page, run, tmp_path, before):
    first = open_page(page, run, path := tmp_path / "a.html")()
    path.write_bytes(path.read_bytes().partition(before)[0][:-99])
    page.reload()
    page.get_by_text("cut short").wait_for()
    page.add_style_tag(content="footer { opacity: 0 }")
    shows(page, first, 30)


def test_on_a_phone_its_controls_fit_and_suit_fingers(browser, moving_run, tmp_path):
    size = {"width": 320, "height": 640}
    with browser.new_context(viewport=size, is_mobile=True, has_touch=True) as context:
        open_page(page := context.new_page(), moving_run, tmp_path / "a.html")
        assert "Pinch" in page.inner_text("#help") and "click" not in page.inner_text("#help")
        for box in (
            part.bounding_box() for part in page.locator(":is(button, input):visible").all()
        ):
            assert min(box["width"], box["height"]) >= 44 and 0 <= box["x"] <= 320 - box["width"]
