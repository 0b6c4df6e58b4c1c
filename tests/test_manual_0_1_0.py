"""Code that was written from the manual of release 0.1.0 still runs."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

from bayesreg.storage import registry

MANUAL = Path(__file__).with_name("manual_0_1_0.txt")
TEXT = MANUAL.read_text("utf-8")
PAGES = list(re.finditer(r"^## (\S+)\n\n```python\n(.*?)^```", TEXT, re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page[1])
def test_examples_run(page, tmp_path, monkeypatch):
    module = ModuleType("manual")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(registry, "_registered", {})
    padding = "\n" * TEXT.count("\n", 0, page.start(2))  # so that a traceback gives the file's line number
    exec(compile(padding + page[2], str(MANUAL), "exec"), vars(module))
