"""Write CSV files that are safe from formula injection in a spreadsheet."""

from pathlib import Path

import polars as pl

FORMULA_PREFIX_PATTERN = r"^\s*[=+\-@]|^[\t\r]"


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """Write `table` to `path`, prefixing an apostrophe to each string that a spreadsheet would evaluate."""
    path.parent.mkdir(parents=True, exist_ok=True)
    table.with_columns(pl.col(pl.String).str.replace(FORMULA_PREFIX_PATTERN, "'$0")).write_csv(path)
