"""The README and the pages under docs/, and the blocks of code in them."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text(), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def command_lines(page):
    """The lines of shell blocks, and those that follow a prompt in console blocks."""
    return [
        line.removeprefix("$ ")
        for language, text in blocks(page, "sh", "console")
        for line in text.splitlines()
        if language == "sh" or line.startswith("$ ")
    ]
