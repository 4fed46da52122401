"""The limits on the size of a site's table."""

from fedextend.errors import LimitError
from fedextend.limits import MAX_CELLS, MAX_COLUMNS


def check_size(rows: int, columns: int) -> None:
    """Called before the cells are read, where a file states its size, and again afterwards."""
    if columns > MAX_COLUMNS:
        raise LimitError(f"it has {columns:,} columns; keep at most {MAX_COLUMNS:,}.")
    if rows * columns > MAX_CELLS:
        raise LimitError(
            f"it has {rows:,} rows of {columns:,} columns, and a site holds at most "
            f"{MAX_CELLS:,} cells. Save only the columns that the study needs, or split the site."
        )
