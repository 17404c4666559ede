"""What DFAs and reward machines share: a table of moves, and drawing themselves."""

from __future__ import annotations

from typing import Any

from cfpdsl.errors import LimitError
from cfpdsl.files import StrPath
from cfpdsl.ops import Atom, Trace
from cfpdsl.rm.table import TransitionTable


class Machine:
    """In each drawing method, `trace` is highlighted, and `title` replaces the name ("" for none).

    The other options are those of `cfpdsl.show.diagram.render`.
    """

    table: TransitionTable
    initial = 0

    @property
    def atoms(self) -> tuple[Atom, ...]:
        return self.table.atoms

    @property
    def states(self) -> range:
        return range(len(self.table.roots))

    def to_dot(self, trace: Trace | None = None, **options: Any) -> str:
        """The diagram as Graphviz DOT."""
        return self._render("dot", trace, options).decode()

    def to_mermaid(self, trace: Trace | None = None, **options: Any) -> str:
        """The diagram as a Mermaid flowchart."""
        return self._render("mermaid", trace, options).decode()

    def to_svg(self, trace: Trace | None = None, **options: Any) -> str:
        """The diagram as an `<svg>` element. State 3 is the group with id `{prefix}state-3`."""
        return self._render("svg", trace, options).decode()

    def save(self, path: StrPath, trace: Trace | None = None, **options: Any) -> None:
        """Write the diagram in the format that the suffix names: svg, png, pdf, dot, mmd or hoa."""
        from cfpdsl.show.diagram import save

        save(self, path, trace=trace, **options)

    def _render(self, format: str, trace: Trace | None, options: dict[str, Any]) -> bytes:
        from cfpdsl.show.diagram import render

        return render(self, format, trace=trace, **options)

    def _repr_svg_(self) -> str | None:
        try:
            return self.to_svg()
        except LimitError:
            return None  # the notebook shows the repr, which gives the size
