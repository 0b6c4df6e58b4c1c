"""Draws the guide's pictures, each the `figure` that its page's own code makes: python docs/guide/draw.py"""

import re
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

for page in sorted(Path(__file__).resolve().parent.glob("*.md")):
    names = {}
    with TemporaryDirectory() as scratch, chdir(scratch):  # the examples write files
        for block in re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL):
            exec(block, names)
    names["figure"].savefig(page.with_suffix(".png"), dpi=110)
