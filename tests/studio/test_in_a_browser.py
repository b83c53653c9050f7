"""The whole way, in headless Chromium."""

import shutil
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import numpy as np
import pytest
from common.studio_client import RunningStudio
from PIL import Image

from impasto import api
from impasto.run.folder import Run
from impasto.splat.formats.table import read_splat_file
from support.captures import write_video
from support.processes import children_of, is_alive, wait_for
from support.viewer.browser import guarded, until

pytestmark = pytest.mark.exhaustive
TITLE = "<img src=x onerror=fail()> Pears"
DROP = """() => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(document.querySelector("#held").files[0]);
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture
def page(browser):
    with guarded(browser, 900, 600) as page:
        page.set_default_timeout(120_000)
        yield page


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def drop(page, path):
    page.evaluate(
        "document.body.insertAdjacentHTML('beforeend', '<input id=held type=file hidden>')"
    )
    page.set_input_files("#held", path)
    page.evaluate(DROP)


def by_keyboard(page, name, key="Enter"):
    for _ in range(20):
        if page.evaluate("document.activeElement.innerText").strip().endswith(name):
            return page.keyboard.press(key)
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab never reaches {name}")


def test_from_a_video_to_an_edited_download_past_a_killed_server(page, walk, tmp_path):
    pictures = [np.asarray(Image.open(path)) for path in sorted((walk / "images").iterdir())]
    write_video(video := tmp_path / "walk.mp4", pictures, times=range(0, 12_000, 1000))
    folder, viewer = tmp_path / "projects", page.frame_locator("iframe")
    with ExitStack() as stack:
        studio = stack.enter_context(closing(RunningStudio(folder)))
        page.goto(studio.address)
        drop(page, video)
        page.get_by_label("Name").fill(TITLE)
        page.get_by_label("Other").check()
        page.get_by_label("Minutes", exact=True).fill("0.25")
        press(page, "Start")
        page.get_by_role("heading", name=TITLE).wait_for()
        (name,) = studio.projects()
        page.goto("about:blank")
        wait_for(lambda: studio.projects()[name]["state"] == "training")
        (job,) = children_of(studio.process.pid)
        studio.process.kill()
        wait_for(lambda: not is_alive(job))
        saved = Run.open(folder / name).position()
        assert saved.step > 0 and not saved.finished
        begun = (folder / name / "points.safetensors").stat().st_mtime_ns

        studio = stack.enter_context(closing(RunningStudio(folder)))
        page.goto(studio.address)
        page.get_by_role("link", name=TITLE).click()
        page.locator("#doing", has_text="s left").wait_for()
        page.locator("#badge", has_text="Ready").wait_for()
        assert Run.open(folder / name).position().finished
        assert (folder / name / "points.safetensors").stat().st_mtime_ns == begun

        viewer.get_by_text("Select", exact=True).click()
        viewer.get_by_label("Tool", exact=True).first.click()
        viewer.get_by_role("option", name="Sphere").click()
        press(viewer, "Delete")
        until(page, lambda: Run.open(folder / name).load_edits().cuts)
        with page.expect_download() as download:
            press(viewer, "Download")
        download.value.save_as(tmp_path / "a.ply")
        left = len(read_splat_file(tmp_path / "a.ply").gaussians.means)
        assert left == api.export(folder / name, tmp_path / "b.ply").gaussians
        assert 0 < left < len(api.load_scene(folder / name).gaussians().means)

        press(page, "Train again")
        press(page, "Start")
        page.get_by_role("heading", name=f"{TITLE}, again").wait_for()
        press(page, "Stop")
        page.get_by_role("button", name="Continue").wait_for()
        page.goto(f"{studio.address}#/{name}")
        page.get_by_role("heading", name=TITLE, exact=True).wait_for()
        press(page, "Delete")
        press(page, "Keep it")
        assert name in studio.projects()
        press(page, "Delete")
        press(page, "Delete project")
        until(page, lambda: not (folder / ".studio" / name).exists())
        assert not (folder / name).exists() and children_of(studio.process.pid) == []
        (copy,) = (folder / ".studio").glob("*/upload/walk.mp4")
        assert copy.read_bytes() == video.read_bytes()
        assert [*copy.parents[1].glob("cache/prepared/*/sparse/0/images.bin")]


def test_a_folder_is_chosen_stopped_and_continued_by_keyboard(page, capture, tmp_path):
    source = shutil.copytree(capture, tmp_path / "trips/pears")
    with ExitStack() as stack:
        studio = stack.enter_context(closing(RunningStudio(tmp_path)))
        page.goto(studio.address)
        page.get_by_text("Drop in photos").wait_for()
        for name, then in (
            ("From the studio's folder", "trips"),
            ("trips", "pears"),
            ("pears", "sparse"),
            ("Use this folder", "Start"),
        ):
            page.keyboard.press("Tab")
            by_keyboard(page, name)
            page.get_by_role("button", name=then, exact=True).wait_for()
        page.keyboard.press("Enter")
        press(page.frame_locator("iframe"), "Pause")
        page.locator("#doing", has_text="Paused").wait_for()
        page.locator("#title").focus()
        by_keyboard(page, "Stop")
        page.get_by_role("button", name="Continue").wait_for()
        stopped = Run.open(tmp_path / "pears").position()
        by_keyboard(page, "Continue")
        page.locator("#doing", has_text="min left").wait_for()

        studio.close()
        page.get_by_text("not answering").wait_for()
        assert Run.open(tmp_path / "pears").position().step > stopped.step > 0
        port = str(urlsplit(studio.address).port)
        studio = stack.enter_context(closing(RunningStudio(tmp_path, "--port", port)))
        page.get_by_text("not answering").wait_for(state="hidden")
        by_keyboard(page, "Delete")
        by_keyboard(page, "Delete project")
        page.get_by_text("Turn a place").wait_for()
        until(page, lambda: not (tmp_path / ".studio/pears").exists())
    assert not (tmp_path / "pears").exists() and len([*(source / "images").iterdir()]) == 24
