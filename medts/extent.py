"""The limit on a sheet's cell count. A small workbook can declare a huge sheet, so it is checked before parsing."""

import re
from pathlib import Path

from medts.errors import DataError
from medts.expansion import open_zip, read_zip_member

MAX_CELLS = 20_000_000

_XLSX_STRING_COUNT = re.compile(rb'uniqueCount="(\d{1,20})')
_XLSX_NON_EMPTY_CELL = re.compile(rb'<(?:\w+:)?c\s[^<>]*?\br="([A-Z]{1,9})(\d{1,12})"[^<>]*(?<!/)>')
_ODS_ELEMENT = re.compile(rb"<table:(table|table-row|table-cell|covered-table-cell)(?=[\s/>])([^<>]*)>")
_ODS_REPEAT_COUNT = re.compile(rb"""table:number-(?:rows|columns)-repeated\s*=\s*["'](\d{1,20})""")


def check_extent(row_count: int, column_count: int) -> None:
    """Raise `DataError` if `row_count` times `column_count` exceeds `MAX_CELLS`."""
    if row_count * column_count > MAX_CELLS:
        raise DataError(
            f"it spans {row_count:,} rows and {column_count:,} columns, and the limit is {MAX_CELLS:,} cells. "
            "Delete unused columns and any cells outside the table."
        )


def check_zipped_workbook(path: Path) -> None:
    """Raise `DataError` if the XLSX or ODS file at `path` declares more than `MAX_CELLS` cells or shared strings.

    fastexcel allocates every declared string and every cell up to the last non-empty one, and aborts the process if
    the allocation fails.
    """
    with open_zip(path) as zip_file:
        for member_name in zip_file.namelist():
            xml = read_zip_member(zip_file, member_name)
            if member_name == "content.xml":
                _check_ods_extent(xml)
            else:
                _check_xlsx_extent(xml)


def _check_xlsx_extent(xml: bytes) -> None:
    if any(int(count) > MAX_CELLS for count in _XLSX_STRING_COUNT.findall(xml)):
        raise DataError(f"it declares more shared strings than the limit of {MAX_CELLS:,} cells.")
    if cell_addresses := _XLSX_NON_EMPTY_CELL.findall(xml):
        column_labels = {label for label, _ in cell_addresses}
        row_count = max(int(row_number) for _, row_number in cell_addresses)
        check_extent(row_count, max(map(_parse_column_label, column_labels)))


def _parse_column_label(label: bytes) -> int:
    """Return the 1-based column number of `label`: 1 for `A`, 27 for `AA`."""
    column_number = 0
    for letter in label:
        column_number = 26 * column_number + letter - ord("A") + 1
    return column_number


def _check_ods_extent(xml: bytes) -> None:
    """Check the extent of each table in `xml` by summing repeat counts, as ODS cells have no addresses."""
    row_number = column_number = column_count = 0
    for element in _ODS_ELEMENT.finditer(xml):
        tag, attributes = element.groups()
        repeat_match = _ODS_REPEAT_COUNT.search(attributes)
        repeat_count = int(repeat_match[1]) if repeat_match else 1
        if tag == b"table":
            row_number = column_count = 0
        elif tag == b"table-row":
            row_number += repeat_count
            column_number = 0
        else:
            column_number += repeat_count
            if b"office:value-type" in attributes:
                column_count = max(column_count, column_number)
                check_extent(row_number, column_count)
