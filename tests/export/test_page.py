"""The exported page in headless Chromium, with no network."""

from dataclasses import replace

import pytest

from impasto import ExportOptions, RenderOptions, api
from impasto.run.pictures import as_pixels
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.file import SplatFile
from support.cropping import aside, cropped
from support.scenes import random_gaussians
from support.splat_files import write_splats
from support.viewer.browser import psnr_between, screen, until

SIZE = 480, 360


@pytest.fixture
def page(browser):
    size = dict(zip(("width", "height"), SIZE, strict=True))
    with browser.new_context(viewport=size, offline=True, has_touch=True) as context:
        page, problems = context.new_page(), []
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url.startswith(("file:", "blob:")) or problems.append(r.url))
        yield page
    assert problems == []


def open_page(page, source, path, options=None):
    """Returns our own render of the page's first view."""
    page.goto(api.export(source, path, options).path.as_uri())
    page.get_by_text("Drag to orbit").wait_for()
    page.add_style_tag(content="#message { display: none }")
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
    gaussians.sh.clamp_(-0.9, 0.9)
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
    until(page, lambda: psnr_between(screen(page), as_pixels(ours)) > 33)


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

    page.mouse.dblclick(50, 50)
    touches = page.context.new_cdp_session(page)
    for kind, gap in (("touchStart", 199), ("touchMove", 99), ("touchEnd", None)):
        points = (
            [{"x": 240 + side * gap / 2, "y": 180, "id": side + 1} for side in (-1, 1)]
            if gap
            else []
        )
        touches.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    further = ours(eye=2 * framing.eye - framing.target)
    until(
        page, lambda: psnr_between(shot := screen(page), further) > psnr_between(shot, ours()) + 3
    )


def test_a_moving_scene_plays_and_is_sliced_as_we_do(page, moving_run, tmp_path):
    open_page(page, moving_run, tmp_path / "a.html")
    opened, slider = OpenedScene.open(moving_run), page.get_by_label("Time")
    until(page, lambda: float(slider.input_value()) > 0.05)
    page.get_by_text("Pause").click()
    page.add_style_tag(content="#clock { opacity: 0 }")

    def ours(time):
        camera = replace(opened.first_view(*SIZE), time=time)
        return as_pixels(opened.scene().render(camera, RenderOptions()).colour)

    for time in (0.9, 0.1):
        slider.fill(str(time))
        until(page, lambda time=time: psnr_between(screen(page), ours(time)) > 36)
        assert psnr_between(screen(page), ours(1 - time)) < 31
    page.get_by_text("Play").click()
    until(page, lambda: psnr_between(screen(page), ours(0.1)) < 31)
