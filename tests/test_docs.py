import functools
import re
import shlex
from pathlib import Path

import pytest
import reference

from impasto.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text("utf-8")


def anchors_of(page):
    titles = re.findall(r"^#+ (.*)", CODE.sub("", text_of(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def commands_of(page):
    code = "\n".join(CODE.findall(text_of(page))).replace("\\\n", " ")
    found = re.findall(r"(?:^|&& |-m )impasto ([^>&\n]*)", code, re.MULTILINE)
    return [shlex.split(command, comments=True) for command in found]


def test_the_reference_is_that_of_the_source():
    for path, text in reference.pages().items():
        assert text_of(path) == text, "run `make format`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", CODE.sub("", text_of(page))):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), (name, anchor)


def test_every_page_can_be_reached_from_the_readme():
    linked = set(re.findall(r"\]\(([^)#]*)", text_of(PAGES[0])))
    assert {page.relative_to(ROOT).as_posix() for page in PAGES[1:]} <= linked


def test_every_command_that_is_shown_is_accepted(monkeypatch):
    for name, function in main.COMMANDS.items():
        monkeypatch.setitem(main.COMMANDS, name, functools.wraps(function)(lambda *a, **k: 0))
    commands = [words for page in PAGES for words in commands_of(page)]
    assert len(commands) > 50
    assert [words for words in commands if main.run(words)] == []
