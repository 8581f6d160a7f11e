"""The plain-text layout that every `summary()` shares."""

from collections.abc import Mapping, Sequence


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
    return "\n".join("  ".join(map(str.rjust, row, widths)) for row in cells)
