"""Pictures and pages of a model."""

from __future__ import annotations

import html
import os
from typing import Any

from oarlock import _core
from oarlock._arguments import Path, Shapes, bounded, path_text
from oarlock._errors import Error, warn
from oarlock._graph import intact
from oarlock._records import Definition


class View:
    """From `Model.view`. A notebook shows its picture or, if it has a pipeline, its page.

    The picture and the page need Graphviz's `dot`.
    """

    def __init__(
        self,
        store: _core.Store,
        pipeline: str,
        definitions: list[Definition],
        around: str | None,
        radius: int,
        shapes: Shapes | None,
        prove: bool,
        data: str | list[Any],
        against: list[_core.Store],
    ) -> None:
        self._store = store
        self._pipeline = pipeline
        self._arguments = (
            pipeline,
            definitions,
            around or "",
            bounded("radius", radius, 0, 2**31 - 1),
            dict(shapes or {}),
            bool(prove),
            data,
            against,
        )

    def svg(self) -> str:
        """The graph after the pipeline, or the ops around a name."""
        return self._draw("svg")

    def dot(self) -> str:
        """The same in Graphviz's language."""
        return self._draw("dot")

    def html(self) -> str:
        """One page that works offline, with the graph, each rewrite and the memory plan."""
        return self._draw("html")

    def save(self, path: Path) -> None:
        """Writes an .html, .svg or .dot file."""
        format = os.path.splitext(path)[1][1:].lower()
        if format not in ("html", "svg", "dot"):
            raise Error(f"{os.fspath(path)}: the name must end in .html, .svg or .dot")
        self._store.write_report(path_text(path), self._draw(format))

    def _draw(self, format: str) -> str:
        text, notes = intact(self._store).view(format, *self._arguments)
        warn(notes, stacklevel=4)
        return text

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        if not self._pipeline:
            return {"image/svg+xml": self.svg()}
        style = "width: 100%; height: 640px; border: 0"
        page = html.escape(self.html())
        frame = f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
        return {"text/html": frame}
