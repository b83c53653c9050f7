"""Finds a Chromium for the viewer's tests. Run as a script, it installs one if there is none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

REMEDY = "Install Chromium, or name a Chromium or Chrome in the CHROMIUM environment variable."
_NAMES = ("chromium", "chromium-browser", "google-chrome")


def find_chromium() -> str | None:
    for name in (os.environ.get("CHROMIUM"), *_NAMES):
        if name and (path := shutil.which(name)):
            return path
    with sync_playwright() as playwright:
        path = playwright.chromium.executable_path
    return path if Path(path).exists() else None


def main() -> None:
    ways = [[[sys.executable, "-m", "playwright", "install", "--no-shell", "chromium"]]]
    if os.geteuid() == 0 and shutil.which("apt-get"):  # a container, which lacks its libraries too
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", "chromium"]
        ways.insert(0, [["apt-get", "update", "-qq"], install])
    for commands in ways:
        if find_chromium():
            return
        print("Installing Chromium for the viewer's tests.", flush=True)
        for command in commands:
            subprocess.run(command, check=False, stdout=subprocess.DEVNULL)
    if not find_chromium():
        sys.exit(f"The viewer's tests need a browser. {REMEDY}")


if __name__ == "__main__":
    main()
