"""Draws the guide's pictures, each the `figure` that its page's own code makes: python docs/guide/draw.py"""

import re
from pathlib import Path

for page in sorted(Path(__file__).parent.glob("*.md")):
    names = {}
    for block in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
        exec(block, names)
    names["figure"].savefig(page.with_suffix(".png"), dpi=110)
