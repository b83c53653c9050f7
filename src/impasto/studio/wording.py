"""Puts messages that were written for the command line in the studio's terms."""

import re

from impasto.studio.projects import Project

_OF_THE_COMMAND_LINE = re.compile(r"(?<!\S)--[a-z]|`impasto |cameras\.png shows")
_SENTENCE_END = re.compile(r"(?<=[.?]) (?=[A-Z`-]|cameras\.png)")
_LONGER = "Choose Train again, with a longer wait."
_SMALLER = "Close other programs and try again, or choose Train again with a shorter wait."
# The first that matches a sentence replaces it. Any other that names an option is left out.
_SENTENCES = {
    r"Give --time-budget.*": _LONGER,
    r"Out of memory.*": f"The computer ran out of memory. {_SMALLER}",
    r"--method dynamic needs.*": "A moving scene needs a video.",
    r"Give a video, a folder of videos.*": "Add a video, or choose Train again as a still scene.",
    r"If anything in them moves.*": "If anything in them moves, train again as a moving scene.",
    r"Check the capture's poses.*": "Add the photos without their pose files.",
    r"Check that there is memory and disk.*": "Free some memory and disk, or add fewer photos.",
    r"Stop it, or choose another --out.*": "Wait for it to finish.",
    r"Choose another --out.*": "Choose Train again, with another name.",
    r"Give the same capture, or start a new run.": "Put it back, or choose Train again.",
    r"Set IMPASTO_CACHE.*": "Free some disk space, and try again.",
    r"(To train on those \d+ all the same), give .* the project (.*)": (
        r"\1, make a new project from \2, which is in the studio's folder."
    ),
    r"Put the original.*`impasto prepare`.*": "Add the photos without their pose files.",
    r"To use them, pose all.*": "To use them, add the photos without their pose files.",
    r"(The poses were improved by bundle adjustment).*": r"\1.",
}


def reworded(text: str, project: Project) -> str:
    """Paths lose what the user did not choose: the studio's folder, and its own places in that."""
    home, root = re.escape(str(project.home)), re.escape(str(project.root))
    inside = rf"{home}/(upload|cache/(unpacked|prepared)/[^/\s]+)"
    text = re.sub(rf"{inside}/(images/)?|{root}/(?!\.studio/[^/]+/(upload|cache))", "", text)
    text = re.sub(inside, "your capture", text)
    text = re.sub(r"(^|(?<=\. ))your capture", "Your capture", text)
    return " ".join(filter(None, map(_sentence, _SENTENCE_END.split(text))))


def _sentence(text: str) -> str:
    for pattern, replacement in _SENTENCES.items():
        if found := re.fullmatch(pattern, text):
            return found.expand(replacement)
    if _OF_THE_COMMAND_LINE.search(text):
        return ""
    return re.sub(r"^Give (?=a |the )", "Add ", text)
