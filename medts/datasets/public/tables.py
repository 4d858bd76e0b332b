"""Read publishers' CSV and TSV tables without Polars, as a stage cannot fork workers after importing it."""

import csv
import io
from collections.abc import Sequence

from medts.errors import DataError


def read_table_rows(
    content: bytes, source_name: object, required_columns: Sequence[str], delimiter: str = ","
) -> list[dict[str, str]]:
    """Return the non-empty rows of `content`, split at `delimiter` and keyed by column name.

    Raise `DataError`, prefixed with `source_name`, if the table is malformed or lacks any of `required_columns`.
    """
    text = io.StringIO(content.decode("utf-8-sig", errors="replace"), newline="")
    reader = csv.DictReader(text, delimiter=delimiter, restval="")
    try:
        for column in required_columns:
            if column not in (reader.fieldnames or ()):
                raise csv.Error(f"it has no column {column!r}")
        return [row for row in reader if any(row.values())]
    except csv.Error as error:
        raise DataError(f"{source_name}: expected the publisher's table, but {error}. Use an intact copy.") from None
