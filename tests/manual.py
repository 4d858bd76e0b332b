"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.MULTILINE | re.DOTALL)


def parse_commands(block):
    """The words of each command in a block of shell, less any variables that are set for it."""
    lines = re.split(r"&&|\n", block.replace("\\\n", " "))
    found = (shlex.split(re.sub(r"^(\s*[A-Z_]+=\S*)+", "", line), comments=True) for line in lines)
    return [words for words in found if words]
