"""The manual's own examples, for tests to run."""

import re

from harness import ROOT


def snippet(heading, page="connect.md", number=0):
    """A fenced block under that heading."""
    text = (ROOT / "docs" / page).read_text()
    section = re.split(r"^##+ ", text.split(f"# {heading}\n", 1)[1], flags=re.MULTILINE)[0]
    return re.findall(r"^```\w*\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)[number]
