"""Looking at a page in headless Chromium."""

import io
import re
from contextlib import contextmanager

import numpy as np
from PIL import Image

from impasto.core.view import psnr_of
from support.viewer.viewing import eventually

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
FLAGS += ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"]
CLEAR = np.s_[:, :500]  # of the viewer's panel


def screen(page):
    return np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))


def psnr_between(first, second):
    return psnr_of(np.square((first[CLEAR] - second[CLEAR].astype(float)) / 255).mean())


def until(page, condition):
    return eventually(condition, lambda seconds: page.wait_for_timeout(1000 * seconds))


@contextmanager
def guarded(browser, width, height):
    """A page that fails the test if it asks another machine for anything, or runs into an error."""
    with browser.new_context(viewport={"width": width, "height": height}) as context:
        page, problems = context.new_page(), []

        def refuse(route):
            problems.append(route.request.url)
            route.abort()

        context.route(re.compile(r"^http(?!://127\.0\.0\.1:)"), refuse)
        context.on("weberror", lambda error: problems.append(error.error))
        yield page
    assert problems == []
