"""Plain-text tables for terminal output."""

from collections.abc import Sequence


def format_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Format `header` and `rows`, all of one length. The first column is left-aligned, the rest right-aligned."""
    label_width, *cell_widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return "\n".join(
        "  ".join([label.ljust(label_width), *map(str.rjust, cells, cell_widths, strict=True)]).rstrip()
        for label, *cells in (header, *rows)
    )
