"""The layout that every result shares, as plain text and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape

#: A title, and rows of name and value.
Contents = tuple[str, Mapping[str, str]]

_CELL = 'style="text-align: left; vertical-align: top"'


class Summarised(ABC):
    """A result that describes itself."""

    @abstractmethod
    def _contents(self) -> Contents: ...

    def summary(self) -> str:
        """The result in a few lines of text."""
        return layout(*self._contents())

    def _repr_html_(self) -> str:
        title, rows = self._contents()
        body = "".join(
            f"<tr><th {_CELL}>{escape(name)}</th>"
            f'<td {_CELL}><pre style="margin: 0">{escape(value)}</pre></td></tr>'
            for name, value in rows.items()
        )
        # Without these classes, MathJax would take the dollar signs in labels for formulae.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<thead><tr><th colspan="2" {_CELL}>{escape(title)}</th></tr></thead>'
            f"<tbody>{body}</tbody></table>"
        )


def figure(number: float) -> str:
    """Four significant digits, but whole numbers in full while they are short enough to read."""
    return f"{number:,.0f}" if 1e3 <= abs(number) < 1e10 else f"{number:.4g}"


def layout(title: str, rows: Mapping[str, str]) -> str:
    """A title over aligned rows of name and value."""
    width = max(map(len, rows))
    lines = [f"  {name:<{width}}  {value}" for name, value in rows.items()]
    return "\n".join([title, *(line.replace("\n", "\n" + " " * (width + 4)) for line in lines)])


def aligned(cells: Sequence[Sequence[str]]) -> str:
    """Rows of cells, flush right in their columns."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.rjust, row, widths)).rstrip() for row in cells)
