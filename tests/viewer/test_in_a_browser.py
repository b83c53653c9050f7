"""The real page in headless Chromium."""

import json
import shutil
from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from PIL import Image

from impasto import RenderOptions, VideoOptions, api
from impasto.core.protocols import MASK, TIME, VELOCITY
from impasto.run.folder import Run
from impasto.run.pictures import as_pixels
from impasto.run.viewing.highlights import heat_map, spotlight
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.picking import point_at
from impasto.run.viewing.search import Search
from impasto.splat.formats.table import read_splat_file
from impasto.viewer.pictures import OF_RENDERS, picture_of
from support.cropping import NOWHERE, aside, cropped
from support.viewer.browser import guarded, psnr_between, screen, until
from support.viewer.viewing import training, viewing

pytestmark = pytest.mark.exhaustive

WIDTH, HEIGHT = 900, 600
CURVES_IN_VIEW = """Object.values(window.__viserTestpoints?.uplots ?? {}).map(
    ({chart}) => chart.data[1][0] > 0 && chart.data[0].at(-1) <= chart.scales.x.max)"""


@pytest.fixture
def page(browser):
    with guarded(browser, WIDTH, HEIGHT) as page:
        yield page


@pytest.fixture
def own_run(run, tmp_path):
    return shutil.copytree(run, tmp_path / "run")


def visit(page, served):
    page.goto(f"{served.address}/?fixedDpr=1")
    page.get_by_text("Display", exact=True).wait_for()
    page.add_style_tag(content=".mantine-Notifications-root { display: none }")


def direct(run, camera=None, **controls):
    opened = OpenedScene.open(run)
    camera = camera or opened.first_view(WIDTH, HEIGHT)
    return opened.scene().render(camera, RenderOptions(controls=controls))


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    path = download.value.path()
    return path.rename(path.with_name(download.value.suggested_filename))


def choose(page, label, option):
    page.get_by_label(label, exact=True).first.click()
    page.get_by_role("option", name=option).click()


def drag(page, across):
    page.mouse.move(250, 300)
    page.mouse.down()
    page.mouse.move(250 + across, 310, steps=3)
    page.mouse.up()


def test_the_picture_is_a_direct_render_and_a_drag_changes_it(page, run):
    render = direct(run)
    colour, alpha = as_pixels(render.colour), as_pixels(render.alpha.expand(3, -1, -1))
    with viewing(run) as served:
        visit(page, served)
        until(page, lambda: psnr_between(screen(page), colour) > 38)
        assert psnr_between(np.asarray(Image.open(downloaded(page, "Snapshot"))), colour) > 50
        choose(page, "Show", "Alpha")
        until(page, lambda: psnr_between(screen(page), alpha) > 38)
        choose(page, "Show", "Colour")
        drag(page, 120)
        until(
            page,
            lambda: psnr_between(screen(page), colour) < 22 > psnr_between(screen(page), alpha),
        )
    assert served.notices == []


def test_the_browser_can_draw_the_splats_itself(page, run):
    plain, full = (as_pixels(direct(run, sh_degree=degree).colour) for degree in (0, 3))
    with viewing(run) as served:
        visit(page, served)
        page.get_by_label("Draw in browser").click()
        until(
            page,
            lambda: psnr_between(shot := screen(page), plain) > max(26, psnr_between(shot, full)),
        )


def test_a_crop_reaches_the_download_and_later_exports(page, own_run, tmp_path):
    whole = OpenedScene.open(own_run).scene().gaussians().means
    with viewing(own_run) as served:
        visit(page, served)
        page.get_by_text("Trim", exact=True).click()
        page.get_by_role("checkbox", name="Crop").click()
        means = read_splat_file(downloaded(page, "Download")).gaussians.means
    inside = Run.open(own_run).load_trim().crop.contains(whole)
    assert 0.1 < inside.float().mean() < 0.9 and torch.equal(means, whole[inside])
    assert torch.equal(
        read_splat_file(api.export(own_run, tmp_path / "a.ply").path).gaussians.means, means
    )


def test_the_view_is_no_wider_than_the_photos_as_the_window_changes(page, run):
    photo = OpenedScene.open(run).cameras()[0]
    with viewing(run) as served:
        visit(page, served)
        for width, height in ((WIDTH, 400), (WIDTH, 900)):
            page.set_viewport_size({"width": width, "height": height})
            focal = max(photo.fx * width / photo.width, photo.fy * height / photo.height)
            camera = replace(
                OpenedScene.open(run).framing.camera(width, height), fx=focal, fy=focal
            )
            expected = as_pixels(direct(run, camera).colour)
            until(page, lambda expected=expected: psnr_between(screen(page), expected) > 38)


def test_a_saved_crop_is_opened_on_and_framed_in_a_download(page, run, tmp_path):
    copy = cropped(run, tmp_path, box := aside(run))
    exported = OpenedScene.open(api.export(copy, tmp_path / "a.ply").path)
    camera = exported.framing.camera(WIDTH, HEIGHT, OpenedScene.open(run).field_of_view)
    expected = as_pixels(exported.scene().render(camera, RenderOptions()).colour)
    with viewing(copy) as served:
        visit(page, served)
        page.get_by_role("checkbox", name="Show box").click()
        until(page, lambda: psnr_between(screen(page), expected) > 38)
        framing = read_splat_file(downloaded(page, "Download")).framing
    assert box.contains(torch.from_numpy(framing.target[None]))


def test_a_download_of_an_empty_crop_is_refused_with_no_path(page, run, tmp_path):
    with viewing(cropped(run, tmp_path, NOWHERE)) as served:
        page.goto(served.address)
        page.get_by_role("button", name="Download").click()
        text = page.get_by_text("Nothing is left").inner_text()
    assert "Under Trim" in text and "/" not in text and "--" not in text


def test_a_click_on_a_camera_compares_its_photo(page, own_run):
    """Its name is markup, and one more camera stands in the middle of the first view."""
    opened, manifest = OpenedScene.open(own_run), json.loads((own_run / "run.json").read_text())
    first = opened.first_view(WIDTH, HEIGHT)
    ahead = first.relative_to(-first.rays_through(np.array([[300.0, 300]]))[0])
    photo = manifest["test"][0]
    photo.update(
        name="<img src=x onerror=boom()>", camera_from_world=ahead.camera_from_world.tolist()
    )
    (own_run / "run.json").write_text(json.dumps(manifest))
    with Image.open(f"{manifest['capture']}/{photo['path']}") as file:
        expected = np.asarray(file.resize((800, 600), Image.Resampling.LANCZOS))
    camera = replace(opened.cameras()[0], camera_from_world=ahead.camera_from_world).resized(
        800, 600
    )
    expected = np.hstack([expected[:, :400], as_pixels(direct(own_run, camera).colour)[:, 400:]])
    with viewing(own_run) as served:
        visit(page, served)
        page.get_by_role("checkbox", name="Cameras").click()
        until(
            page,
            lambda: page.mouse.click(300, 300) or page.get_by_text("Photo | render").is_visible(),
        )
        until(page, lambda: psnr_between(screen(page)[:, 50:], expected) > 27)
        assert photo["name"] in page.get_by_label("Go to").first.input_value()
        drag(page, 60)
        page.get_by_text("Photo | render").wait_for(state="hidden")
        choose(page, "Go to", photo["name"])
        page.get_by_text("Photo | render").wait_for()
        assert page.evaluate("document.activeElement.tagName") != "INPUT"


def test_a_saved_path_renders_from_its_first_keyframe(page, own_run, tmp_path):
    with viewing(own_run) as served:
        visit(page, served)
        page.get_by_text("Camera path", exact=True).click()
        for count in "12":
            page.get_by_role("button", name="Add keyframe").click()
            until(page, lambda count=count: page.get_by_label("Keyframes").input_value() == count)
            drag(page, 60)
        saved = downloaded(page, "Save path")
    with viewing(own_run) as served:
        visit(page, served)
        page.get_by_text("Camera path", exact=True).click()
        assert page.get_by_label("Keyframes").input_value() == "2"
        page.locator("input[type=file]").set_input_files(saved)
        until(page, lambda: page.get_by_label("Keyframes").input_value() == "17")
        page.get_by_label("Seconds").fill("0.5")
        until(page, lambda: '"seconds": 0.5' in (own_run / "viewer.json").read_text())
        with av.open(downloaded(page, "Render video")) as video:
            assert video.streams.video[0].frames == 15
    assert saved.read_bytes() == (own_run / "paths/path-1.json").read_bytes()
    api.render(own_run, tmp_path / "frames", VideoOptions(path=saved, seconds=0.1))
    first, _, last = (np.asarray(Image.open(p)) for p in sorted((tmp_path / "frames").iterdir()))
    expected = as_pixels(direct(own_run, OpenedScene.open(own_run).first_view(1280, 720)).colour)
    assert psnr_between(first, expected) > 45 and psnr_between(last, expected) < 25


def test_pause_stops_training_and_stop_saves_it(page, capture, tmp_path):
    with training(capture, tmp_path) as served:
        visit(page, served)
        until(page, lambda: page.evaluate(CURVES_IN_VIEW) == [True, True])
        page.get_by_role("button", name="Pause").dblclick(delay=40)
        page.get_by_text("Paused").wait_for()
        step, before = served.step, screen(page)
        drag(page, 120)
        until(page, lambda: psnr_between(screen(page), before) < 25)
        assert served.step == step
        page.get_by_role("button", name="Resume").click()
        until(page, lambda: served.step > step + 5)
        page.get_by_role("button", name="Stop and save").click()
        trained = served.outcome.result()
    assert not trained.finished and Run.open(tmp_path).load_shards()[1].step == trained.steps
    assert served.notices == []


def test_a_moving_scene_plays_to_its_end_and_shows_velocities(page, moving_run, tmp_path):
    file = api.export(moving_run, tmp_path / "a.i4d").path
    opened = OpenedScene.open(file)
    first, last = (
        opened.scene().render(
            replace(opened.first_view(WIDTH, HEIGHT), time=time),
            RenderOptions(layers=(VELOCITY,)),
        )
        for time in (0, 1)
    )
    with viewing(file) as served:
        visit(page, served)
        until(page, lambda: psnr_between(screen(page), as_pixels(first.colour)) > 38)
        assert psnr_between(screen(page), as_pixels(last.colour)) < 32
        page.get_by_role("checkbox", name="Play").click()
        page.get_by_role("slider").first.hover()
        page.mouse.down()
        until(page, lambda: not page.get_by_role("checkbox", name="Play").is_checked())
        page.mouse.up()
        until(page, page.get_by_role("checkbox", name="Play").is_checked)
        page.get_by_role("checkbox", name="Play").click()
        choose(page, "Speed", "4×")
        page.get_by_role("checkbox", name="Loop").first.click()
        page.get_by_role("checkbox", name="Play").click()
        until(page, lambda: psnr_between(screen(page), as_pixels(last.colour)) > 38)
        until(page, lambda: not page.get_by_role("checkbox", name="Play").is_checked())
        still = read_splat_file(downloaded(page, "Download")).gaussians
        assert torch.equal(still.means, opened.scene().gaussians({TIME: 1}).means)
        choose(page, "Show", "Normals")
        camera = replace(opened.first_view(WIDTH, HEIGHT), time=1)
        normals = as_pixels(picture_of(opened.scene(), camera, RenderOptions(), "Normals"))
        until(page, lambda: psnr_between(screen(page), normals) > 28)
        choose(page, "Show", "Velocity")
        until(
            page, lambda: psnr_between(screen(page), as_pixels(OF_RENDERS["Velocity"](last))) > 38
        )
    assert served.notices == []


def test_a_click_picks_a_thing_and_words_that_cannot_be_read_say_so(
    page, embedded_run, monkeypatch
):
    opened = OpenedScene.open(embedded_run)
    camera = opened.first_view(WIDTH, HEIGHT)
    plain, picks, pick = opened.scene().render(camera, RenderOptions()).colour, [], Search.at

    def noted(search, seen_by, x, y, *others):
        """The browser's click may round to the next pixel, whose answer differs."""
        picks.append((x / seen_by.width, y / seen_by.height, pick(search, seen_by, x, y, *others)))
        return picks[-1][2]

    monkeypatch.setattr(Search, "at", noted)
    with viewing(embedded_run) as served:
        visit(page, served)

        def shows(picture):
            until(page, lambda: psnr_between(screen(page), as_pixels(picture)) > 30)

        shows(plain)
        page.get_by_label("Click to pick").check()
        until(page, lambda: page.mouse.click(450, 270) or picks)
        x, y, found = picks[0]
        assert (x * WIDTH, y * HEIGHT) == pytest.approx((450, 270), abs=1.5)
        answer = found.render(camera, RenderOptions(layers=(MASK,)))
        assert 0.01 < answer.layers[MASK].float().mean() < 0.5
        shows(spotlight(answer))
        choose(page, "Show as", "Heat map")
        shows(heat_map(answer))
        page.get_by_role("button", name="Clear").first.click()
        shows(plain)
        page.get_by_text("Find", exact=True).locator("xpath=following::input[1]").fill("vase")
        page.get_by_role("button", name="Search").click()
        page.get_by_text("does not read text").wait_for(state="attached")


def test_a_radiance_field_shows_and_downloads(page, field_run):
    with viewing(field_run) as served:
        visit(page, served)
        right = as_pixels(direct(field_run).colour)
        until(page, lambda: psnr_between(screen(page), right) > 30)
        assert OpenedScene.open(downloaded(page, "Download")).scene().model.architecture.voxels > 0


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_an_outline_is_deleted_undone_and_redone(page, own_run, tmp_path):
    opened, before = OpenedScene.open(own_run), (own_run / "checkpoint.safetensors").read_bytes()
    means = opened.scene().gaussians().means
    pixels, _, shown = opened.first_view(WIDTH, HEIGHT).pixels_of(means.double().numpy())
    inside = shown & (pixels > [200, 150]).all(axis=1) & (pixels.sum(axis=1) < 650)
    with viewing(own_run) as served:
        visit(page, served)
        assert page.title() == "run · impasto"
        page.get_by_text("Select", exact=True).click()
        choose(page, "Tool", "Outline")
        page.get_by_text("Click round a shape").wait_for()
        for corner in ((200, 150), (500, 150), (200, 450)):
            page.mouse.click(*corner, delay=120)  # viser drops all but the last of quick ones
        page.get_by_text("Gaussians are selected").wait_for()
        for button, cuts in (("Delete", 1), ("Undo", 0), ("Redo", 1)):
            press(page, button)
            until(page, lambda cuts=cuts: len(Run.open(own_run).load_edits().cuts) == cuts)
        page.get_by_label("Max size (MB)").fill("0.05")
        small = downloaded(page, "Download")
    left = read_splat_file(api.export(own_run, tmp_path / "a.ply").path).gaussians.means
    assert len(means) - len(left) == pytest.approx(inside.sum(), rel=0.03) and inside.sum() > 100
    assert 40_000 < small.stat().st_size <= 50_000 and served.notices == []
    assert (own_run / "checkpoint.safetensors").read_bytes() == before


def test_marks_give_exports_a_scale_a_level_and_an_origin(page, own_run, tmp_path):
    opened = OpenedScene.open(own_run)
    spots, camera = ((200, 420), (480, 450), (400, 250)), opened.first_view(WIDTH, HEIGHT)
    marks = np.array([point_at(opened.scene(), camera, *spot) for spot in spots])
    with viewing(own_run) as served:
        visit(page, served)
        page.get_by_text("Measure", exact=True).click()
        page.get_by_role("checkbox", name="Click to mark").click()
        page.wait_for_timeout(300)
        for spot in spots:
            page.mouse.click(*spot, delay=120)
        until(page, page.get_by_role("button", name="Level the ground").is_enabled)
        page.get_by_label("True length (m)").fill("20")
        for button in ("Set scale", "Set origin", "Level the ground"):
            press(page, button)
        page.get_by_text("Distance 20 m").wait_for()
        drag(page, 60)
        press(page, "Set first view")
        until(page, lambda: Run.open(own_run).load_edits().first_view)
    back = json.loads(api.export(own_run, tmp_path / "a.ply").sidecar.read_text())
    placed = (marks - back["offset"]) @ back["rotation"] / back["scale"]
    assert np.abs(placed[2]).max() < 0.3 and np.abs(placed[:, 1]).max() < 0.3
    assert np.linalg.norm(placed[1]) == pytest.approx(20, rel=0.02) and served.notices == []
    assert np.linalg.norm(OpenedScene.open(own_run).framing.eye - camera.eye) > 0.1


def test_on_a_phone_the_panel_starts_folded(page, run):
    page.set_viewport_size({"width": 390, "height": 800})
    with viewing(run) as served:
        page.goto(served.address)
        page.get_by_text("Display", exact=True).wait_for(state="attached")
        page.get_by_text("Display", exact=True).wait_for(state="hidden")
