"""What every report can do with its page."""

import html
import os
from pathlib import Path

from bayesreg.atomic import replacing


class Document:
    def to_html(self) -> str:
        """The whole page. It needs no other file, no network and no script."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page to ``path``, which ends in ``.html``."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(
                f"A report is a web page, so its name must end in .html; got {os.fspath(path)!r}. For the rows, use "
                "report.table.to_csv(...); for the picture, report.plot().figure.savefig(...)."
            )
        with replacing(path) as temporary:
            temporary.write_text(self.to_html(), encoding="utf-8", errors="replace")
        return Path(path)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            f'<iframe title="bayesreg report" srcdoc="{html.escape(self.to_html())}" '
            'style="width: 100%; height: 46rem; border: 1px solid #ccc; background: #fff"></iframe>'
        )
