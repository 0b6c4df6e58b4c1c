import ast
from graphlib import TopologicalSorter
from pathlib import Path

from bayesreg import reports


def test_no_files_import_each_other_even_lazily_or_for_types():
    """The layers' linter overlooks imports that serve only annotations."""
    imported = {}
    for path in Path(reports.__file__).parent.glob("*.py"):
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.ImportFrom)]
        names = {f"{node.module}.{alias.name}" for node in nodes for alias in node.names}
        imported[path.stem] = {name.split(".")[2] for name in names if name.startswith("bayesreg.reports.")}
    assert "page" in imported["report"]
    TopologicalSorter(imported).prepare()  # raises CycleError, which names the files
